//! Finds the class path and the Spring properties in a command that starts Java.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::launcher::Launcher;
use super::script::JavaStart;
use super::{argument_file, text};

/// A module's resources, below its folder.
const RESOURCES: &str = "src/main/resources";
/// Where Maven and Gradle put a module's classes, below its folder.
const CLASS_FOLDERS: [&str; 3] =
    ["target/classes", "build/classes/java/main", "build/classes/kotlin/main"];
const BUILD_FILES: [&str; 3] = ["pom.xml", "build.gradle", "build.gradle.kts"];
/// The options of `java` whose value is the next word.
const OPTIONS_WITH_VALUE: &str = "-p --module-path --upgrade-module-path --add-modules --add-opens \
    --add-exports --add-reads --patch-module --limit-modules --enable-native-access --source";

/// What a command tells Spring. Later properties win.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct CommandLine {
    /// Whether it is known to start Java. Any other command may still do so indirectly.
    pub(crate) is_java: bool,
    /// The jar after `-jar`, unless a script starts Java and may yet build it.
    pub(crate) main_jar: Option<PathBuf>,
    /// The class that is started from the class path.
    pub(crate) main_class: String,
    /// Jars and folders, which may be missing.
    pub(crate) class_path: Vec<PathBuf>,
    /// A module's classes from its last build. Its files are read from its sources instead.
    pub(crate) compiled_classes: Vec<PathBuf>,
    /// The text of a module's build file.
    pub(crate) build_file: String,
    /// Whether a shell script starts Java.
    pub(crate) is_script: bool,
    /// What the command works out only as it runs, if that could change the configuration.
    pub(crate) uncertainty: Option<String>,
    /// The environment variables that the command itself sets.
    pub(crate) variables: Vec<(String, String)>,
    pub(crate) system_properties: Vec<(String, String)>,
    pub(crate) arguments: Vec<(String, String)>,
}

impl CommandLine {
    /// `variable` looks into the environment that the command will have.
    pub(crate) fn parse(command: &[OsString], variable: impl Fn(&str) -> Option<String>) -> Self {
        let words: Vec<_> = command.iter().map(|it| it.to_string_lossy().into_owned()).collect();
        // A fully executable jar begins with a script, which has nothing to tell.
        let is_archive = |word: &&String| word.ends_with(".jar") || word.ends_with(".war");
        let may_be_script =
            Launcher::find(&words).is_none() && words.first().filter(is_archive).is_none();
        let script = may_be_script.then(|| JavaStart::find(&words, &variable)).flatten();
        let words = script.as_ref().map_or(&words, |script| &script.command);
        let launcher = Launcher::find(words);

        let mut line = Self::default();
        let before_launcher = &words[..launcher.map_or(0, |(at, _)| at)];
        let assignments = script.iter().flat_map(|it| &it.variables).chain(before_launcher);
        let variables: Vec<_> = assignments.filter_map(|word| assignment(word, "")).collect();
        let variable = |name: &str| {
            let own = variables.iter().rfind(|(own, _)| own == name);
            own.map(|(_, value)| value.clone()).or_else(|| variable(name))
        };
        let options_in = |name| variable(name).map(|text| split(&text)).unwrap_or_default();

        line.add_system_properties(&options_in("JAVA_TOOL_OPTIONS"));
        line.add_system_properties(&options_in("JDK_JAVA_OPTIONS"));
        line.is_java = launcher.is_some();
        match launcher {
            Some((at, Launcher::Java)) => line.read_java(&words[at + 1..], variable("CLASSPATH")),
            Some((at, Launcher::Maven)) => line.read_maven(&words[at + 1..]),
            Some((at, Launcher::Gradle)) => line.read_gradle(&words[at + 1..]),
            None => {
                // By convention, a wrapper hands these to the JVM and its arguments to Spring.
                line.add_system_properties(&options_in("JAVA_OPTS"));
                line.add_arguments(words);
                let archive = words.iter().find(is_archive).filter(|it| Path::new(it).is_file());
                line.is_java = archive.is_some();
                line.class_path.push(archive.map_or(RESOURCES, String::as_str).into());
            }
        }
        line.add_system_properties(&options_in("_JAVA_OPTIONS"));
        line.variables = variables;
        if let Some(script) = script {
            let locate = |path: &PathBuf| script.locate(path.to_str()?);
            line.class_path = line.class_path.iter().filter_map(locate).collect();
            (line.main_jar, line.is_script, line.uncertainty) = (None, true, script.uncertainty);
        }
        line
    }

    fn read_java(&mut self, words: &[String], mut class_path: Option<String>) {
        let from_file = |word: &String| match word.strip_prefix('@').map(Path::new) {
            Some(file) if file.is_file() => argument_file::split(&text::read(file)),
            _ => vec![word.clone()],
        };
        let mut words = words.iter().flat_map(from_file);
        while let Some(word) = words.next() {
            match word.as_str() {
                "-jar" => self.main_jar = Some(PathBuf::new()),
                "-cp" | "-classpath" | "--class-path" => class_path = words.next(),
                option if OPTIONS_WITH_VALUE.split_whitespace().any(|it| it == option) => {
                    words.next();
                }
                option if option.starts_with('-') => {
                    self.system_properties.extend(assignment(option, "-D"));
                    class_path =
                        option.strip_prefix("--class-path=").map(Into::into).or(class_path);
                }
                // Options may stand between `-jar` and its file.
                main => {
                    match &mut self.main_jar {
                        Some(jar) => *jar = main.into(),
                        None => self.main_class = main.into(),
                    }
                    break;
                }
            }
        }
        self.class_path = match &self.main_jar {
            Some(jar) => vec![jar.clone()],
            None => env::split_paths(class_path.as_deref().unwrap_or(".")).collect(),
        };
        self.add_arguments(&words.collect::<Vec<_>>());
    }

    /// Maven starts another JVM, which gets only the properties under `spring-boot.run`.
    fn read_maven(&mut self, words: &[String]) {
        let project = option_value(words, &["-f", "--file"]).unwrap_or_default();
        let project = Path::new(project.strip_suffix("pom.xml").unwrap_or(project));
        let module = option_value(words, &["-pl", "--projects"]).unwrap_or_default();
        self.add_module(&project.join(module.trim_start_matches(':')));
        for (key, value) in words.iter().filter_map(|it| assignment(it, "-Dspring-boot.run.")) {
            match key.as_str() {
                "profiles" => self.arguments.push(("spring.profiles.active".into(), value)),
                "arguments" => self.add_arguments(&split(&value)),
                "jvmArguments" => self.add_system_properties(&split(&value)),
                _ => {}
            }
        }
    }

    fn read_gradle(&mut self, words: &[String]) {
        let project = Path::new(option_value(words, &["-p", "--project-dir"]).unwrap_or_default());
        let module =
            words.iter().find_map(|word| word.strip_suffix(":bootRun")).unwrap_or_default();
        let module: PathBuf = module.split(':').collect();
        self.add_module(&project.join(module));
        self.add_arguments(&split(option_value(words, &["--args"]).unwrap_or_default()));
    }

    fn add_module(&mut self, folder: &Path) {
        self.class_path.push(folder.join(RESOURCES));
        self.compiled_classes.extend(CLASS_FOLDERS.map(|name| folder.join(name)));
        self.build_file.extend(BUILD_FILES.map(|it| text::read(&folder.join(it))));
    }

    fn add_system_properties(&mut self, words: &[String]) {
        self.system_properties.extend(words.iter().filter_map(|word| assignment(word, "-D")));
    }

    /// Spring joins the values of a repeated argument.
    fn add_arguments(&mut self, words: &[String]) {
        for (key, value) in words.iter().filter_map(|word| assignment(word, "--")) {
            match self.arguments.iter_mut().find(|(known, _)| *known == key) {
                Some((_, earlier)) => earlier.extend([",", &value]),
                None => self.arguments.push((key, value)),
            }
        }
    }
}

fn split(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_default()
}

fn assignment(word: &str, prefix: &str) -> Option<(String, String)> {
    let (key, value) = word.strip_prefix(prefix)?.split_once('=')?;
    Some((key.to_owned(), value.to_owned()))
}

/// The value in `NAME VALUE` or `NAME=VALUE`.
fn option_value<'a>(words: &'a [String], names: &[&str]) -> Option<&'a str> {
    words.iter().enumerate().find_map(|(at, word)| match word.split_once('=') {
        Some((name, value)) => names.contains(&name).then_some(value),
        None => words.get(at + 1).map(String::as_str).filter(|_| names.contains(&word.as_str())),
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    /// The first entry of the class path, and the profiles as a system property and an argument.
    fn read(command: &str) -> [String; 3] {
        let words: Vec<OsString> = split(command).into_iter().map(Into::into).collect();
        let line = CommandLine::parse(&words, |name| match name {
            "OPTS" => Some("-Xmx1g -Dspring.profiles.active=opts".into()),
            "STAGE" => Some("stage".into()),
            _ => None,
        });
        let profiles = |properties: &[(String, String)]| {
            let found = properties.iter().rfind(|(key, _)| key == "spring.profiles.active");
            found.map(|(_, value)| value.clone()).unwrap_or_default()
        };
        let first = line.class_path.first().map(|it| it.display().to_string()).unwrap_or_default();
        [first, profiles(&line.system_properties), profiles(&line.arguments)]
    }

    #[test]
    fn an_argument_file_may_have_a_byte_order_mark_and_any_line_ending() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = ["-Dspring.profiles.active=a", "# It's for staging.", "-jar \"my app.jar\""];
        for (mark, ending) in [("", "\n"), ("\u{feff}", "\r\n"), ("", "\r")] {
            fs::write(&file, mark.to_owned() + &lines.join(ending)).unwrap();
            assert_eq!(read(&format!("java @{}", file.path().display())), ["my app.jar", "a", ""]);
        }
    }

    #[test]
    fn the_usual_ways_to_start_spring_give_their_class_path_and_profiles() {
        const KEY: &str = "spring.profiles.active";
        let module = &format!("shop/{RESOURCES}");
        for (command, expected) in [
            (format!("java -D{KEY}=a -jar app.jar --{KEY}=b --{KEY}=c"), ["app.jar", "a", "b,c"]),
            (format!("/opt/jdk/bin/java -jar -D{KEY}=a app.jar"), ["app.jar", "a", ""]),
            (format!("java -jar app.jar -D{KEY}=too-late"), ["app.jar", "", ""]),
            (format!("java --add-opens a/b=c -cp classes Main --{KEY}=b"), ["classes", "", "b"]),
            (
                format!("sh -c 'exec java $OPTS -jar Cargo.toml --{KEY}=$STAGE'"),
                ["Cargo.toml", "opts", "stage"],
            ),
            (
                "./mvnw -pl shop spring-boot:run -Dspring-boot.run.profiles=b".into(),
                [module, "", "b"],
            ),
            (format!("mvn -f shop/pom.xml spring-boot:run -D{KEY}=mavens"), [module, "", ""]),
            (format!("./gradlew :shop:bootRun --args='--{KEY}=b'"), [module, "", "b"]),
            (format!("python3 app.py java --{KEY}=b"), [RESOURCES, "", "b"]),
            (format!("./start.sh --{KEY}=b"), [RESOURCES, "", "b"]),
        ] {
            assert_eq!(read(&command), expected, "{command}");
        }
    }
}
