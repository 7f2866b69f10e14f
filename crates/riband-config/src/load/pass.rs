//! Puts the local documents in Spring Boot's order, following their imports.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::files::{FileGroup, FileRef, Files};
use super::layers::Layers;
use super::{Input, profiles};
use crate::diagnostic::Diagnostic;
use crate::entry::{Document, Entry};
use crate::mask;
use crate::placeholder::Properties;
use crate::remote::Import;
use crate::spring::{CLASS_PATH, SpringApplication};
use crate::syntax::Parsed;
use crate::value::Reader;

const MAX_IMPORT_DEPTH: usize = 32;

/// The outcome of one pass over the inputs.
#[derive(Default)]
pub(super) struct PassOutput {
    /// The documents that count and the remote imports, without the environment.
    pub(super) layers: Layers,
    pub(super) diagnostics: Vec<Diagnostic>,
    /// The profile conditions of all documents, whether they hold or not.
    pub(super) conditions: Vec<Rc<Entry>>,
    seen: HashSet<PathBuf>,
    /// Whether the file being read is, or is imported by, a `-<profile>` variant.
    is_for_profile: bool,
}

/// One pass over the loader's inputs, with a given set of profiles.
pub(super) struct Pass<'a> {
    pub(super) files: &'a mut Files,
    pub(super) environment: &'a [Rc<Document>],
    /// What the pass before found, for placeholders in imports.
    pub(super) earlier: &'a [Rc<Document>],
    /// The active profiles. `None` in the first pass, which finds them.
    pub(super) profiles: Option<&'a [String]>,
    pub(super) output: PassOutput,
}

impl Pass<'_> {
    pub(super) fn run(
        mut self,
        spring: Option<&SpringApplication>,
        inputs: &[Input],
    ) -> PassOutput {
        spring.into_iter().for_each(|application| self.add_spring_files(application));
        let named: Vec<_> = inputs.iter().filter_map(Input::path).map(FileRef::new).collect();
        for (position, input) in inputs.iter().enumerate() {
            match input {
                Input::Text { name, text, format } => {
                    let documents = self.files.text(position, name, text, *format);
                    let start = self.output.layers.len();
                    self.add_documents(documents, Path::new(""), 0);
                    self.output.layers.end_group(start..self.output.layers.len(), 0);
                }
                Input::Search(folder) => self.add_folder(folder, 0),
                Input::File(path) if path.is_dir() => self.add_folder(path, 0),
                Input::File(path) => {
                    let file = FileRef::new(path);
                    self.output.seen.remove(&identity(&file.path));
                    self.add_with_variants(&file, &named, 0);
                }
            }
        }
        for document in self.environment {
            self.follow_imports(document, Path::new(""), 0);
        }
        self.output
    }

    fn add_spring_files(&mut self, application: &SpringApplication) {
        self.output.layers.push(application.defaults());
        if application.searches_usual_places {
            let (folders, named) = application.locations(&Properties::new(self.environment.into()));
            folders.into_iter().for_each(|folder| self.add_folder(Path::new(folder), 0));
            self.follow_imports(&named, Path::new(""), 0);
        }
    }

    fn add_folder(&mut self, folder: &Path, depth: usize) {
        for group in self.files.usual(folder, self.profiles.unwrap_or_default()) {
            self.add_group(&group, depth);
        }
    }

    /// A variant that the user `named` keeps the place that the user gave it.
    fn add_with_variants(&mut self, file: &FileRef, named: &[FileRef], depth: usize) {
        let mut variants = self.files.profile_variants(file, self.profiles.unwrap_or_default());
        variants.retain(|variant| !named.contains(variant));
        self.add_group(&FileGroup { plain: vec![file.clone()], variants }, depth);
    }

    fn add_group(&mut self, group: &FileGroup, depth: usize) {
        let start = self.output.layers.len();
        group.plain.iter().for_each(|file| self.add_file(file, depth));
        let plain = start..self.output.layers.len();
        let outer = std::mem::replace(&mut self.output.is_for_profile, true);
        group.variants.iter().for_each(|file| self.add_file(file, depth));
        self.output.is_for_profile = outer;
        self.output.layers.end_group(plain, depth);
    }

    fn add_file(&mut self, file: &FileRef, depth: usize) {
        if self.output.seen.insert(identity(&file.path)) {
            let documents = self.files.documents(file);
            self.add_documents(documents, file.path.parent().unwrap_or(Path::new("")), depth);
        }
    }

    fn add_documents(&mut self, parsed: Parsed<Vec<Rc<Document>>>, folder: &Path, depth: usize) {
        let documents = parsed.unwrap_or_else(|error| {
            self.output.diagnostics.push(*error);
            Vec::new()
        });
        let profiles = self.profiles;
        for document in documents {
            self.output.conditions.extend(profiles::conditions(&document).into_iter().cloned());
            if self.read(|reader| profiles::is_active(&document, profiles, reader)) {
                self.output.layers.push(Rc::clone(&document));
                self.follow_imports(&document, folder, depth);
            }
        }
    }

    /// Reads with what is known so far.
    fn read<T>(&mut self, read: impl FnOnce(&mut Reader<'_>) -> T) -> T {
        let so_far = self.output.layers.documents(&[]);
        let properties = Properties::new([self.earlier, &so_far, self.environment].concat());
        read(&mut Reader { properties: &properties, diagnostics: &mut self.output.diagnostics })
    }

    fn follow_imports(&mut self, document: &Document, folder: &Path, depth: usize) {
        // Spring asks Nacos only once it knows the profiles, and so after the other imports, unless
        // the document is itself for a profile.
        let is_in_order = self.output.is_for_profile || !profiles::conditions(document).is_empty();
        let mut late = Vec::new();
        for entry in document.find_list("spring.config.import") {
            if depth == MAX_IMPORT_DEPTH {
                let message = format!("imports are nested more than {MAX_IMPORT_DEPTH} deep");
                return self
                    .output
                    .diagnostics
                    .push(Diagnostic::error("limit", message).at_known_key(entry));
            }
            let is_optional =
                entry.clean_value().split(',').all(|item| item.trim().starts_with("optional:"));
            let locations = self.read(|reader| {
                if is_optional {
                    profiles::optional_texts([entry], "the import was not read", reader)
                } else {
                    profiles::texts([entry], reader)
                }
            });
            for location in join_servers(locations) {
                match self.import(&location, entry, folder, depth + 1) {
                    Some(import) if is_in_order || !import.is_nacos() => {
                        self.output.layers.push_remote(import, depth);
                    }
                    import => late.extend(import),
                }
            }
        }
        late.into_iter().for_each(|import| self.output.layers.push_remote(import, depth));
    }

    /// Adds a local import, and returns any other.
    fn import(
        &mut self,
        written: &str,
        entry: &Rc<Entry>,
        folder: &Path,
        depth: usize,
    ) -> Option<Import> {
        let location = written.strip_prefix("optional:").unwrap_or(written);
        let is_optional = location.len() < written.len();
        // A single letter is a Windows drive.
        let scheme = location.split_once(':').filter(|(scheme, _)| scheme.len() > 1);
        let (scheme, rest) = scheme.unwrap_or(("", location));
        let candidates = match scheme {
            "" => vec![folder.join(rest)],
            "classpath" => [Path::new(CLASS_PATH), folder]
                .map(|it| it.join(rest.trim_start_matches('/')))
                .into(),
            "file" | "configtree" => {
                vec![rest.strip_prefix("//").unwrap_or(rest).into(), folder.join(rest)]
            }
            _ => {
                let (location, entry) = (location.to_owned(), Rc::clone(entry));
                return Some(Import { location, is_optional, entry });
            }
        };
        match candidates
            .iter()
            .map(|path| FileRef::new(path))
            .find(|it| self.files.exists(&it.path))
        {
            Some(root) if scheme == "configtree" => {
                let documents = self.files.tree(&root.path);
                self.add_documents(documents, folder, depth);
            }
            Some(root) if self.files.is_folder(&root.path) => self.add_folder(&root.path, depth),
            Some(file) => self.add_with_variants(&file, &[], depth),
            None => {
                let message =
                    format!("the import {} was not read: no such file", mask::urls(location));
                // riband sees only part of the class path, so the file may exist for Java.
                let diagnostic = if is_optional || scheme == "classpath" {
                    Diagnostic::warning("import", message)
                } else {
                    Diagnostic::error("import", message)
                        .help("correct it, or put `optional:` first")
                };
                self.output.diagnostics.push(diagnostic.at_value(entry));
            }
        }
        None
    }
}

/// Rejoins the items of an import list that were split at the wrong commas. Those in
/// `configserver:http://a,http://b` separate servers, not imports. A comma may also be part of a
/// password, whose first half would otherwise be printed.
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
