//! Reads scripts, argument files, build files and manifests as text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

/// Only so much of a file is read.
const MAX_BYTES: u64 = 1 << 20;

/// A file's text, which is empty if it cannot be read.
pub(super) fn read(path: &Path) -> String {
    read_first(path, MAX_BYTES)
}

/// The text in a file's first bytes.
pub(super) fn read_first(path: &Path, bytes: u64) -> String {
    let mut start = Vec::new();
    _ = File::open(path).and_then(|file| file.take(bytes).read_to_end(&mut start));
    decode(&start)
}

/// Text without a byte-order mark, whose lines end in `\n`.
pub(super) fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n")
}
