//! Splits the text of an `@file` argument as the `java` launcher does.
//!
//! Unlike in a shell, a backslash escapes only between quotes, and a line's end closes them.

use std::iter::{Peekable, from_fn};
use std::str::Chars;

pub(super) fn split(text: &str) -> Vec<String> {
    let mut chars = text.chars().peekable();
    let (mut words, mut word) = (Vec::new(), None::<String>);
    while let Some(next) = chars.next() {
        match next {
            '"' | '\'' => read_quoted(&mut chars, next, word.get_or_insert_default()),
            '#' => skip_while(&mut chars, |it| it != '\n'),
            _ if next.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(next),
        }
    }
    words.extend(word);
    words
}

fn read_quoted(chars: &mut Peekable<Chars<'_>>, quote: char, word: &mut String) {
    while let Some(next) = chars.next_if(|&it| !matches!(it, '\r' | '\n')).filter(|&it| it != quote)
    {
        if next != '\\' {
            word.push(next);
            continue;
        }
        match chars.next() {
            Some('\r' | '\n') => skip_while(chars, |it| it.is_ascii_whitespace()),
            Some('n') => word.push('\n'),
            Some('r') => word.push('\r'),
            Some('t') => word.push('\t'),
            Some('f') => word.push('\x0c'),
            other => word.extend(other),
        }
    }
}

fn skip_while(chars: &mut Peekable<Chars<'_>>, is_skipped: impl Fn(char) -> bool) {
    from_fn(|| chars.next_if(|&it| is_skipped(it))).for_each(drop);
}

#[cfg(test)]
mod tests {
    use super::split;

    #[test]
    fn quotes_backslashes_and_comments_mean_what_they_do_to_java() {
        for (text, words) in [
            ("-Da=1 # It's one.\n\t-Db=\"x # y\"z", &["-Da=1", "-Db=x # yz"][..]),
            (r#"-cp C:\app "C:\\my app""#, &["-cp", r"C:\app", r"C:\my app"]),
            ("-Downer=O'Brien Ltd\n-jar a.jar", &["-Downer=OBrien Ltd", "-jar", "a.jar"]),
            ("-cp \"a.jar:\\\n    b.jar\"", &["-cp", "a.jar:b.jar"]),
        ] {
            assert_eq!(split(text), words, "{text}");
            assert_eq!(split(&text.replace('\n', "\r\n")), words, "{text}");
        }
    }
}
