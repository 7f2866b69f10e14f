//! Finds the command with which a shell script starts Java, without running the script.
//!
//! Assignments are followed from top to bottom, but no condition is evaluated. Whatever depends on
//! one, or on another program's output, is marked [`UNKNOWN`]. If that reaches a property which
//! selects the application's configuration or registry, the script is reported as uncertain.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs, mem};

use super::launcher::{Launcher, program_name};
use super::shell::{Command, Parser, Scope, ShellOptions, UNKNOWN, assignment};
use super::text;

/// The most scripts that are read for one command, through those that they start or source.
const MAX_SCRIPTS: usize = 8;
/// Programs that only run the command in their arguments.
const WRAPPERS: [&str; 8] =
    ["env", "tini", "dumb-init", "gosu", "su-exec", "nohup", "nice", "setsid"];
/// Words that may stand before a command's name.
const PREFIXES: [&str; 10] =
    ["then", "else", "elif", "do", "{", "!", "exec", "nohup", "eval", "command"];
/// A property or a variable with one of these in its name decides where calls go.
const DECISIVE_NAMES: [&str; 9] = [
    "profile",
    "springconfig",
    "springcloud",
    "springapplicationjson",
    "eureka",
    "nacos",
    "consul",
    "ribbon",
    "feign",
];

/// How a script starts Java.
#[derive(Default)]
pub(super) struct JavaStart {
    pub(super) command: Vec<String>,
    /// The variables that the script gives the command, as `NAME=value`.
    pub(super) variables: Vec<String>,
    /// What only running the script would tell, if that could change the configuration.
    pub(super) uncertainty: Option<String>,
    /// Where `cd` has led, if that is known.
    working_folder: PathBuf,
    /// The folders of the scripts and their parents, which `$(dirname "$0")` and its like may mean.
    script_folders: Vec<PathBuf>,
}

struct Interpreter<'a> {
    environment: &'a dyn Fn(&str) -> Option<String>,
    variables: BTreeMap<String, String>,
    exported: BTreeSet<String>,
    /// Whether `set -a` is in force.
    exports_all: bool,
    arguments: Vec<String>,
    /// How many `if`, `case` and loops are open.
    nesting: usize,
    /// How many `{` are open. In a function, `shift` leaves the script's arguments alone.
    open_braces: usize,
    scripts_read: usize,
    /// Whether `cd` has led to a folder that is not known.
    is_folder_unknown: bool,
    found: JavaStart,
}

impl JavaStart {
    /// Returns `None` unless `command` runs a shell script that starts Java.
    pub(super) fn find(
        command: &[String],
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Option<Self> {
        let mut interpreter = Interpreter {
            environment,
            variables: BTreeMap::new(),
            exported: BTreeSet::new(),
            exports_all: false,
            arguments: Vec::new(),
            nesting: 0,
            open_braces: 0,
            scripts_read: 0,
            is_folder_unknown: false,
            found: Self::default(),
        };
        interpreter.enter_script(command);
        interpreter.finish()
    }

    /// The file that a path in the script means. A start that is not known, as in
    /// `$(dirname "$0")/app.jar`, is looked for around the script, and a `*` in a name is matched.
    pub(super) fn locate(&self, path: &str) -> Option<PathBuf> {
        let path = path.trim_end_matches(UNKNOWN);
        let rest = path.rsplit_once(UNKNOWN).map_or(path, |(_, rest)| rest.trim_start_matches('/'));
        let existing = |folder: &PathBuf| {
            let path = folder.join(rest);
            let folder = Path::new(".").join(path.parent()?);
            match path.file_name().and_then(|name| name.to_str()?.split_once('*')) {
                None => path.exists().then_some(path),
                // Java expands this one itself.
                Some(("", "")) => folder.is_dir().then_some(path),
                Some((start, end)) => {
                    let names = fs::read_dir(folder).ok()?.flatten().map(|it| it.file_name());
                    let names = names.filter_map(|name| name.into_string().ok());
                    let first = names.filter(|it| it.starts_with(start) && it.ends_with(end)).min();
                    Some(path.with_file_name(first?))
                }
            }
        };
        let mut folders: Vec<_> = self.script_folders.iter().collect();
        folders.insert(if rest == path { 0 } else { folders.len() }, &self.working_folder);
        folders.into_iter().filter(|_| !rest.is_empty()).find_map(existing)
    }
}

impl Interpreter<'_> {
    /// Reads the script that `words` would run, if they run one.
    fn enter_script(&mut self, words: &[String]) {
        let is_wrapped = words.first().is_some_and(|it| WRAPPERS.contains(&program_name(it)));
        let mut candidates = words.iter().take(if is_wrapped { words.len() } else { 1 });
        let Some(at) = candidates.position(|it| is_shell(it) || self.is_shell_script(it)) else {
            return;
        };
        words[..at]
            .iter()
            .filter(|it| assignment(it).is_some())
            .for_each(|it| self.export(it, false));
        let rest = &words[at + usize::from(is_shell(&words[at]))..];
        let (options, rest) = ShellOptions::split(rest);
        let Some((first, arguments)) = rest.split_first() else { return };
        let outer_exports_all = mem::replace(&mut self.exports_all, options.exports_all);
        if options.runs_argument {
            // The word after the script is its `$0`.
            self.run_with(first, arguments.get(1..).unwrap_or_default());
        } else if let Some(path) = self.find_script(first) {
            let folders = path.ancestors().skip(1).take(2).map(Path::to_owned);
            self.found.script_folders.splice(..0, folders);
            self.run_with(&text::read(&path), arguments);
        }
        self.exports_all = outer_exports_all;
    }

    fn is_shell_script(&self, name: &str) -> bool {
        let Some(path) = self.find_script(name) else { return false };
        let start = text::read_first(&path, 128);
        match start.lines().next().and_then(|line| line.strip_prefix("#!")) {
            Some(interpreter) => interpreter.split_whitespace().any(is_shell),
            // The system hands such a file to `sh`.
            None => name.ends_with(".sh"),
        }
    }

    /// A script's real path. A bare name is looked for on `PATH` too.
    fn find_script(&self, name: &str) -> Option<PathBuf> {
        let on_path = || {
            let folders = self.variable("PATH").filter(|_| !name.contains('/'))?;
            env::split_paths(&folders).map(|folder| folder.join(name)).find(|it| it.is_file())
        };
        self.found.locate(name).filter(|it| it.is_file()).or_else(on_path)?.canonicalize().ok()
    }

    fn run_with(&mut self, script: &str, arguments: &[String]) {
        let outer = mem::replace(&mut self.arguments, arguments.to_vec());
        self.run(script);
        self.arguments = outer;
    }

    fn run(&mut self, script: &str) {
        self.scripts_read += 1;
        if self.scripts_read > MAX_SCRIPTS {
            return;
        }
        let mut parser = Parser::new(script);
        while let Some(command) = parser.next_command(self) {
            self.execute(&command);
        }
        if script.contains("DEFAULT_JVM_OPTS=") {
            self.start_as_gradle_does(script);
        }
    }

    fn execute(&mut self, command: &Command) {
        let is_conditional = command.is_conditional || self.nesting > 0;
        let count = |brace| command.words.iter().filter(|&word| word == brace).count();
        self.open_braces = (self.open_braces + count("{")).saturating_sub(count("}"));
        let prefixes = command.words.iter().take_while(|word| PREFIXES.contains(&word.as_str()));
        let words = &command.words[prefixes.count()..];
        let (assignments, words) =
            words.split_at(words.iter().map_while(|word| assignment(word)).count());
        let Some((name, arguments)) = words.split_first() else {
            return assignments.iter().for_each(|word| self.assign(word, is_conditional));
        };
        match name.as_str() {
            "if" | "case" | "for" | "while" | "until" => self.nesting += 1,
            "fi" | "esac" | "done" => self.nesting = self.nesting.saturating_sub(1),
            "echo" | "printf" | "grep" | "pgrep" | "pkill" => {}
            "local" | "readonly" | "declare" => {
                arguments.iter().for_each(|word| self.assign(word, is_conditional));
            }
            "export" => arguments.iter().for_each(|word| self.export(word, is_conditional)),
            "read" => {
                let names = arguments.iter().filter(|word| !word.starts_with('-'));
                names.for_each(|name| self.assign(&format!("{name}={UNKNOWN}"), false));
            }
            "shift" if !is_conditional && self.open_braces == 0 => {
                let count = arguments.first().and_then(|it| it.parse().ok()).unwrap_or(1);
                self.arguments.drain(..self.arguments.len().min(count));
            }
            _ if command.words[0] == "eval" && words.iter().all(|it| is_wholly_unknown(it)) => {
                self.mark_uncertain("its variables");
            }
            "set" if ShellOptions::split(arguments).0.exports_all => self.exports_all = true,
            "cd" => {
                let folder = arguments.last().and_then(|folder| self.found.locate(folder));
                self.is_folder_unknown = folder.is_none();
                folder.into_iter().for_each(|folder| self.found.working_folder = folder);
            }
            "." | "source" => {
                if let Some(path) = arguments.first().and_then(|name| self.find_script(name)) {
                    self.run(&text::read(&path));
                }
            }
            _ => self.start_program(assignments, words),
        }
    }

    fn assign(&mut self, word: &str, is_conditional: bool) {
        let Some((name, new)) = assignment(word) else { return };
        let old = self.variable(name).unwrap_or_default();
        let mut value = new.to_owned();
        if is_conditional && new != old {
            self.compare_options(old.split_whitespace(), new.split_whitespace());
            // Either value may hold. The earlier is usually that of the ordinary case.
            value = if old.is_empty() { new } else { &old }.to_owned();
            // Options have just been compared, and must still be readable one by one.
            if !new.trim_start().starts_with('-') {
                value.push(UNKNOWN);
            }
        }
        if self.exports_all || (self.environment)(name).is_some() {
            self.exported.insert(name.to_owned());
        }
        self.variables.insert(name.to_owned(), value);
    }

    fn export(&mut self, word: &str, is_conditional: bool) {
        self.assign(word, is_conditional);
        let name = assignment(word).map_or(word, |(name, _)| name);
        if name.contains(UNKNOWN) {
            self.mark_uncertain("its variables");
        }
        self.exported.insert(name.to_owned());
    }

    fn start_program(&mut self, assignments: &[String], words: &[String]) {
        let mut words = words.to_vec();
        let is_java = is_wholly_unknown(&words[0]) && Launcher::Java.is_told_to_start(&words);
        words[0] = if is_java { "java" } else { words[0].trim_end_matches(UNKNOWN) }.to_owned();
        match Launcher::find(&words) {
            Some((_, Launcher::Java)) if words.iter().any(|it| it.ends_with("-version")) => {}
            Some((_, launcher))
                if launcher == Launcher::Java || launcher.is_told_to_start(&words) =>
            {
                self.start_java(assignments, &words);
            }
            None if words[0].contains('/')
                || is_shell(&words[0])
                || WRAPPERS.contains(&&*words[0]) =>
            {
                assignments.iter().for_each(|word| self.export(word, false));
                self.enter_script(&words);
            }
            _ => {}
        }
    }

    /// The last start counts. Earlier ones are usually the other branches of a condition.
    fn start_java(&mut self, assignments: &[String], command: &[String]) {
        let with_value = |name: &String| Some(format!("{name}={}", self.variables.get(name)?));
        let mut variables: Vec<_> = self.exported.iter().filter_map(with_value).collect();
        variables.extend_from_slice(assignments);
        let earlier = mem::replace(&mut self.found.command, command.to_vec());
        if !earlier.is_empty() {
            let earlier = [earlier, mem::take(&mut self.found.variables)].concat();
            let now = command.iter().chain(&variables);
            self.compare_options(earlier.iter().map(String::as_str), now.map(String::as_str));
        }
        self.found.variables = variables;
    }

    /// The scripts that Gradle generates build their command with `eval`, from these variables.
    fn start_as_gradle_does(&mut self, script: &str) {
        let jar = self.variables.get("JARPATH").map(|jar| ["-jar", jar].to_vec());
        // The main class follows `-classpath "$CLASSPATH"`, perhaps after a line's continuation.
        let main_class = script
            .rsplit_once("-classpath")
            .and_then(|(_, rest)| rest.split_whitespace().skip(1).find(|&word| word != "\\"));
        let classes = || Some(["-cp", self.variables.get("CLASSPATH")?, main_class?].to_vec());
        let Some(application) = jar.or_else(classes) else { return };
        let mut names: Vec<_> =
            script.split(|it: char| !it.is_alphanumeric() && it != '_').collect();
        names.retain(|name| name.ends_with("_OPTS"));
        names.sort_by_key(|&name| (name != "DEFAULT_JVM_OPTS", name != "JAVA_OPTS", name));
        names.dedup();
        let options = names.iter().filter_map(|name| shlex::split(&self.variable(name)?));
        let mut command = vec!["java".to_owned()];
        command.extend(options.flatten());
        command.extend(application.into_iter().map(str::to_owned));
        command.extend_from_slice(&self.arguments);
        self.found.command.clear();
        self.start_java(&[], &command);
    }

    /// Notes an uncertainty if two alternatives differ in their jar, or in a property that matters.
    fn compare_options<'a>(
        &mut self,
        one: impl Iterator<Item = &'a str>,
        other: impl Iterator<Item = &'a str>,
    ) {
        let (one, other) = (one.collect::<BTreeSet<_>>(), other.collect());
        if let Some(name) = one.symmetric_difference(&other).find_map(|word| decisive_name(word)) {
            self.mark_uncertain(name);
        }
        let jar = |words: &BTreeSet<&'a str>| {
            let mut paths = words.iter().filter(|word| !word.starts_with('-'));
            paths.find_map(|&path| path.rsplit('/').next().filter(|name| name.ends_with(".jar")))
        };
        if jar(&one).zip(jar(&other)).is_some_and(|(one, other)| one != other) {
            self.mark_uncertain("which jar to start");
        }
    }

    fn mark_uncertain(&mut self, what: &str) {
        self.found.uncertainty.get_or_insert_with(|| what.replace(UNKNOWN, ""));
    }

    fn finish(mut self) -> Option<JavaStart> {
        let mut command = mem::take(&mut self.found.command);
        let mut variables = mem::take(&mut self.found.variables);
        for word in command.iter().chain(&variables).filter(|word| word.contains(UNKNOWN)) {
            if let Some(name) = decisive_name(word) {
                self.mark_uncertain(name);
            } else if is_wholly_unknown(word) {
                self.mark_uncertain("Java's options");
            }
        }
        let guesses = self.found.script_folders.iter().filter(|_| self.is_folder_unknown);
        if guesses.chain([&self.found.working_folder]).any(|it| has_other_files(it)) {
            self.mark_uncertain("the working folder");
        }
        // A path can still be located, but for a property no value is better than a guess.
        let is_usable = |word: &String| {
            !(is_wholly_unknown(word) || (word.contains('=') && word.contains(UNKNOWN)))
        };
        command.retain(is_usable);
        variables.retain(is_usable);
        (!command.is_empty()).then_some(JavaStart { command, variables, ..self.found })
    }
}

impl Scope for Interpreter<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        match name.parse::<usize>() {
            Ok(0) => Some(UNKNOWN.into()),
            Ok(position) => self.arguments.get(position - 1).cloned(),
            Err(_) if name == "PWD" => Some(UNKNOWN.into()),
            Err(_) => self.variables.get(name).cloned().or_else(|| (self.environment)(name)),
        }
    }

    fn arguments(&self) -> &[String] {
        &self.arguments
    }
}

fn is_shell(word: &str) -> bool {
    matches!(program_name(word), "sh" | "bash" | "dash" | "ash" | "ksh" | "zsh")
}

fn is_wholly_unknown(word: &str) -> bool {
    word.chars().all(|it| it == UNKNOWN)
}

/// The name in `NAME=value`, `-Dname=value` or `--name=value`, if it decides where calls go.
fn decisive_name(word: &str) -> Option<&str> {
    let (name, _) = word.split_once('=')?;
    let letters = name.to_ascii_lowercase().replace(['.', '_', '-'], "");
    let is_decisive = DECISIVE_NAMES.iter().any(|it| letters.contains(it));
    (is_decisive && !letters.contains("eurekainstance")).then_some(name)
}

/// Whether Spring would find files in `folder` that riband does not read in its own working folder.
fn has_other_files(folder: &Path) -> bool {
    let is_configuration = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let is_named = name.starts_with("application") || name.starts_with("bootstrap");
        let has_format = [".properties", ".yml", ".yaml"].iter().any(|it| name.ends_with(it));
        name == "config" || (is_named && has_format)
    };
    let folder = Path::new(".").join(folder);
    folder.canonicalize().ok() != env::current_dir().ok()
        && fs::read_dir(folder).into_iter().flatten().flatten().any(is_configuration)
}
