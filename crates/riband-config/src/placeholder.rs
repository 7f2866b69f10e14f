//! Looks keys up across documents, and fills in `${name:default}`.

use std::cell::Cell;
use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;
use std::sync::LazyLock;

use crate::diagnostic::{Diagnostic, quoted};
use crate::entry::{Document, Entry, Style};
use crate::key;

const MAX_DEPTH: usize = 128;
/// The bytes that all the placeholders of a configuration may expand to.
const MAX_EXPANSION: usize = 32 << 20;

/// The active documents, weakest first.
pub(crate) struct Properties {
    pub(crate) documents: Vec<Rc<Document>>,
    /// Entries that fill placeholders, but set nothing.
    pub(crate) ignored: HashSet<*const Entry>,
    /// How many more bytes placeholders may expand to.
    budget: Cell<usize>,
}

enum Failure {
    Missing(String),
    Cycle(String),
    TooLarge,
}

/// The state of resolving one entry's placeholders.
struct Resolution<'a> {
    entry: &'a Entry,
    verbatim: bool,
    /// The names being resolved, outermost first.
    names: Vec<String>,
}

impl Properties {
    pub(crate) fn new(documents: Vec<Rc<Document>>) -> Self {
        Self { documents, ignored: HashSet::new(), budget: Cell::new(MAX_EXPANSION) }
    }

    pub(crate) fn find(&self, name: &str) -> Option<&Rc<Entry>> {
        self.documents.iter().rev().find_map(|document| document.find(name))
    }

    /// The entries of a list, all from the strongest document that has it.
    pub(crate) fn find_list(&self, name: &str) -> Vec<&Rc<Entry>> {
        let mut lists = self.documents.iter().rev().map(|document| document.find_list(name));
        lists.find(|entries| !entries.is_empty()).unwrap_or_default()
    }

    /// An entry's value with its placeholders filled in. `verbatim` keeps what looks like a
    /// comment, as a password needs.
    pub(crate) fn resolve(&self, entry: &Entry, verbatim: bool) -> Result<String, Box<Diagnostic>> {
        let mut resolution = Resolution { entry, verbatim, names: Vec::new() };
        self.expand(resolution.text_of(entry), &mut resolution, 0).map_err(|failure| {
            let key = quoted(entry);
            let diagnostic = match failure {
                Failure::Missing(name) => {
                    let variable = name.to_ascii_uppercase().replace(['.', '-'], "_");
                    Diagnostic::error("placeholder", format!("{key} needs ${{{name}}}, which is not set"))
                        .help(format!("set the environment variable {variable}, or give a default: ${{{name}:value}}"))
                }
                Failure::Cycle(name) => {
                    Diagnostic::error("placeholder", format!("{key} needs ${{{name}}}, which needs itself"))
                        .help("give one of the keys in the cycle a plain value")
                }
                Failure::TooLarge => {
                    Diagnostic::error("limit", format!("the placeholders in {key} nest too deep or expand too far"))
                        .help("look for placeholders that repeat one another")
                }
            };
            diagnostic.at_value(entry).into()
        })
    }

    fn expand(
        &self,
        text: &str,
        resolution: &mut Resolution<'_>,
        depth: usize,
    ) -> Result<String, Failure> {
        if depth > 0 {
            const STEP_BYTES: usize = 256;
            let left = self.budget.get().checked_sub(text.len() + STEP_BYTES);
            self.budget.set(left.filter(|_| depth <= MAX_DEPTH).ok_or(Failure::TooLarge)?);
        }
        let mut expanded = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(unescaped) = before.strip_suffix('\\') {
                expanded.extend([unescaped, "${"]);
                rest = after;
                continue;
            }
            let Some(end) = find_outside_braces(after, '}') else { break };
            expanded += before;
            expanded += &self.fill(&after[..end], resolution, depth + 1)?;
            rest = &after[end + 1..];
        }
        Ok(expanded + rest)
    }

    fn fill(
        &self,
        inner: &str,
        resolution: &mut Resolution<'_>,
        depth: usize,
    ) -> Result<String, Failure> {
        let (name, default) = match find_outside_braces(inner, ':') {
            Some(colon) => (&inner[..colon], Some(&inner[colon + 1..])),
            None => (inner, None),
        };
        let name = self.expand(name, resolution, depth)?;
        if resolution.names.contains(&name) {
            return Err(Failure::Cycle(name));
        }
        let Some(found) = self.find(&name) else {
            return match (
                random(&name, resolution).or_else(|| own_host(&name, resolution)),
                default,
            ) {
                (Some(value), _) => Ok(value),
                (None, Some(default)) => self.expand(default, resolution, depth),
                (None, None) => Err(Failure::Missing(name)),
            };
        };
        resolution.names.push(name);
        let value = self.expand(resolution.text_of(found), resolution, depth);
        resolution.names.pop();
        value
    }
}

impl Resolution<'_> {
    fn text_of<'e>(&self, entry: &'e Entry) -> &'e str {
        if self.verbatim && entry.style == Style::Line {
            entry.value.trim_end()
        } else {
            entry.clean_value()
        }
    }
}

fn find_outside_braces(text: &str, wanted: char) -> Option<usize> {
    let mut open = 0_usize;
    for (at, c) in text.char_indices() {
        match c {
            c if c == wanted && open == 0 => return Some(at),
            '{' => open += 1,
            '}' => open = open.saturating_sub(1),
            _ => {}
        }
    }
    None
}

/// A JVM fills `${spring.cloud.client.*}` in with its own host. In Eureka's address, `localhost`
/// means the same. Elsewhere the placeholder stays unresolved, since the value may be published to
/// other machines.
fn own_host(name: &str, resolution: &Resolution<'_>) -> Option<String> {
    let is_eureka_url = || key::fold(&resolution.entry.key).starts_with("eurekaclientserviceurl");
    (name.starts_with("spring.cloud.client.") && is_eureka_url()).then(|| "localhost".to_owned())
}

/// Spring's `${random.*}`. A key keeps its value while the process lives, so that reloading a file
/// does not change an instance's id.
fn random(name: &str, resolution: &Resolution<'_>) -> Option<String> {
    static SEED: LazyLock<u128> = LazyLock::new(rand::random);
    let kind = name.strip_prefix("random.")?;
    let draw = |half: u8| {
        let mut hasher = DefaultHasher::new();
        (*SEED, resolution.names.last().unwrap_or(&resolution.entry.key), name, half)
            .hash(&mut hasher);
        hasher.finish()
    };
    let bits = draw(0);
    let hex = format!("{bits:016x}{:016x}", draw(1));
    let range = kind.strip_prefix("int").or_else(|| kind.strip_prefix("long"));
    match (kind, range) {
        ("int", _) => Some((bits as i32).to_string()),
        ("long", _) => Some((bits as i64).to_string()),
        ("uuid", _) => {
            let [a, b, c, d, e] = [0..8, 8..12, 13..16, 17..20, 20..32].map(|part| &hex[part]);
            Some(format!("{a}-{b}-4{c}-a{d}-{e}"))
        }
        (_, Some(range)) => {
            let range = range.get(1..range.len().checked_sub(1)?)?;
            let (low, high) = range.split_once(',').unwrap_or(("0", range));
            let (low, high): (i64, i64) = (low.trim().parse().ok()?, high.trim().parse().ok()?);
            (low < high).then(|| low.wrapping_add_unsigned(bits % high.abs_diff(low)).to_string())
        }
        _ => Some(hex),
    }
}
