//! Leaves a service to the application's own balancer where riband could break its calls.

use std::collections::BTreeMap;

use riband::ServiceName;

use super::application::Application;
use crate::commands::run::ports::Addresses;
use crate::commands::run::services::{Service, Services};

/// Libraries that use the registry to visit every instance, not to call one.
const MONITORS: [&str; 3] = [
    "spring-boot-admin-server",
    "spring-cloud-netflix-turbine",
    "spring-cloud-netflix-eureka-server",
];
/// Ribbon's keys for replacing a part of the balancer.
const RIBBON_PARTS: [&str; 4] = [
    "NFLoadBalancerRuleClassName",
    "NFLoadBalancerClassName",
    "NIWSServerListClassName",
    "NIWSServerListFilterClassName",
];

/// Keeps the services that Spring is to call through riband, and says why others are not.
pub(super) fn keep_eligible(
    addresses: &mut Addresses,
    services: &Services,
    application: &Application,
) {
    let for_all = reason_for_all(application);
    let https_hosts = https_hosts(application);
    let mut by_reason = BTreeMap::<String, Vec<ServiceName>>::new();
    addresses.retain(|name, _| {
        let service = &services[name];
        if service.is_named_in_only {
            return true;
        }
        if !is_callable(name, service, application) {
            return false;
        }
        let is_https = https_hosts.iter().any(|host| host == name.as_str());
        let reason = is_https.then(|| "the application writes https:// before the name".to_owned());
        let reason = for_all.clone().or(reason).or_else(|| reason_for(name, service, application));
        let Some(reason) = reason else { return true };
        by_reason.entry(reason).or_default().push(name.clone());
        false
    });
    for (reason, names) in by_reason.into_iter().filter(|_| application.is_java()) {
        let (names, reason) = (first_names(names.iter()), reason.replace(char::is_control, " "));
        tracing::info!("leaving {names} to Spring unless named in --only: {reason}");
    }
}

/// The first few names, for a line of the log.
pub(crate) fn first_names<'a>(names: impl ExactSizeIterator<Item = &'a ServiceName>) -> String {
    const SHOWN: usize = 10;
    let more = names.len().saturating_sub(SHOWN);
    let shown = names.take(SHOWN).map(ServiceName::as_str).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// Whether the name is a service that riband can find instances of. A name under Feign's keys
/// alone may as well be a `contextId`, or a client with a `url`.
fn is_callable(name: &ServiceName, service: &Service, application: &Application) -> bool {
    let prefixes = [
        format!("riband.services.{name}"),
        format!("{name}.ribbon"),
        format!("spring.cloud.loadbalancer.clients.{name}"),
    ];
    let is_named = || prefixes.iter().any(|prefix| application.properties.has_prefix(prefix));
    service.has_static_list || service.source.is_some() && (service.is_registered || is_named())
}

fn reason_for_all(application: &Application) -> Option<String> {
    if let Some(what) = &application.command.line.uncertainty {
        return Some(format!(
            "the command works out {what} only as it runs, so riband may have read the wrong \
             configuration; see what it read with `riband check --spring -- COMMAND`"
        ));
    }
    if let Some(class) = &application.command.classes.balancer {
        return Some(format!("{class} is a load balancer that may need the real instances"));
    }
    if let Some(library) = MONITORS.iter().find(|it| application.libraries().has(it)) {
        return Some(format!("{library} needs the real instances"));
    }
    let mut expressions = ["include-expression", "url-expression"].into_iter();
    let key = expressions.find(|key| application.gateway_locator(key).is_some())?;
    Some(format!("the {key} of the discovery locator needs the real instances"))
}

fn reason_for(name: &ServiceName, service: &Service, application: &Application) -> Option<String> {
    let properties = &application.properties;
    let is_value_of =
        |key| properties.get(key).is_some_and(|it| it.eq_ignore_ascii_case(name.as_str()));
    if service.is_registered && is_value_of("spring.application.name") {
        return Some("it is the application itself, which may look for its peers".into());
    }
    if is_value_of("spring.cloud.config.discovery.service-id") || name.as_str() == "configserver" {
        return Some("it is the Config Server".into());
    }
    let has_certificates = application.has_tls_settings
        || properties.has_prefix(&format!("riband.services.{name}.tls"));
    if service.uses_tls && !has_certificates {
        return Some("it uses TLS, and riband does not read the Java key stores".into());
    }
    let mut classes =
        RIBBON_PARTS.iter().filter_map(|key| properties.get(&format!("{name}.ribbon.{key}")));
    let own = classes
        .find(|class| !class.starts_with("com.netflix.") && !class.contains("NacosServerList"))?;
    application.may_use_ribbon().then(|| format!("{own} is a load balancer of its own"))
}

/// Spring keeps a URL's scheme when it fills in an instance, and would speak TLS to riband.
fn https_hosts(application: &Application) -> Vec<String> {
    let urls = application.properties.values().flat_map(|value| value.split("https://").skip(1));
    let host = |rest: &str| rest.split(['/', '?', ',', ' ']).next().unwrap_or(rest).to_lowercase();
    urls.map(host).chain(application.command.classes.https_hosts.iter().cloned()).collect()
}
