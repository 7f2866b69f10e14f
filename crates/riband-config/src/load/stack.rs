//! Puts the local documents in Spring Boot's order, following their imports.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::files::{self, FileRef, Files};
use super::{Input, profiles};
use crate::diagnostic::Diagnostic;
use crate::entry::{Document, Entry};
use crate::mask;
use crate::placeholder::Properties;
use crate::remote::Import;
use crate::syntax::Parsed;
use crate::value::Reader;

const MAX_IMPORT_DEPTH: usize = 32;

/// The outcome of one pass over the inputs.
#[derive(Default)]
pub(super) struct Stack {
    /// The documents that count, weakest first, without the environment.
    pub(super) documents: Vec<Rc<Document>>,
    /// The remote imports, each with the number of documents that it beats.
    pub(super) remote: Vec<(usize, Import)>,
    pub(super) diagnostics: Vec<Diagnostic>,
    /// The profile conditions of all documents, whether they hold or not.
    pub(super) conditions: Vec<Rc<Entry>>,
    seen: HashSet<PathBuf>,
}

pub(super) struct Pass<'a> {
    pub(super) files: &'a mut Files,
    pub(super) environment: &'a [Rc<Document>],
    /// What the pass before found, for placeholders in imports.
    pub(super) earlier: &'a [Rc<Document>],
    /// `None` while they are still being looked for.
    pub(super) profiles: Option<&'a [String]>,
    pub(super) stack: Stack,
}

impl Pass<'_> {
    pub(super) fn run(mut self, inputs: &[Input]) -> Stack {
        let named: Vec<_> = inputs.iter().filter_map(Input::path).map(FileRef::new).collect();
        for (position, input) in inputs.iter().enumerate() {
            match input {
                Input::Text { name, text, format } => {
                    let documents = self.files.text(position, name, text, *format);
                    self.add_documents(documents, Path::new(""), 0);
                }
                Input::Search(folder) => self.add_folder(folder, 0),
                Input::File(path) if path.is_dir() => self.add_folder(path, 0),
                Input::File(path) => {
                    let file = FileRef::new(path);
                    self.stack.seen.remove(&identity(&file.path));
                    self.add_with_variants(&file, &named, 0);
                }
            }
        }
        for document in self.environment {
            self.follow_imports(document, Path::new(""), 0);
        }
        self.stack
    }

    fn add_folder(&mut self, folder: &Path, depth: usize) {
        for file in files::usual(folder, self.profiles.unwrap_or_default()) {
            self.add_file(&file, depth);
        }
    }

    /// A variant that the user `named` keeps the place that the user gave it.
    fn add_with_variants(&mut self, file: &FileRef, named: &[FileRef], depth: usize) {
        self.add_file(file, depth);
        for variant in file.profile_variants(self.profiles.unwrap_or_default()) {
            if !named.contains(&variant) {
                self.add_file(&variant, depth);
            }
        }
    }

    fn add_file(&mut self, file: &FileRef, depth: usize) {
        if self.stack.seen.insert(identity(&file.path)) {
            let documents = self.files.documents(file);
            self.add_documents(documents, file.path.parent().unwrap_or(Path::new("")), depth);
        }
    }

    fn add_documents(&mut self, parsed: Parsed<Vec<Rc<Document>>>, folder: &Path, depth: usize) {
        let documents = parsed.unwrap_or_else(|error| {
            self.stack.diagnostics.push(*error);
            Vec::new()
        });
        let profiles = self.profiles;
        for document in documents {
            self.stack.conditions.extend(profiles::conditions(&document).into_iter().cloned());
            if self.read(|reader| profiles::admits(&document, profiles, reader)) {
                self.stack.documents.push(Rc::clone(&document));
                self.follow_imports(&document, folder, depth);
            }
        }
    }

    /// Reads with what is known so far.
    fn read<T>(&mut self, read: impl FnOnce(&mut Reader<'_>) -> T) -> T {
        let properties =
            Properties::new([self.earlier, &self.stack.documents, self.environment].concat());
        read(&mut Reader { properties: &properties, diagnostics: &mut self.stack.diagnostics })
    }

    fn follow_imports(&mut self, document: &Document, folder: &Path, depth: usize) {
        for entry in document.find_list("spring.config.import") {
            if depth == MAX_IMPORT_DEPTH {
                let message = format!("imports are nested more than {MAX_IMPORT_DEPTH} deep");
                return self
                    .stack
                    .diagnostics
                    .push(Diagnostic::error("limit", message).at_key(entry));
            }
            let is_optional =
                entry.meant().split(',').all(|item| item.trim().starts_with("optional:"));
            let locations = self.read(|reader| {
                if is_optional {
                    profiles::optional_texts([entry], "the import was not read", reader)
                } else {
                    profiles::texts([entry], reader)
                }
            });
            for location in join_servers(locations) {
                self.import(&location, entry, folder, depth + 1);
            }
        }
    }

    fn import(&mut self, written: &str, entry: &Rc<Entry>, folder: &Path, depth: usize) {
        let location = written.strip_prefix("optional:").unwrap_or(written);
        let is_optional = location.len() < written.len();
        // A single letter is a Windows drive.
        let scheme = location.split_once(':').filter(|(scheme, _)| scheme.len() > 1);
        let (scheme, rest) = scheme.unwrap_or(("", location));
        let candidates = match scheme {
            "" => vec![folder.join(rest)],
            "classpath" => vec![folder.join(rest.trim_start_matches('/'))],
            "file" | "configtree" => {
                vec![rest.strip_prefix("//").unwrap_or(rest).into(), folder.join(rest)]
            }
            _ => {
                let import =
                    Import { location: location.to_owned(), is_optional, entry: Rc::clone(entry) };
                return self.stack.remote.push((self.stack.documents.len(), import));
            }
        };
        match candidates.iter().map(|path| FileRef::new(path)).find(|file| file.path.exists()) {
            Some(root) if scheme == "configtree" => {
                let documents = self.files.tree(&root.path);
                self.add_documents(documents, folder, depth);
            }
            Some(root) if root.path.is_dir() => self.add_folder(&root.path, depth),
            Some(file) => self.add_with_variants(&file, &[], depth),
            None => {
                let message =
                    format!("the import {} was not read: no such file", mask::urls(location));
                // A class path is wider than the folder that riband can look in.
                let diagnostic = if is_optional || scheme == "classpath" {
                    Diagnostic::warning("import", message)
                } else {
                    Diagnostic::error("import", message)
                        .help("correct it, or put `optional:` first")
                };
                self.stack.diagnostics.push(diagnostic.at_value(entry));
            }
        }
    }
}

/// The commas in `configserver:http://a,http://b` separate servers, not imports. Neither does
/// one in a password, whose first half would then be printed.
fn join_servers(items: Vec<String>) -> Vec<String> {
    let last_with_credentials = items.iter().rposition(|item| {
        item.split_once('@').is_some_and(|(credentials, _)| !credentials.contains("://"))
    });
    let mut locations = Vec::<String>::new();
    for (at, item) in items.into_iter().enumerate() {
        let continues = item.starts_with("http") || Some(at) <= last_with_credentials;
        match locations.last_mut() {
            Some(last) if last.contains("configserver:") && continues => {
                last.extend([",", &item]);
            }
            _ => locations.push(item),
        }
    }
    locations
}

fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
