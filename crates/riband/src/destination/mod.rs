//! Everything that calls to one service, or to one ordinary origin, share.

mod origin;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use riband_core::policy::Policy;
use riband_core::{Instance, Instant, Service, ServiceName};

pub(crate) use origin::Origin;

use crate::discovery::{BackgroundThread, Feed, Prober, Subscription};
use crate::telemetry::{Reporter, Subject, Telemetry};
use crate::transport::Transport;
use crate::{Error, ErrorKind, Hooks, clock};

/// A service or an ordinary URL's origin, with its transport, its hooks and its source of instances.
pub(crate) struct Destination {
    pub(crate) service: Arc<Service>,
    pub(crate) transport: Arc<Transport>,
    pub(crate) hooks: Hooks,
    pub(crate) reporter: Arc<Reporter>,
    source: ActiveSource,
    prober: Option<Prober>,
    assumed_port: Option<u16>,
}

/// Where a destination's instances are to come from.
pub(crate) enum InstanceSource {
    /// A list in the settings, which may be empty.
    Fixed(Vec<Instance>),
    /// A registry.
    Follow(Subscription),
    /// The addresses of an ordinary URL's host.
    Origin(Arc<Origin>),
    /// There is no source, because the registry cannot say whether it has the name. The text says why.
    Unconfirmed(String),
}

/// An [`InstanceSource`] that is in use.
enum ActiveSource {
    Fixed,
    Feed(Arc<Feed>),
    Origin(Arc<Origin>),
    Unconfirmed(String),
}

/// A destination whose settings have all been found usable. Nothing has changed yet, so that a
/// reload can check every service before it touches any.
pub(crate) struct CheckedDestination {
    name: ServiceName,
    policy: Policy,
    transport: Arc<Transport>,
    prober: Option<Prober>,
    hooks: Hooks,
    old: Option<Arc<Destination>>,
}

impl CheckedDestination {
    /// `old` is the destination that this one replaces, whose health and connections carry over.
    pub(crate) fn new(
        name: ServiceName,
        policy: Policy,
        hooks: Hooks,
        old: Option<Arc<Destination>>,
        background: &Arc<BackgroundThread>,
    ) -> Result<Self, Error> {
        if let Some(problem) = &hooks.route_error {
            return Err(Error::config(problem.clone()));
        }
        let old_transport = old.as_ref().map(|old| &*old.transport);
        let tls = [&hooks.tls, &hooks.default_tls];
        let transport = Arc::new(Transport::new(&policy.transport, tls, old_transport)?);
        let prober = Prober::new(&policy, &transport, background);
        Ok(Self { name, policy, transport, prober, hooks, old })
    }

    /// Puts it into use, and retires what it does not take over from the old destination.
    pub(crate) fn commit(self, source: InstanceSource, telemetry: &Telemetry) -> Arc<Destination> {
        let now = clock::now();
        let reporter = match &self.old {
            Some(old) => old.reporter.clone(),
            None => telemetry.reporter(match source {
                InstanceSource::Fixed(_) | InstanceSource::Follow(_) => {
                    Subject::Service(&self.name)
                }
                InstanceSource::Origin(_) => Subject::OrdinaryUrl,
                InstanceSource::Unconfirmed(_) => Subject::UnconfirmedName,
            }),
        };
        let service = match &self.old {
            Some(old) => old.service.reconfigured(self.policy, now),
            None => Service::new(self.name, self.policy, rand::random(), Some(reporter.clone())),
        };
        let (strategies, rule) = (self.hooks.strategies.clone(), self.hooks.rule.clone());
        let service = Arc::new(service.with_strategies(strategies).with_rule(rule));
        let old = self.old.as_deref();
        let assumed_port = match &source {
            InstanceSource::Follow(subscription) => subscription.assumed_port(),
            _ => None,
        };
        let destination = Destination {
            assumed_port,
            source: ActiveSource::new(source, &service, old.and_then(Destination::feed)),
            service,
            transport: self.transport,
            hooks: self.hooks,
            reporter,
            prober: self.prober,
        };
        if let Some(old_prober) = old.and_then(|old| old.prober.as_ref())
            && old_prober.stop()
        {
            match destination.prober {
                Some(_) => destination.start(),
                None => old_prober.clear_results(destination.service.clone()),
            }
        }
        Arc::new(destination)
    }
}

impl ActiveSource {
    fn new(source: InstanceSource, service: &Arc<Service>, old: Option<&Arc<Feed>>) -> Self {
        if let Some(old) = old {
            match &source {
                InstanceSource::Follow(same) if old.follows(same) => {
                    return Self::Feed(old.clone());
                }
                _ => old.retire(),
            }
        }
        match source {
            InstanceSource::Fixed(instances) => {
                service.set_instances(instances, clock::now());
                Self::Fixed
            }
            InstanceSource::Follow(subscription) => {
                let old = old.map(Arc::as_ref);
                Self::Feed(Arc::new(Feed::new(subscription, service.clone(), old)))
            }
            InstanceSource::Origin(origin) => Self::Origin(origin),
            InstanceSource::Unconfirmed(cause) => Self::Unconfirmed(cause),
        }
    }
}

impl Destination {
    /// What a call must wait for before there is a list to pick from, if anything. It ends by
    /// `deadline`.
    #[inline]
    pub(crate) fn await_instances(
        &self,
        now: Instant,
        deadline: Option<Instant>,
    ) -> Option<BoxFuture<'_, ()>> {
        self.start_probes();
        let listing = match &self.source {
            ActiveSource::Fixed | ActiveSource::Unconfirmed(_) => return None,
            ActiveSource::Feed(feed) if feed.is_loaded() => return None,
            ActiveSource::Feed(feed) => Box::pin(feed.first_list()),
            ActiveSource::Origin(origin) => {
                origin.keep_fresh(&self.service, &self.transport, now)?
            }
        };
        let Some(deadline) = deadline else { return Some(listing) };
        Some(Box::pin(async move {
            // The call itself reports the timeout.
            tokio::time::timeout_at(clock::to_tokio(deadline), listing).await.ok();
        }))
    }

    /// The port at which its instances are called, if that is only a guess.
    #[inline]
    pub(crate) fn assumed_port(&self) -> Option<u16> {
        self.assumed_port
    }

    /// Whether it is a service, and not an ordinary URL's origin.
    pub(crate) fn is_service(&self) -> bool {
        self.origin().is_none()
    }

    pub(crate) fn origin(&self) -> Option<&Arc<Origin>> {
        match &self.source {
            ActiveSource::Origin(origin) => Some(origin),
            ActiveSource::Fixed | ActiveSource::Feed(_) | ActiveSource::Unconfirmed(_) => None,
        }
    }

    pub(crate) fn feed(&self) -> Option<&Arc<Feed>> {
        match &self.source {
            ActiveSource::Feed(feed) => Some(feed),
            ActiveSource::Fixed | ActiveSource::Origin(_) | ActiveSource::Unconfirmed(_) => None,
        }
    }

    /// Starts its background work, as a first call does.
    pub(crate) fn start(&self) {
        self.feed().inspect(|feed| feed.start());
        self.start_probes();
    }

    /// Adds why discovery has no list to the error of a call that had no instance to try.
    #[cold]
    pub(crate) fn explain(&self, error: Error) -> Error {
        let had_none = match error.kind() {
            ErrorKind::NoInstance => true,
            ErrorKind::Timeout => error.attempts().is_empty(),
            _ => false,
        };
        let cause = match &self.source {
            ActiveSource::Feed(feed) if had_none => feed.failure_cause(),
            ActiveSource::Unconfirmed(cause) if had_none => Some(cause.clone()),
            _ => None,
        };
        match cause {
            Some(cause) => error.with_explanation(&cause),
            None => error,
        }
    }

    #[inline]
    fn start_probes(&self) {
        if let Some(prober) = &self.prober {
            prober.start(&self.service, self.feed().map(Arc::as_ref));
        }
    }
}
