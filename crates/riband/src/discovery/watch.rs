//! Lets a program follow one service's list.

use std::fmt;
use std::sync::Arc;

use riband_core::{Instance, Member, Service};
use tokio::sync::watch;

use super::feed::{Feed, Reports};
use super::list_cache::{DiscoveryStatus, ListState};

/// What a [`Watch`] needs of the client.
pub(crate) trait WatchedService: Send + Sync {
    fn service(&self) -> &Service;
    /// `None` for a static list.
    fn feed(&self) -> Option<&Feed>;
    /// Moves on to the service that new settings have put in this one's place.
    fn on_reconfigured(&mut self);
}

/// One service's list, as [`Client::watch`](crate::Client::watch) follows it.
pub struct Watch {
    watched: Box<dyn WatchedService>,
    reconfigurations: watch::Receiver<()>,
    seen: ListSnapshot,
}

struct ListSnapshot {
    members: Vec<Arc<Member>>,
    status: Option<DiscoveryStatus>,
}

impl Watch {
    pub(crate) fn new(
        watched: impl WatchedService + 'static,
        reconfigurations: watch::Receiver<()>,
    ) -> Self {
        Self { seen: ListSnapshot::of(&watched), watched: Box::new(watched), reconfigurations }
    }

    /// The instances that calls go to, filtered and subsetted, as of the last change seen.
    pub fn instances(&self) -> Vec<Instance> {
        self.seen.members.iter().map(|member| member.instance().clone()).collect()
    }

    /// How discovery stood then, unless the list is static.
    pub fn status(&self) -> Option<&DiscoveryStatus> {
        self.seen.status.as_ref()
    }

    /// Waits until the instances, the list's state or the source's error change.
    pub async fn changed(&mut self) {
        loop {
            let mut reports = self.watched.feed().map(|feed| feed.reports());
            let now = ListSnapshot::of(&*self.watched);
            if now.differs_from(&self.seen) {
                self.seen = now;
                return;
            }
            tokio::select! {
                () = Reports::next_of(&mut reports) => {}
                _ = self.reconfigurations.changed() => self.watched.on_reconfigured(),
            }
        }
    }
}

impl ListSnapshot {
    fn of(watched: &dyn WatchedService) -> Self {
        let status = watched.feed().map(|feed| feed.status());
        Self { members: watched.service().members(), status }
    }

    fn differs_from(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.members.iter(), other.members.iter());
        self.condition() != other.condition() || ours.map(Arc::as_ptr).ne(theirs.map(Arc::as_ptr))
    }

    fn condition(&self) -> Option<(ListState, Option<&str>)> {
        self.status.as_ref().map(|status| (status.state, status.last_error.as_deref()))
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").field("service", self.watched.service().name()).finish()
    }
}
