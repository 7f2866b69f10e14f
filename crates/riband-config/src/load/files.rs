//! Finds and reads files, each once.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::entry::{Document, Entry, Source};
use crate::key;
use crate::placeholder::Properties;
use crate::spring::{CLASS_PATH, ClassPath, SpringApplication};
use crate::syntax::{self, Format, MAX_FILE_BYTES, Parsed};

const MAX_FILES: usize = 1000;
/// Weakest first.
const SPRING_ENDINGS: &[&str] = &["yaml", "yml", "properties"];
const SPRING_STEMS: [&str; 2] = ["bootstrap", "application"];

/// A file, and the format that the user stated for it.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct FileRef {
    pub(super) path: PathBuf,
    format: Option<Format>,
}

impl FileRef {
    /// Understands Spring's `name[.yaml]` for a file whose name does not show its format.
    pub(super) fn new(path: &Path) -> Self {
        let hinted = path.to_str().and_then(|text| text.strip_suffix(']')?.rsplit_once("[."));
        match hinted.and_then(|(path, ending)| Some((path, Format::of_name(ending)?))) {
            Some((path, format)) => Self { path: path.into(), format: Some(format) },
            None => Self { path: path.into(), format: None },
        }
    }
}

/// Files of one name, and their `-<profile>` variants, each list weakest first.
pub(super) struct FileGroup {
    pub(super) plain: Vec<FileRef>,
    pub(super) variants: Vec<FileRef>,
}

/// A folder's entries in order, without the `..data` links of a Kubernetes volume.
fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if !entry.file_name().as_encoded_bytes().starts_with(b"..") {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// The files read so far. Loading goes over them again once the profiles are known.
#[derive(Default)]
pub(super) struct Files {
    parsed: HashMap<PathBuf, Parsed<Vec<Rc<Document>>>>,
    /// The parsed inputs that were given as text, by their position among the inputs.
    texts: HashMap<usize, Parsed<Vec<Rc<Document>>>>,
    /// The files that were read from disk.
    pub(super) paths: Vec<PathBuf>,
    /// The names of Spring's files, without their endings, weakest first.
    stems: Vec<String>,
    /// Where the paths that begin with [`CLASS_PATH`] are read from.
    class_path: Option<Arc<dyn ClassPath>>,
}

impl Files {
    pub(super) fn new(spring: Option<&SpringApplication>, environment: &[Rc<Document>]) -> Self {
        let stems = spring.map(|it| it.file_stems(&Properties::new(environment.into())));
        Self {
            stems: stems.unwrap_or_else(|| SPRING_STEMS.map(str::to_owned).into()),
            class_path: spring.and_then(|it| it.class_path.clone()),
            ..Self::default()
        }
    }

    /// Spring's usual files in a folder's `src/main/resources`, in the folder and in its `config`,
    /// then `riband.toml`, weakest first.
    pub(super) fn usual(&self, folder: &Path, profiles: &[String]) -> Vec<FileGroup> {
        let folder = if folder == Path::new(".") { Path::new("") } else { folder };
        let config = folder.join("config");
        let mut folders = vec![folder.to_owned(), config.clone()];
        folders.extend(children(&config).unwrap_or_default().into_iter().filter(|it| it.is_dir()));
        // In the root of a Maven or Gradle module, these stand for a class path that is not known.
        let module = ["src/main/resources", "src/main/resources/config"].map(|it| folder.join(it));
        let module = if self.class_path.is_none() { &module[..] } else { &[] };

        let group = |folders: &[PathBuf], stem: &str, endings: &[&str]| {
            let named = |stem: &str| {
                self.existing(folders.iter().flat_map(|folder| {
                    endings.iter().map(move |ending| folder.join(format!("{stem}.{ending}")))
                }))
            };
            let variants = profiles.iter().flat_map(|it| named(&format!("{stem}-{it}")));
            FileGroup { plain: named(stem), variants: variants.collect() }
        };
        let groups =
            |(stem, endings)| [group(module, stem, endings), group(&folders, stem, endings)];
        let spring = self.stems.iter().map(|stem| (stem.as_str(), SPRING_ENDINGS));
        spring.chain([("riband", &["toml"][..])]).flat_map(groups).collect()
    }

    /// The files beside `file` that hold its settings for some profiles, weakest first.
    pub(super) fn profile_variants(&self, file: &FileRef, profiles: &[String]) -> Vec<FileRef> {
        let stem = &file.path.file_stem().unwrap_or_default().to_string_lossy();
        let names = profiles.iter().flat_map(|profile| {
            let endings = SPRING_ENDINGS.iter().chain(&["toml"]);
            endings.map(move |ending| format!("{stem}-{profile}.{ending}"))
        });
        self.existing(names.map(|name| file.path.with_file_name(name)))
    }

    fn existing(&self, paths: impl IntoIterator<Item = PathBuf>) -> Vec<FileRef> {
        let files = paths.into_iter().filter(|it| it.is_file() || self.packaged(it).is_some());
        files.map(|path| FileRef { path, format: None }).collect()
    }

    pub(super) fn exists(&self, path: &Path) -> bool {
        path.exists() || self.is_folder(path) || self.packaged(path).is_some()
    }

    /// As in Spring, a folder on the class path is written with a closing slash.
    pub(super) fn is_folder(&self, path: &Path) -> bool {
        let is_packaged = self.class_path.is_some() && path.starts_with(CLASS_PATH);
        path.is_dir() || is_packaged && path.to_string_lossy().ends_with(std::path::is_separator)
    }

    fn packaged(&self, path: &Path) -> Option<io::Result<Vec<u8>>> {
        let parts = path.strip_prefix(CLASS_PATH).ok()?.iter().map(|part| part.to_string_lossy());
        self.class_path.as_ref()?.read(&parts.collect::<Vec<_>>().join("/"))
    }

    /// The files that were parsed, including those on the class path.
    pub(super) fn all_paths(&self) -> Vec<PathBuf> {
        self.parsed.keys().cloned().collect()
    }

    pub(super) fn text(
        &mut self,
        position: usize,
        name: &str,
        text: &[u8],
        format: Format,
    ) -> Parsed<Vec<Rc<Document>>> {
        self.texts.entry(position).or_insert_with(|| syntax::parse(name, text, format)).clone()
    }

    pub(super) fn documents(&mut self, file: &FileRef) -> Parsed<Vec<Rc<Document>>> {
        if let Some(known) = self.parsed.get(&file.path) {
            return known.clone();
        }
        let parsed = self.read(&file.path).and_then(|bytes| {
            let name = file.path.display().to_string();
            let file_name = file.path.file_name().unwrap_or_default().to_string_lossy();
            let format = file.format.or_else(|| Format::of_name(&file_name)).ok_or_else(|| {
                Diagnostic::error("file", format!("the name {name} does not show a format"))
                    .help(format!("end it in .properties, .yml or .toml, or write {name}[.yml]"))
            })?;
            syntax::parse(&name, &bytes, format)
        });
        self.parsed.insert(file.path.clone(), parsed.clone());
        parsed
    }

    /// Spring's `configtree:`: each file's path is a key, and its content the value.
    pub(super) fn tree(&mut self, root: &Path) -> Parsed<Vec<Rc<Document>>> {
        if let Some(known) = self.parsed.get(root) {
            return known.clone();
        }
        let mut entries = Vec::new();
        let mut pending = vec![(root.to_owned(), String::new())];
        let mut folders = 0;
        while let Some((path, key)) = pending.pop() {
            if path.is_file() {
                let value = encoding_rs::UTF_8.decode(&self.read(&path)?).0.into_owned();
                let source = Source::new(path.display().to_string(), String::new());
                entries.push(Entry::bare(&source, key, value));
            } else if path.is_dir() {
                folders += 1;
                within_limit(folders)?;
                for child in children(&path).map_err(|error| unreadable(&path, &error))? {
                    let key =
                        key::join(&key, &child.file_name().unwrap_or_default().to_string_lossy());
                    pending.push((child, key));
                }
            }
        }
        let documents = vec![Rc::new(Document::new(entries))];
        self.parsed.insert(root.to_owned(), Ok(documents.clone()));
        Ok(documents)
    }

    /// Reads one byte past the limit, so that the parser can refuse the file.
    fn read(&mut self, path: &Path) -> Parsed<Vec<u8>> {
        within_limit(self.paths.len().max(self.parsed.len()))?;
        if let Some(content) = self.packaged(path) {
            return content.map_err(|error| unreadable(path, &error));
        }
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(path, &error))?;
        self.paths.push(path.to_owned());
        Ok(bytes)
    }
}

fn within_limit(count: usize) -> Parsed<()> {
    if count < MAX_FILES {
        return Ok(());
    }
    let message = format!("the configuration has more than {MAX_FILES} files or folders");
    Err(Diagnostic::error("limit", message).help("import fewer").into())
}

fn unreadable(path: &Path, error: &io::Error) -> Box<Diagnostic> {
    let message = format!("cannot read {}: {error}", path.display());
    Diagnostic::error("file", message).help("check the path and the file's permissions").into()
}
