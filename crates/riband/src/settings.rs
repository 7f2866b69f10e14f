//! What can be set, in files or in code.
//!
//! Settings come in layers: the defaults, a service, a route, a request. Every field of a layer is
//! optional, because what you leave out matters: a stated value is obeyed, and riband adapts where
//! none is stated. [`Settings::effective`] stacks the layers for one service.

#[doc(inline)]
pub use riband_core::policy::InvalidSetting;
#[doc(inline)]
pub use riband_core::settings::{
    BreakerScope, BreakerStyle, BreakerWindow, CallSettings, ConsulSettings, DiscoverySettings,
    DnsSettings, EurekaSettings, HashKey, InvalidListen, InvalidPattern, InvalidUrl,
    KubernetesSettings, Listen, NacosSettings, PathPattern, Protocol, RegistrationSettings,
    RemoteConfigSettings, RouteSettings, RuleKind, Secret, ServerUrl, ServiceSettings, Settings,
    Source,
};
