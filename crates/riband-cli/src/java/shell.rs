//! Splits a shell script into simple commands and expands their variables, without running anything.

use std::iter::Peekable;
use std::str::Chars;

/// Stands in a word for text that only running the script would tell, such as `$(date)`.
pub(super) const UNKNOWN: char = '\0';

/// A word is cut off at this length, since each `A=$A$A` doubles it.
const MAX_WORD_BYTES: usize = 1 << 20;

/// The values that a command's words are expanded with.
pub(super) trait Scope {
    /// A variable, or a positional parameter such as `1`.
    fn variable(&self, name: &str) -> Option<String>;
    /// The words of `$@`.
    fn arguments(&self) -> &[String];
}

pub(super) struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    /// Whether `&&` or `||` ended the last command.
    is_after_test: bool,
    /// The line that ends a here-document, whose text begins on the next line.
    here_document_end: Option<String>,
}

/// A command's words, without its redirections.
#[derive(Default)]
pub(super) struct Command {
    pub(super) words: Vec<String>,
    /// Whether it follows `&&` or `||`, and so may not run.
    pub(super) is_conditional: bool,
    /// The word that is being read.
    current: Option<String>,
}

/// Those options of `sh` and `set` that bear on how Java is started.
#[derive(Default)]
pub(super) struct ShellOptions {
    /// `-c`: the first argument is the script itself.
    pub(super) runs_argument: bool,
    /// `-a` or `-o allexport`.
    pub(super) exports_all: bool,
}

impl ShellOptions {
    /// The options at the start of `words`, and the words after them.
    pub(super) fn split(mut words: &[String]) -> (Self, &[String]) {
        let mut options = Self::default();
        while let Some(word) = words.first().filter(|it| it.starts_with(['-', '+'])) {
            words = &words[1..];
            if word == "--" {
                break;
            } else if word.starts_with("--") {
                let has_value = word == "--rcfile" || word == "--init-file";
                words = words.get(usize::from(has_value)..).unwrap_or_default();
                continue;
            }
            // `+` switches an option off.
            let is_on = word.starts_with('-');
            options.runs_argument |= word.contains('c');
            options.exports_all |= is_on && word.contains('a');
            if let Some((name, rest)) = words.split_first().filter(|_| word.contains(['o', 'O'])) {
                options.exports_all |= is_on && name == "allexport";
                words = rest;
            }
        }
        (options, words)
    }
}

impl<'a> Parser<'a> {
    pub(super) fn new(script: &'a str) -> Self {
        Self { chars: script.chars().peekable(), is_after_test: false, here_document_end: None }
    }

    /// The next command, which may have no words. `None` is the end of the script.
    pub(super) fn next_command(&mut self, scope: &impl Scope) -> Option<Command> {
        self.chars.peek()?;
        let mut command = Command { is_conditional: self.is_after_test, ..Command::default() };
        while let Some(next) = self.chars.next() {
            match next {
                '\n' | ';' | '&' | '|' | '(' | ')' => {
                    command.end_word();
                    let is_test = "&|".contains(next) && self.chars.next_if_eq(&next).is_some();
                    self.is_after_test =
                        is_test || (self.is_after_test && command.words.is_empty());
                    if next == '\n' {
                        self.skip_here_document();
                    }
                    break;
                }
                '#' if command.current.is_none() => _ = self.take_while(|it| it != '\n'),
                '<' | '>' => self.skip_redirection(next, &mut command),
                '\\' => self.read_escape(&mut command),
                '\'' => command.push(&self.take_through('\'')),
                '"' => self.read_quoted(scope, &mut command),
                '$' | '`' => self.expand(next, scope, &mut command, false),
                '+' if command.is_at_name() && self.chars.next_if_eq(&'=').is_some() => {
                    let earlier = command.current.as_deref().and_then(|name| scope.variable(name));
                    command.push(&format!("={}", earlier.unwrap_or_default()));
                }
                _ if next.is_whitespace() => command.end_word(),
                _ => command.push_char(next),
            }
        }
        command.end_word();
        Some(command)
    }

    fn read_escape(&mut self, command: &mut Command) {
        if let Some(escaped) = self.chars.next().filter(|&it| it != '\n') {
            command.push_char(escaped);
        }
    }

    fn read_quoted(&mut self, scope: &impl Scope, command: &mut Command) {
        command.push("");
        while let Some(next) = self.chars.next().filter(|&it| it != '"') {
            match next {
                '\\' => self.read_escape(command),
                '$' | '`' => self.expand(next, scope, command, true),
                _ => command.push_char(next),
            }
        }
    }

    /// Reads what follows a `$` or a backquote, which is `start`.
    fn expand(&mut self, start: char, scope: &impl Scope, command: &mut Command, is_quoted: bool) {
        let expression = if start == '`' {
            self.take_through('`');
            return command.push_char(UNKNOWN);
        } else if self.chars.next_if_eq(&'(').is_some() {
            self.take_nested('(', ')');
            return command.push_char(UNKNOWN);
        } else if self.chars.next_if_eq(&'{').is_some() {
            self.take_nested('{', '}')
        } else if let Some(special) = self.chars.next_if(|it| "@*#?$!0123456789".contains(*it)) {
            special.to_string()
        } else {
            self.take_while(is_in_name)
        };
        let value = match expression.as_str() {
            "" => "$".to_owned(),
            "@" if is_quoted => return command.push_words(scope.arguments()),
            "@" | "*" => scope.arguments().join(" "),
            _ => parameter(&expression, scope),
        };
        if is_quoted || command.current.as_deref().and_then(assignment).is_some() {
            command.push(&value);
        } else {
            command.push_words(&value.split(char::is_whitespace).collect::<Vec<_>>());
        }
    }

    /// Skips the like of `> log`, `2>&1` and `<<END`. `first` is its `<` or `>`.
    fn skip_redirection(&mut self, first: char, command: &mut Command) {
        command.current.take_if(|word| word.parse::<u8>().is_ok());
        command.end_word();
        let rest = self.take_while(|it| "<>&-".contains(it));
        self.take_while(|it| it == ' ');
        let target = self.take_while(|it| !it.is_whitespace() && !";&|)".contains(it));
        if first == '<' && matches!(rest.as_str(), "<" | "<-") {
            self.here_document_end = Some(target.replace(['\'', '"', '\\'], ""));
        }
    }

    fn skip_here_document(&mut self) {
        let Some(end) = self.here_document_end.take() else { return };
        while self.chars.peek().is_some() && self.take_through('\n').trim() != end {}
    }

    fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> String {
        std::iter::from_fn(|| self.chars.next_if(|&it| is_wanted(it))).collect()
    }

    /// Consumes the text up to and including `end`, and returns it without `end`.
    fn take_through(&mut self, end: char) -> String {
        self.chars.by_ref().take_while(|&it| it != end).collect()
    }

    /// As [`take_through`](Self::take_through), for brackets that may be nested.
    fn take_nested(&mut self, open: char, close: char) -> String {
        let mut depth = 1;
        let is_inside = |&next: &char| {
            depth += i32::from(next == open) - i32::from(next == close);
            depth > 0
        };
        self.chars.by_ref().take_while(is_inside).collect()
    }
}

impl Command {
    /// Whether the current word so far could be a variable's name.
    fn is_at_name(&self) -> bool {
        self.current.as_ref().is_some_and(|word| word.chars().all(is_in_name))
    }

    fn push(&mut self, text: &str) {
        let word = self.current.get_or_insert_default();
        if word.len() + text.len() <= MAX_WORD_BYTES {
            word.push_str(text);
        } else {
            *word = UNKNOWN.into();
        }
    }

    fn push_char(&mut self, next: char) {
        self.push(next.encode_utf8(&mut [0; 4]));
    }

    /// The first of them continues the current word.
    fn push_words(&mut self, words: &[impl AsRef<str>]) {
        for (at, word) in words.iter().enumerate() {
            if at > 0 {
                self.end_word();
            }
            self.push(word.as_ref());
        }
    }

    /// Empty words are left out, as they tell nothing about Java.
    fn end_word(&mut self) {
        self.words.extend(self.current.take().filter(|word| !word.is_empty()));
    }
}

/// The name and the value in `NAME=value`.
pub(super) fn assignment(word: &str) -> Option<(&str, &str)> {
    word.split_once('=').filter(|(name, _)| !name.is_empty() && name.chars().all(is_in_name))
}

fn is_in_name(next: char) -> bool {
    next.is_ascii_alphanumeric() || next == '_'
}

/// The value of what stands in `${...}`. Of the operators, only those that give a default and
/// `:?` are understood.
fn parameter(expression: &str, scope: &impl Scope) -> String {
    let (name, operator) =
        expression.split_at(expression.find(|it| !is_in_name(it)).unwrap_or(expression.len()));
    let value = scope.variable(name).filter(|value| !value.is_empty());
    let operator = operator.strip_prefix(':').unwrap_or(operator);
    if name.is_empty() || !(operator.is_empty() || operator.starts_with(['-', '=', '?'])) {
        return UNKNOWN.into();
    }
    value.unwrap_or_else(|| match operator.strip_prefix(['-', '=']) {
        Some(default) if default.contains(['$', '`']) => UNKNOWN.into(),
        default => default.unwrap_or_default().replace(['\'', '"'], ""),
    })
}
