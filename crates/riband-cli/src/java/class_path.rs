//! The jars and folders that hold an application's own files, and the names of its libraries.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use riband_config::MAX_FILE_BYTES;
use zip::ZipArchive;
use zip::result::{ZipError, ZipResult};

use super::command_line::CommandLine;
use super::text;
use crate::failure::Failure;

/// Where Spring Boot's jars and wars keep `classes` and `lib`.
const BOOT_FOLDERS: [&str; 2] = ["BOOT-INF", "WEB-INF"];
/// The most files that are looked at for classes. A jar with more has its libraries unpacked in it.
const MAX_SEARCHED_FILES: usize = 10_000;

/// Of what a build file names, only these tell something that the application's keys do not: the
/// starters of the two gateways, each with a jar that it brings.
const GATEWAY_STARTERS: [(&str, &str); 2] = [
    ("spring-cloud-starter-gateway", "spring-cloud-gateway-server-0.jar"),
    ("spring-cloud-starter-netflix-zuul", "spring-cloud-netflix-zuul-0.jar"),
];

#[derive(Default)]
pub(crate) struct ClassPath {
    roots: Vec<Root>,
    /// Further folders, which are searched for classes only.
    compiled: Vec<Root>,
    /// The file names of the jars.
    pub(crate) libraries: Vec<String>,
}

enum Root {
    Folder(PathBuf),
    /// An archive, and the start of the names of the application's own files in it.
    Jar(Mutex<ZipArchive<BufReader<File>>>, String),
}

impl ClassPath {
    pub(crate) fn open(line: &CommandLine) -> Result<Self, Failure> {
        let mut class_path = Self::default();
        if let Some(jar) = &line.main_jar {
            class_path.add_jar(jar).map_err(|cause| {
                let cause = match cause {
                    ZipError::Io(cause) => cause.to_string(),
                    other => other.to_string(),
                };
                Failure::new(format!("cannot read the jar {jar:?}: {cause}"))
                    .hint("check the path, and that the build or the download has finished")
            })?;
            return Ok(class_path);
        }
        class_path.compiled.extend(line.compiled_classes.iter().cloned().map(Root::Folder));
        let starters = GATEWAY_STARTERS.iter().filter(|(it, _)| line.build_file.contains(it));
        class_path.libraries.extend(starters.map(|&(_, jar)| jar.to_owned()));
        let mut jars = Vec::new();
        for path in &line.class_path {
            if path.ends_with("*") {
                jars.extend(files_in(path.parent().unwrap_or(path)));
            } else if path.is_dir() {
                class_path.add_folder(path);
            } else {
                jars.push(path.clone());
            }
        }
        class_path.libraries.extend(jars.iter().filter_map(|jar| file_name(jar)));
        // The application's jar has the main class. If none has, it is taken to be the first.
        let main = format!("{}.class", line.main_class.replace('.', "/"));
        if class_path.roots.iter().all(|folder| folder.read(&main).is_none()) {
            let own = jars.iter().find(|jar| has_entry(jar, &main)).or(jars.first());
            // Like Java, this passes over what is missing.
            _ = own.map(|jar| class_path.add_jar(jar));
        }
        Ok(class_path)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.roots.is_empty()
    }

    fn add_folder(&mut self, folder: &Path) {
        let unpacked = BOOT_FOLDERS.iter().map(|it| folder.join(it)).find(|it| it.is_dir());
        if let Some(boot) = &unpacked {
            self.libraries.extend(files_in(&boot.join("lib")).filter_map(|jar| file_name(&jar)));
        }
        self.roots.push(Root::Folder(unpacked.map_or(folder.into(), |it| it.join("classes"))));
    }

    fn add_jar(&mut self, path: &Path) -> ZipResult<()> {
        let archive = open_jar(path)?;
        let mut prefix = String::new();
        for name in archive.file_names() {
            match name.split_once('/').filter(|(top, _)| BOOT_FOLDERS.contains(top)) {
                Some((top, rest)) if rest.starts_with("classes/") && prefix.is_empty() => {
                    prefix = format!("{top}/classes/");
                }
                _ if name.ends_with(".jar") => self.libraries.extend(file_name(Path::new(name))),
                _ => {}
            }
        }
        let archive = Mutex::new(archive);
        let manifest = read_entry(&archive, "META-INF/MANIFEST.MF").and_then(Result::ok);
        self.roots.push(Root::Jar(archive, prefix));
        // A thin jar lists its libraries in the manifest, and may list a folder of configuration.
        for entry in manifest_class_path(&manifest.unwrap_or_default()) {
            let entry = path.with_file_name("").join(entry);
            if entry.is_dir() {
                self.add_folder(&entry);
            } else {
                self.libraries.extend(file_name(&entry));
            }
        }
        Ok(())
    }

    /// The application's own classes, each read when it is asked for.
    pub(super) fn classes(&self) -> impl Iterator<Item = Vec<u8>> {
        self.roots.iter().chain(&self.compiled).flat_map(|root| {
            let names = root.file_names().into_iter().filter(|name| name.ends_with(".class"));
            names.filter_map(|name| root.read(&name)?.ok())
        })
    }
}

impl riband_config::ClassPath for ClassPath {
    fn read(&self, name: &str) -> Option<io::Result<Vec<u8>>> {
        self.roots.iter().find_map(|root| root.read(name))
    }
}

impl Root {
    fn read(&self, name: &str) -> Option<io::Result<Vec<u8>>> {
        match self {
            Self::Folder(folder) => {
                let path = Some(folder.join(name)).filter(|path| path.is_file())?;
                Some(File::open(path).and_then(read_bounded))
            }
            Self::Jar(archive, prefix) => read_entry(archive, &format!("{prefix}{name}")),
        }
    }

    /// Empty if there are too many.
    fn file_names(&self) -> Vec<String> {
        let names: Vec<_> = match self {
            Self::Folder(folder) => {
                let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
                let name = |it: walkdir::DirEntry| {
                    Some(it.path().strip_prefix(folder).ok()?.to_str()?.to_owned())
                };
                entries.take(MAX_SEARCHED_FILES + 1).filter_map(name).collect()
            }
            Self::Jar(archive, prefix) => {
                let archive = archive.lock();
                let names = archive.file_names();
                names.filter_map(|name| name.strip_prefix(prefix).map(str::to_owned)).collect()
            }
        };
        if names.len() > MAX_SEARCHED_FILES { Vec::new() } else { names }
    }
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(Path::new(".").join(folder)).into_iter().flatten().flatten().map(|it| it.path())
}

fn open_jar(path: &Path) -> ZipResult<ZipArchive<BufReader<File>>> {
    ZipArchive::new(BufReader::new(File::open(path)?))
}

fn has_entry(jar: &Path, name: &str) -> bool {
    open_jar(jar).is_ok_and(|archive| archive.index_for_name(name).is_some())
}

/// The entries of `Class-Path`. A line that begins with a blank continues the one before it.
fn manifest_class_path(manifest: &[u8]) -> Vec<String> {
    let manifest = text::decode(manifest).replace("\n ", "");
    let attributes = manifest.lines().filter_map(|line| line.split_once(':'));
    let lists = attributes.filter(|(name, _)| name.eq_ignore_ascii_case("Class-Path"));
    lists.flat_map(|(_, list)| list.split_whitespace()).map(str::to_owned).collect()
}

fn read_entry(
    archive: &Mutex<ZipArchive<BufReader<File>>>,
    name: &str,
) -> Option<io::Result<Vec<u8>>> {
    match archive.lock().by_name(name) {
        Err(ZipError::FileNotFound) => None,
        entry => Some(entry.map_err(io::Error::from).and_then(read_bounded)),
    }
}

/// Reads one byte past the limit, so that the parser can refuse the file.
fn read_bounded(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8 << 10);
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn file_name(path: &Path) -> Option<String> {
    Some(path.file_name()?.to_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::manifest_class_path;

    #[test]
    fn a_manifest_may_have_any_line_ending_and_any_case() {
        let lines = ["Manifest-Version: 1.0", "class-path: conf/ lib/spring-bo", " ot-3.5.6.jar"];
        for ending in ["\n", "\r\n", "\r"] {
            let entries = manifest_class_path(lines.join(ending).as_bytes());
            assert_eq!(entries, ["conf/", "lib/spring-boot-3.5.6.jar"], "{ending:?}");
        }
    }
}
