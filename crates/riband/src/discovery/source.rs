//! The trait of a source of instances, and the reports that a source makes.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use riband_core::Instance;

use super::entry::Entry;
use crate::BoxError;

/// A source of instances. Give one to [`ClientBuilder::discovery`](crate::ClientBuilder::discovery).
///
/// Its futures run on the client's discovery thread, so they must not block.
///
/// ```
/// # use std::time::Duration;
/// use riband::BoxError;
/// use riband::discovery::{Discovery, Updates};
///
/// struct Inventory;
///
/// impl Discovery for Inventory {
///     async fn watch(&self, name: &str, updates: &Updates) -> Result<(), BoxError> {
///         loop {
///             match name {
///                 "orders" => updates.list(vec!["10.0.0.7:8080".parse()?]),
///                 _ => updates.absent(),
///             }
///             tokio::time::sleep(Duration::from_secs(10)).await;
///         }
///     }
/// }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), riband::Error> {
/// let client = riband::Client::builder().discovery(Inventory).build()?;
/// assert_eq!(client.watch("orders").await?.instances()[0].port, 8080);
/// # Ok(()) }
/// ```
pub trait Discovery: Send + Sync + 'static {
    /// Follows the service `name`, telling `updates` its list at once and whenever it changes. The
    /// future is dropped when the list is no longer needed.
    ///
    /// # Errors
    /// If the source fails. The last list then stays in use. However this returns, it is called
    /// again after a pause, which grows while failures go on.
    fn watch(
        &self,
        name: &str,
        updates: &Updates,
    ) -> impl Future<Output = Result<(), BoxError>> + Send;

    /// Every service's name, as the source spells it, or `None` if it cannot list them.
    ///
    /// With a list, an unknown name is refused without being watched, and the nearest is suggested.
    ///
    /// # Errors
    /// If the source fails.
    fn names(&self) -> impl Future<Output = Result<Option<Vec<String>>, BoxError>> + Send {
        async { Ok(None) }
    }
}

/// [`Discovery`] as a trait object, in which a panic is one more failure.
pub(crate) trait Backend: Send + Sync {
    fn follow<'a>(&'a self, name: &'a str, updates: &'a Updates) -> SourceFuture<'a, ()>;
    fn catalog(&self) -> SourceFuture<'_, Option<Vec<String>>>;
}

type SourceFuture<'a, T> = BoxFuture<'a, Result<T, BoxError>>;

impl<D: Discovery> Backend for D {
    fn follow<'a>(&'a self, name: &'a str, updates: &'a Updates) -> SourceFuture<'a, ()> {
        catch_panics(async { self.watch(name, updates).await })
    }

    fn catalog(&self) -> SourceFuture<'_, Option<Vec<String>>> {
        catch_panics(async { self.names().await })
    }
}

fn catch_panics<'a, T>(
    work: impl Future<Output = Result<T, BoxError>> + Send + 'a,
) -> SourceFuture<'a, T> {
    let caught = AssertUnwindSafe(work).catch_unwind();
    Box::pin(caught.map(|result| result.unwrap_or_else(|_| Err("the source panicked".into()))))
}

/// Takes what a [`Discovery`] learns about one service.
pub struct Updates(Box<dyn Fn(Report<'_>) + Send + Sync>);

/// Tells whether the registry is sure that an instance it no longer lists has left.
pub(crate) type HasLeft<'a> = &'a dyn Fn(&Instance) -> bool;

pub(crate) enum Report<'a> {
    /// `age` is how long ago the registry said so.
    List {
        instances: Vec<Instance>,
        skipped: Skipped,
        age: Duration,
    },
    Absent(HasLeft<'a>),
    /// The last list or absence still holds.
    Unchanged,
    Failed(String),
}

/// The entries of a reply that could not be read.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Skipped {
    pub(crate) count: usize,
    pub(crate) first_cause: String,
}

impl Updates {
    pub(crate) fn new(take: impl Fn(Report<'_>) + Send + Sync + 'static) -> Self {
        Self(Box::new(take))
    }

    /// These are the instances to call, from now on. An empty list means that all are down.
    pub fn list(&self, instances: Vec<Instance>) {
        self.0(Report::List { instances, skipped: Skipped::default(), age: Duration::ZERO });
    }

    /// The source knows no such service. A list that is in use is held for a grace period, in case
    /// the source has only restarted and lost its data.
    pub fn absent(&self) {
        self.0(Report::Absent(&|_| false));
    }

    pub(crate) fn unchanged(&self) {
        self.0(Report::Unchanged);
    }

    pub(crate) fn failed(&self, cause: impl fmt::Display) {
        self.0(Report::Failed(format!("{cause:#}")));
    }

    /// Reports the entries of a reply: as a list, as an absence, or as a failure if none can be read.
    pub(crate) fn entries(&self, entries: impl IntoIterator<Item = Entry>) {
        self.entries_with(entries, Duration::ZERO, &|_| false);
    }

    /// As [`entries`](Self::entries), for a reply that is `age` old. If it has no entries, the last list is held except
    /// for the instances that `has_left` picks.
    pub(crate) fn entries_with(
        &self,
        entries: impl IntoIterator<Item = Entry>,
        age: Duration,
        has_left: HasLeft<'_>,
    ) {
        let (mut instances, mut skipped, mut any_down) = (Vec::new(), Skipped::default(), false);
        for entry in entries {
            match entry {
                Entry::Up(instance) => instances.push(instance),
                Entry::Down => any_down = true,
                Entry::Malformed(first_cause) if skipped.count == 0 => {
                    skipped = Skipped { count: 1, first_cause };
                }
                Entry::Malformed(_) => skipped.count += 1,
            }
        }
        if any_down || !instances.is_empty() {
            self.0(Report::List { instances, skipped, age });
        } else if skipped.count > 0 {
            self.failed(format_args!("no instance can be read: {}", skipped.first_cause));
        } else {
            self.0(Report::Absent(has_left));
        }
    }
}

impl fmt::Debug for Updates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Updates").finish_non_exhaustive()
    }
}
