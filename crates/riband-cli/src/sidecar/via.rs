//! The `Via` header, by which a sidecar notices a loop.

use http::header::VIA;
use http::{HeaderMap, HeaderName, HeaderValue, Version};

/// This sidecar's entry in `Via`. The name is its own, so that a chain of sidecars is no loop.
pub(super) struct Via {
    name: &'static str,
    /// For HTTP/1.0, 1.1 and 2.
    entries: [HeaderValue; 3],
}

impl Via {
    /// The strings are leaked, since cloning a static `HeaderValue` needs no atomic reference
    /// count.
    pub(super) fn new() -> Self {
        let name = format!("riband-{:08x}", rand::random::<u32>()).leak();
        let entry = |version| HeaderValue::from_static(format!("{version} {name}").leak());
        Self { entries: ["1.0", "1.1", "2"].map(entry), name }
    }

    pub(super) fn for_version(&self, version: Version) -> HeaderValue {
        let [http10, http11, http2] = &self.entries;
        match version {
            Version::HTTP_10 => http10.clone(),
            Version::HTTP_2 => http2.clone(),
            _ => http11.clone(),
        }
    }

    pub(super) fn is_in(&self, headers: &HeaderMap) -> bool {
        words(headers, VIA).any(|word| word == self.name.as_bytes())
    }
}

/// The parts of a header between commas and blanks.
pub(super) fn words(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|byte| b", \t".contains(byte)))
}
