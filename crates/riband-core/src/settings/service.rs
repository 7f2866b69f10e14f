//! The settings of one service.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use super::{
    BreakerScope, BreakerStyle, BreakerWindow, CallSettings, Listen, RouteSettings, Secret,
};
use crate::Instance;

layer! {
    /// Everything that can be set for one service, or as the default for all.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use riband_core::settings::{RuleKind, ServiceSettings};
    /// let settings = ServiceSettings::new()
    ///     .read_timeout(Duration::from_secs(1))
    ///     .retries_next_instance(2)
    ///     .rule(RuleKind::RoundRobin);
    /// assert_eq!(settings.call.retries_next_instance, Some(2));
    /// ```
    pub struct ServiceSettings includes call: CallSettings; {
        /// Overrides for some methods and paths. The first that matches applies. A call that also
        /// matches a default route gets the settings of both, and the service's win.
        [into] routes: Vec<RouteSettings>,

        /// A static list of instances, which beats any registry.
        [into] instances: Vec<Instance>,
        /// Where instances come from without a static list. Defaults to the configured registry.
        source: Source,
        /// The name to look up, if it is not the service's: a Eureka VIP, a DNS name, or a
        /// registry's own spelling.
        [into] source_name: String,
        /// The port of instances whose source gives none, as DNS address records do.
        source_port: u16,
        /// Whether discovered instances are called over TLS even if their registry does not say so.
        /// In a file it also applies to listed instances that have no scheme.
        secure: bool,
        /// The caller's zone. Its instances are preferred until they are sick or too few.
        [into] zone: String,
        /// Only instances whose metadata has all these entries are called.
        [into] metadata: BTreeMap<String, String>,
        /// Instances whose `hint` metadata equals this are preferred, if there are any.
        [into] hint: String,
        /// The request header that overrides [`hint`](Self::hint) for one call. Defaults to
        /// `X-SC-LB-Hint`.
        [into] hint_header: String,
        /// The metadata entry, such as `version`, by which instances form groups with a share of
        /// the calls each. An empty value switches off an inherited split.
        [into] split_by: String,
        /// The percentage of calls that each group gets, whatever its size. The other instances
        /// share the rest.
        [into] split_percent: BTreeMap<String, f64>,
        /// The request header with which a call asks for a group, even for one at 0%.
        [into] split_header: String,
        /// Instances that get no new calls, each as `HOST:PORT`, `HOST` or its registry's id. A
        /// service's entries are added to the default ones.
        [into] exclude: Vec<String>,
        /// The most instances this client uses: a stable, random subset of a larger fleet.
        subset_size: u32,
        /// Whether instances are probed in the background. Defaults to `false`.
        health_check: bool,
        /// The path that must answer a probe with 200. Defaults to `/actuator/health`.
        [into] health_check_path: String,
        /// The port that is probed. Defaults to the instance's.
        health_check_port: u16,
        /// The time between probes. Defaults to 25 s.
        health_check_interval: Duration,
        /// The time before the first probe. Defaults to none.
        health_check_delay: Duration,

        /// How an instance is chosen. Defaults to [`RuleKind::Adaptive`].
        rule: RuleKind,
        /// What [`RuleKind::ConsistentHash`] hashes: in a file, `path`, `header:NAME` or
        /// `cookie:NAME`. Defaults to the path. Under any rule, calls with the same key stay in one
        /// group of a split.
        hash_on: HashKey,
        /// The cookie in which [`RuleKind::Sticky`] finds an instance's id. Defaults to
        /// `sc-lb-instance-id`.
        [into] sticky_cookie: String,
        /// Whether responses set the sticky cookie. Defaults to `false`.
        sticky_set_cookie: bool,
        /// Ribbon's `ActiveConnectionsLimit`: [`RuleKind::AvailabilityFiltering`] and
        /// [`RuleKind::ZoneAvoidance`] skip an instance with this many calls in flight.
        instance_max_active: u32,
        /// Whether an instance that keeps failing is taken out of service. Defaults to `true`.
        ejection: bool,
        /// How many failures in a row eject an instance. Defaults to 3.
        ejection_failures: u32,
        /// How long the first ejection lasts; it doubles with each further failure. Defaults to
        /// 1 s. With no ejection number set, the adaptive rule does not double it for quick failures.
        ejection_time: Duration,
        /// The longest an ejection lasts. Defaults to 30 s.
        ejection_max_time: Duration,
        /// A JSON pointer into small 2xx bodies. If it finds one of the
        /// [`failure_values`](Self::failure_values), the response counts against the instance, but
        /// is not retried.
        [into] failure_pointer: String,
        /// The values, as text, that mean failure.
        [into] failure_values: Vec<String>,

        /// Whether each `route` has a breaker besides the service's, or the whole `service` has
        /// only one. Defaults to `route`.
        breaker_scope: BreakerScope,

        /// The most calls in flight; the surplus is refused at once.
        max_concurrent_calls: u32,
        /// Whether calls queue in the client once the service is shown to be overloaded. Defaults
        /// to `true`. It has no effect beside [`max_concurrent_calls`](Self::max_concurrent_calls).
        overload_control: bool,
        /// Whether retries are limited by a budget. Defaults to `true`.
        retry_budget: bool,
        /// The retries that calls earn, as a percentage of them. Defaults to 10.
        retry_budget_percent: f64,
        /// The retries a second that are allowed however few calls there are. Defaults to 10.
        retry_budget_floor: u32,

        /// A port on which the sidecar serves this service alone: `PORT` (on loopback), `IP:PORT` or
        /// `unix:PATH`. It cannot be a default, and the library ignores it.
        listen: Listen,

        /// Headers added to requests that lack them. A service's are merged with the default ones.
        [into] headers: BTreeMap<String, Secret>,
        /// `false` keeps the default [`headers`](Self::headers) from this service, such as a third
        /// party's. Defaults to `true`.
        inherit_headers: bool,
        /// `false` keeps the library's default hooks, and the default client certificate, from
        /// this service. Defaults to `true`.
        inherit_hooks: bool,
        /// A prefix for every request's path, such as a servlet context path.
        [into] base_path: String,
        /// The name sent as `Host` and SNI and verified in the certificate. Defaults to each
        /// instance's host.
        [into] host: String,
        /// The HTTP version spoken to instances. Defaults to [`Protocol::Auto`].
        protocol: Protocol,
        /// A PEM file of the authorities to trust, in place of the system's.
        [into] tls_ca_file: PathBuf,
        /// A PEM file with the client certificate chain.
        [into] tls_cert_file: PathBuf,
        /// A PEM file with the client certificate's key.
        [into] tls_key_file: PathBuf,
        /// The most connections to one instance, upgraded ones included. Defaults to no limit.
        pool_max_connections: u32,
        /// How long an unused connection is kept, but never over three quarters of the instance's
        /// `Keep-Alive` timeout. Defaults to 30 s.
        pool_idle_timeout: Duration,
        /// The age past which a connection is not reused; zero means none. Defaults to 15 minutes.
        pool_max_age: Duration,
        /// The silence after which TCP probes a connection; zero means never. Defaults to 15 s.
        tcp_keepalive: Duration,
        /// Whether the library follows redirects. Defaults to `true` for ordinary URLs and `false`
        /// for services. The sidecar never does.
        follow_redirects: bool,
        /// Whether `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` are obeyed. Defaults to `true` for
        /// ordinary URLs and `false` for services.
        use_proxy: bool,
        /// Whether the library asks for and decodes the compressions it was built with. Defaults
        /// to `true`. The sidecar never does.
        decompress: bool,
        /// The most bytes of a decompressed response that `bytes`, `text` and `json` read; zero
        /// means no limit. Defaults to 256 MiB.
        max_decompressed_bytes: u32,
        /// The `User-Agent` of requests that have none. Ordinary URLs get the default one too.
        [into] user_agent: String,
        /// Whether a call's remaining time is sent in `riband-time-left`, and that header is
        /// obeyed. Defaults to `false`.
        propagate_deadline: bool,
    }
}

impl ServiceSettings {
    call_setters!();

    /// Adds one of the [`headers`](Self::headers), in place of any other of that name.
    #[must_use]
    pub fn header(mut self, name: impl AsRef<str>, value: impl Into<Secret>) -> Self {
        let (name, headers) = (name.as_ref(), self.headers.get_or_insert_default());
        headers.retain(|other, _| !other.eq_ignore_ascii_case(name));
        headers.insert(name.to_owned(), value.into());
        self
    }

    /// Adds one of the [`routes`](Self::routes), after those added so far. `route` is a
    /// [path pattern](super::PathPattern), with any methods before it. A mistake in it is reported
    /// when the client is built.
    ///
    /// ```
    /// # use riband_core::settings::{CallSettings, ServiceSettings};
    /// let settings = ServiceSettings::new()
    ///     .route("POST /search", CallSettings::new().idempotent(true))
    ///     .route("GET,HEAD /reports/**", CallSettings::new().max_attempts(1));
    /// ```
    #[must_use]
    pub fn route(mut self, route: &str, call: CallSettings) -> Self {
        self.routes.get_or_insert_default().push(RouteSettings::parse_deferred(route, call));
        self
    }
}

/// A way of choosing the instance for an attempt.
///
/// Every rule prefers instances the call has not tried and skips those that are out of service.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuleKind {
    /// Fewest calls in flight, until there is evidence that an instance is slow or failing.
    #[default]
    Adaptive,
    /// Each in turn.
    RoundRobin,
    /// Any, with a chance in proportion to its weight.
    Random,
    /// Fewest calls in flight: Ribbon's `BestAvailableRule`.
    LeastActive,
    /// At random, favouring those with a low mean response time.
    WeightedResponseTime,
    /// Each in turn, skipping those at their limit of active calls.
    AvailabilityFiltering,
    /// As availability filtering, also skipping the busiest zone.
    ZoneAvoidance,
    /// The same instance for the same key, unless it has far more than its share in flight.
    ConsistentHash,
    /// The instance that a cookie names, while it is in service.
    Sticky,
}

impl RuleKind {
    /// Every rule.
    pub const ALL: [Self; 9] = [
        Self::Adaptive,
        Self::RoundRobin,
        Self::Random,
        Self::LeastActive,
        Self::WeightedResponseTime,
        Self::AvailabilityFiltering,
        Self::ZoneAvoidance,
        Self::ConsistentHash,
        Self::Sticky,
    ];

    /// The rule's name in configuration and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Adaptive => "adaptive",
            Self::RoundRobin => "round-robin",
            Self::Random => "random",
            Self::LeastActive => "least-active",
            Self::WeightedResponseTime => "weighted-response-time",
            Self::AvailabilityFiltering => "availability-filtering",
            Self::ZoneAvoidance => "zone-avoidance",
            Self::ConsistentHash => "consistent-hash",
            Self::Sticky => "sticky",
        }
    }
}

/// The part of a request that consistent hashing keys on.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum HashKey {
    /// The path, without the query.
    #[default]
    Path,
    /// The header of this name.
    Header(String),
    /// The cookie of this name.
    Cookie(String),
}

/// The HTTP version spoken to instances.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// What ALPN agrees on over TLS, and HTTP/1.1 without it. gRPC calls always use HTTP/2.
    #[default]
    Auto,
    /// HTTP/1.1 only.
    Http1,
    /// HTTP/2 only, by prior knowledge without TLS.
    Http2,
}

/// Where a service's instances are looked up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// Nowhere: only a static list counts.
    None,
    /// Eureka, by VIP.
    Eureka,
    /// Nacos.
    Nacos,
    /// Consul.
    Consul,
    /// Kubernetes EndpointSlices.
    Kubernetes,
    /// DNS address or SRV records.
    Dns,
    /// A watched file.
    File,
}
