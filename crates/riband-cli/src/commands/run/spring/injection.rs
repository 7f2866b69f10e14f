//! Hands properties to Spring in `SPRING_APPLICATION_JSON`, so that they beat the user's own.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, Write};

use riband_config::relaxed_key;
use serde_json::{Map, Value};
use tempfile::NamedTempFile;

use super::application::Application;
use crate::failure::Failure;

const VARIABLE: &str = "SPRING_APPLICATION_JSON";
/// The same as a property, which would replace the variable.
const PROPERTY: &str = "spring.application.json";
const MORE_FILES: &str = "spring.config.additional-location";
/// Linux allows 128 KiB for one variable, and Windows 32 KiB.
const MAX_VARIABLE_BYTES: usize = if cfg!(windows) { 31 << 10 } else { 127 << 10 };

pub(crate) struct Injection {
    /// The variable, unless there is nothing to say.
    pub(crate) variable: Option<(String, String)>,
    /// The command, without the arguments that would beat the variable.
    pub(crate) command: Vec<OsString>,
    /// Holds the properties if they are too many for a variable. It is removed when dropped.
    pub(crate) file: Option<NamedTempFile>,
}

impl Injection {
    pub(super) fn new(
        application: &Application,
        ours: &Map<String, Value>,
    ) -> Result<Self, Failure> {
        let mut command = application.command.words.clone();
        if ours.is_empty() {
            return Ok(Self { variable: None, command, file: None });
        }
        if application.command.line.variables.iter().any(|(name, _)| name == VARIABLE) {
            tracing::warn!(
                "the command sets {VARIABLE}, which may replace what riband tells Spring; set it \
                 for riband instead"
            );
        }
        let mut tree = users_json(application)?;
        let mut keys = OverriddenKeys([PROPERTY.to_owned()].into());
        // With hundreds of services this takes a good part of the start, and is seldom needed.
        if !tree.is_empty() || !application.command.line.arguments.is_empty() {
            visit_leaves("", ours, &mut |key| _ = keys.0.insert(relaxed_key(key)));
        }
        keys.remove_from("", &mut tree);

        let mut json = merged(tree.clone(), ours);
        let mut file = None;
        if json.len() > MAX_VARIABLE_BYTES {
            let written = write_file(ours).map_err(|cause| {
                Failure::new(format!("cannot write Spring's properties to a file: {cause}"))
                    .hint("set TMPDIR to a writable folder, or choose fewer services with --only")
            })?;
            let earlier = application.properties.get(MORE_FILES).map(|it| format!("{it},"));
            let files = format!("{}file:{}", earlier.unwrap_or_default(), written.path().display());
            keys.0.insert(relaxed_key(MORE_FILES));
            keys.remove_from("", &mut tree);
            json = merged(tree, &Map::from_iter([(MORE_FILES.to_owned(), files.into())]));
            file = Some(written);
        }
        keys.remove_arguments(&mut command, application);
        Ok(Self { variable: Some((VARIABLE.to_owned(), json)), command, file })
    }
}

/// Keys in their relaxed form. Each stands for what is below it too, such as a list's items.
struct OverriddenKeys(HashSet<String>);

impl OverriddenKeys {
    fn covers(&self, key: &str) -> bool {
        let key = relaxed_key(key);
        self.0.contains(&key) || key.match_indices('.').any(|(at, _)| self.0.contains(&key[..at]))
    }

    fn remove_from(&self, prefix: &str, tree: &mut Map<String, Value>) {
        tree.retain(|key, value| {
            let key = join(prefix, key);
            if let Value::Object(children) = value {
                self.remove_from(&key, children);
            }
            !self.covers(&key)
        });
    }

    /// An argument beats the variable. riband has read these, and applies them itself.
    fn remove_arguments(&self, command: &mut Vec<OsString>, application: &Application) {
        let line = &application.command.line;
        let arguments = line.arguments.iter().filter(|(key, _)| self.covers(key));
        let json = line.system_properties.iter().filter(|(key, _)| key == PROPERTY);
        let starts = arguments.map(|(key, _)| format!("--{key}="));
        for start in starts.chain(json.map(|(key, _)| format!("-D{key}="))) {
            let before = command.len();
            command.retain(|word| !word.as_encoded_bytes().starts_with(start.as_bytes()));
            if command.len() == before {
                let start = start.escape_debug();
                tracing::warn!("{start}... beats what riband tells Spring; move it to a file");
            }
        }
    }
}

fn users_json(application: &Application) -> Result<Map<String, Value>, Failure> {
    let Some(text) = application.properties.get(PROPERTY) else {
        return Ok(Map::new());
    };
    serde_json::from_str(text).map_err(|cause: serde_json::Error| {
        // The parser's own message could quote a password.
        let (line, column) = (cause.line(), cause.column());
        Failure::new(format!("{VARIABLE} is no JSON object (line {line}, column {column})"))
            .hint("put names and texts in double quotes, and the whole value in single ones")
    })
}

fn merged(users: Map<String, Value>, ours: &Map<String, Value>) -> String {
    if users.is_empty() {
        return serde_json::to_string(ours).expect("a map of JSON values is JSON");
    }
    fn merge(into: &mut Value, ours: Value) {
        match (into, ours) {
            (Value::Object(into), Value::Object(ours)) => {
                for (key, value) in ours {
                    merge(into.entry(key).or_insert(Value::Null), value);
                }
            }
            (into, ours) => *into = ours,
        }
    }
    let mut tree = Value::Object(users);
    merge(&mut tree, Value::Object(ours.clone()));
    tree.to_string()
}

/// A list counts as one leaf, as Spring takes a list whole from one source.
fn visit_leaves(prefix: &str, tree: &Map<String, Value>, visit: &mut impl FnMut(&str)) {
    for (key, value) in tree {
        match value {
            Value::Object(children) => visit_leaves(&join(prefix, key), children, visit),
            _ => visit(&join(prefix, key)),
        }
    }
}

fn join(prefix: &str, key: &str) -> String {
    if prefix.is_empty() { key.to_owned() } else { format!("{prefix}.{key}") }
}

/// JSON is YAML too, which Spring reads from a file.
fn write_file(tree: &Map<String, Value>) -> io::Result<NamedTempFile> {
    let mut file = tempfile::Builder::new().prefix("riband-").suffix(".yml").tempfile()?;
    file.write_all(&serde_json::to_vec_pretty(tree)?)?;
    Ok(file)
}
