//! Recognises the programs that start a Spring application: `java`, Maven and Gradle.

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Launcher {
    Java,
    Maven,
    Gradle,
}

impl Launcher {
    /// The launcher in a command, and its position. After a wrapper such as `env` or `gosu`, it
    /// counts only if it is told what to start, since the word could be any program's argument.
    pub(super) fn find(words: &[String]) -> Option<(usize, Self)> {
        words.iter().enumerate().find_map(|(at, word)| {
            let launcher = match program_name(word) {
                "java" | "javaw" => Self::Java,
                "mvn" | "mvnw" => Self::Maven,
                "gradle" | "gradlew" => Self::Gradle,
                _ => return None,
            };
            (at == 0 || launcher.is_told_to_start(&words[at..])).then_some((at, launcher))
        })
    }

    /// Whether one of these arguments makes the launcher start an application.
    pub(super) fn is_told_to_start(self, arguments: &[String]) -> bool {
        let endings: &[&str] = match self {
            Self::Java => &["-jar", "-cp", "-classpath", "-class-path", "JarLauncher"],
            Self::Maven => &["spring-boot:run"],
            Self::Gradle => &["bootRun"],
        };
        arguments.iter().any(|word| endings.iter().any(|ending| word.ends_with(ending)))
    }
}

/// A program's file name, without the endings that it has on Windows.
pub(super) fn program_name(word: &str) -> &str {
    let name = word.rsplit(['/', '\\']).next().unwrap_or(word);
    [".exe", ".cmd", ".bat"].iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(name)
}
