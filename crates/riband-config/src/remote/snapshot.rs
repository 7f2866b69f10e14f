//! What the configuration servers were asked at one load, and what they answered.

use std::fmt;
use std::sync::Arc;

use super::fetcher::{Fetcher, RemoteFile};
use super::import::Import;
use super::{config_server, nacos, nacos_client};

/// The remote part of a [`Loaded`](crate::Loaded) configuration. It can ask the servers again
/// without reading any file.
#[derive(Clone, Default)]
pub struct RemoteConfig {
    pub(super) fetcher: Option<Arc<dyn Fetcher>>,
    pub(super) sources: Vec<RemoteSource>,
    pub(super) nacos_tokens: Arc<nacos_client::Tokens>,
}

#[derive(Clone)]
pub(super) struct RemoteSource {
    /// The import's location, by which the next load recognises it.
    pub(super) location: String,
    /// What messages call it.
    pub(super) name: String,
    pub(super) query: Query,
    /// The last good answer, which may be from an earlier load.
    pub(super) answer: Option<Vec<RemoteFile>>,
}

/// All that it takes to read one import.
#[derive(Clone)]
pub(super) enum Query {
    ConfigServer(Box<config_server::Query>),
    Nacos(nacos::Query),
}

impl Query {
    pub(super) fn fetch(
        &self,
        fetcher: &dyn Fetcher,
        nacos: &mut nacos_client::Client<'_>,
    ) -> Result<Vec<RemoteFile>, String> {
        match self {
            Self::ConfigServer(query) => query.fetch(fetcher),
            Self::Nacos(query) => query.fetch(nacos),
        }
    }

    /// Whether an answer to `other` would do for this. Addresses and credentials may differ.
    pub(super) fn asks_the_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::ConfigServer(ours), Self::ConfigServer(theirs)) => ours.paths == theirs.paths,
            (Self::Nacos(ours), Self::Nacos(theirs)) => ours.asks_the_same_as(theirs),
            _ => false,
        }
    }

    fn is_followed(&self) -> bool {
        match self {
            Self::ConfigServer(_) => true,
            Self::Nacos(query) => query.is_followed(),
        }
    }
}

impl RemoteConfig {
    /// Whether there is any server to ask for changes.
    pub fn is_followed(&self) -> bool {
        self.sources.iter().any(|source| source.query.is_followed())
    }

    /// Asks the servers whether they now hold something else. It blocks while it does.
    ///
    /// # Errors
    /// With the causes, for the user, if a server gave no answer and no other has changed.
    pub fn has_changed(&self) -> Result<bool, String> {
        let Some(fetcher) = self.fetcher.as_deref() else { return Ok(false) };
        let mut nacos = nacos_client::Client::new(fetcher, &self.nacos_tokens);
        let mut causes = Vec::new();
        for source in self.sources.iter().filter(|source| source.query.is_followed()) {
            match (source.query.fetch(fetcher, &mut nacos), &source.answer) {
                (Ok(new), Some(old)) if followed(&new).eq(followed(old)) => {}
                (Ok(_), _) => return Ok(true),
                (Err(cause), _) => causes.push(format!("{} was not read: {cause}", source.name)),
            }
        }
        if causes.is_empty() { Ok(false) } else { Err(causes.join("; ")) }
    }

    /// The source that answered for `import` at the previous load. If the import's address,
    /// password or options have been edited since, this is a source that had the same query and is
    /// no longer among `all` the imports.
    pub(super) fn predecessor(
        &self,
        import: &Import,
        query: &Query,
        all: &[Import],
    ) -> Option<&RemoteSource> {
        let answered = || self.sources.iter().filter(|source| source.answer.is_some());
        let is_gone = |source: &RemoteSource| all.iter().all(|it| it.location != source.location);
        answered().find(|source| source.location == import.location).or_else(|| {
            answered().find(|source| is_gone(source) && source.query.asks_the_same_as(query))
        })
    }
}

fn followed(files: &[RemoteFile]) -> impl Iterator<Item = &RemoteFile> {
    files.iter().filter(|file| file.is_followed)
}

/// Leaves out the answers and the credentials.
impl fmt::Debug for RemoteConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.sources.iter().map(|source| &source.name)).finish()
    }
}
