//! Records when an address joins a service. Another service whose list is only held for its grace
//! period must then stop calling that address.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use riband_core::{Instance, Instant};
use tokio::sync::watch;

/// A host and a port.
pub(crate) type Address = (String, u16);

pub(crate) fn address_of(instance: &Instance) -> Address {
    (instance.host.clone(), instance.port)
}

/// The addresses that have lately joined any followed service of one registry.
pub(super) struct AddressLog {
    /// With the registry's name for the service, and when it joined.
    joined: watch::Sender<HashMap<Address, (String, Instant)>>,
    /// An older entry cannot matter to any held list.
    grace: Duration,
}

impl AddressLog {
    pub(super) fn new(grace: Duration) -> Self {
        Self { joined: watch::Sender::default(), grace }
    }

    /// Notes those of `new` that are not in `old`.
    pub(super) fn record<'a>(
        &self,
        service: &str,
        old: impl Iterator<Item = &'a Instance>,
        new: &[Instance],
        now: Instant,
    ) {
        if self.grace.is_zero() {
            return;
        }
        let old: HashSet<_> = old.map(|it| (it.host.as_str(), it.port)).collect();
        let mut added = new.iter().filter(|it| !old.contains(&(&it.host, it.port))).peekable();
        if added.peek().is_some() {
            self.joined.send_modify(|joined| {
                joined.retain(|_, (_, at)| now - *at <= self.grace);
                joined.extend(added.map(|it| (address_of(it), (service.to_owned(), now))));
            });
        }
    }

    /// Whether the address has joined another service since `service` was last listed, `age` ago.
    /// One that both had before is shared, and has not moved.
    pub(super) fn has_moved(
        &self,
        instance: &Instance,
        service: &str,
        age: Duration,
        now: Instant,
    ) -> bool {
        let joined = self.joined.borrow();
        let entry = joined.get(&address_of(instance));
        entry.is_some_and(|(other, at)| !other.eq_ignore_ascii_case(service) && now - *at < age)
    }

    pub(super) fn changes(&self) -> watch::Receiver<impl Sized + use<>> {
        self.joined.subscribe()
    }
}
