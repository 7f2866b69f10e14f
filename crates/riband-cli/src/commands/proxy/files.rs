//! Notices changes to the configuration's files, and files that are only half written.
//!
//! It polls by path, which works alike for files that are rewritten, replaced, swapped behind a
//! link or mounted from elsewhere.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use tokio::time::sleep;

/// How often the files are polled. A change counts only once they have not changed again for this
/// long.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How much longer to wait for a file that has lost its final line break, since its writer may only
/// have paused.
const PARTIAL_WRITE_WAIT: Duration = Duration::from_secs(1);

/// Each file's path, and its content when the settings in use were loaded.
pub(super) struct WatchedFiles(Vec<(PathBuf, Vec<u8>)>);

/// Each file's resolved path, time of modification and size. `None` for a file that is missing.
#[derive(PartialEq)]
pub(super) struct FileStamps(Vec<Option<(PathBuf, SystemTime, u64)>>);

impl WatchedFiles {
    pub(super) fn read(paths: Vec<PathBuf>) -> Self {
        Self(paths.into_iter().filter_map(|path| content(&path).map(|text| (path, text))).collect())
    }

    /// Also watches `path`, without remembering its content. Returns whether it was not watched
    /// before.
    pub(super) fn add(&mut self, path: PathBuf) -> bool {
        let is_new = path.is_file() && self.0.iter().all(|(known, _)| *known != path);
        if is_new {
            self.0.push((path, Vec::new()));
        }
        is_new
    }

    pub(super) fn stamps(&self) -> FileStamps {
        let stamp = |path: &Path| {
            let metadata = fs::metadata(path).ok()?;
            Some((fs::canonicalize(path).ok()?, metadata.modified().ok()?, metadata.len()))
        };
        FileStamps(self.0.iter().map(|(path, _)| stamp(path)).collect())
    }

    /// Ready once the files differ from `known` and have stopped changing.
    pub(super) async fn changed(&self, known: &FileStamps) {
        loop {
            let before = self.stamps();
            sleep(POLL_INTERVAL).await;
            if before == *known {
                continue;
            }
            if self.versions().any(|(_, old, new)| lost_line_break(old, &new)) {
                sleep(PARTIAL_WRITE_WAIT).await;
            }
            if self.stamps() == before {
                return;
            }
        }
    }

    /// Says why a file seems half written, if one does. A truncated file can be valid, and yet drop
    /// services or turn port 8081 into 80.
    pub(super) fn half_written(&self) -> Option<String> {
        self.versions().find_map(|(path, old, new)| {
            let path = path.display();
            let is_cut = lost_line_break(old, &new) && old.trim_ascii_end().starts_with(&new);
            if new.is_empty() && !old.is_empty() {
                Some(format!("{path} is empty; if that is meant, put a comment in it"))
            } else if is_cut && new != old.trim_ascii_end() {
                Some(format!("{path} ends in the middle of a line; if that is meant, end the line"))
            } else {
                None
            }
        })
    }

    /// Each file that is still there, with its old content and its new.
    fn versions(&self) -> impl Iterator<Item = (&Path, &[u8], Vec<u8>)> {
        self.0.iter().filter_map(|(path, old)| Some((&**path, &old[..], content(path)?)))
    }
}

/// `None` for a pipe, which cannot be read twice, and for a file so large that the loader will
/// refuse it.
fn content(path: &Path) -> Option<Vec<u8>> {
    let metadata = fs::metadata(path).ok()?;
    let is_readable = metadata.is_file() && metadata.len() <= riband_config::MAX_FILE_BYTES as u64;
    is_readable.then(|| fs::read(path).ok())?
}

fn lost_line_break(old: &[u8], new: &[u8]) -> bool {
    old.ends_with(b"\n") && !new.ends_with(b"\n")
}
