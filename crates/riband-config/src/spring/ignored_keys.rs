//! The keys that must have no effect in riband while the Java application is there: those that Java
//! ignores, and those that it goes on applying itself.

use std::collections::HashSet;
use std::rc::Rc;

use super::{Gateway, Libraries, SpringApplication, SpringProperties};
use crate::diagnostic::{Diagnostic, quoted};
use crate::entry::{Entry, Style};
use crate::key;
use crate::keys::{Effect, FAMILIES, Found, Lookup, lookup, lookup_variable};
use crate::placeholder::Properties;

/// Whatever is under these prefixes is Java's work, and no warning about it would help.
const JAVA_PREFIXES: [&str; 10] = [
    "hystrix",
    "resilience4j",
    "zuul",
    "spring.cloud.gateway",
    "spring.cloud.sentinel",
    "feign.sentinel",
    "spring.config.name",
    "spring.config.location",
    "spring.config.additionallocation",
    "spring.cloud.bootstrap.name",
];
const RIBBON_RETRY_KEYS: [&str; 3] =
    ["MaxAutoRetries", "MaxAutoRetriesNextServer", "OkToRetryOnAllOperations"];
/// The keys that let a POST be sent again.
const REPEATING_WRITES: [&str; 2] = ["OkToRetryOnAllOperations", "retry.retry-on-all-operations"];
/// Feign's and Ribbon's timeouts.
const READ_TIMEOUTS: [&str; 2] = ["read-timeout", "ReadTimeout"];
const CONNECT_TIMEOUTS: [&str; 2] = ["connect-timeout", "ConnectTimeout"];

enum Reason {
    /// Java goes on applying it.
    AppliedByJava,
    /// Java does not read it, for this cause.
    IgnoredByJava(String),
    /// It lets a POST be repeated, which Java may not do for every client, for this cause.
    MayRepeatWrites(&'static str),
}

struct Application<'a> {
    libraries: &'a Libraries,
    properties: &'a SpringProperties,
    gateway: Option<Gateway>,
    /// The services for which riband gives a `@LoadBalanced` client a read timeout that it does not
    /// have in Java. `None` stands for all.
    new_timeouts: Vec<Option<String>>,
}

/// Finds those entries, and warns once of each cause for which Java ignores one.
pub(crate) fn ignored_entries(
    all: &Properties,
    spring: &SpringApplication,
    properties: &SpringProperties,
    diagnostics: &mut Vec<Diagnostic>,
) -> HashSet<*const Entry> {
    let (libraries, gateway) = (&spring.libraries, spring.libraries.gateway(properties));
    let mut application = Application { libraries, properties, gateway, new_timeouts: Vec::new() };
    let entries = || {
        all.documents.iter().flat_map(|document| {
            let entries = document.entries.iter();
            entries.map(|entry| (entry, document.is_environment && !entry.key.contains('.')))
        })
    };
    if spring.has_load_balanced_client {
        let timeouts =
            entries().filter_map(|(it, is_variable)| application.read_timeout(it, is_variable));
        application.new_timeouts = timeouts.map(|found| found.name).collect();
    }
    let (mut ignored, mut causes) = (HashSet::new(), HashSet::new());
    for (entry, is_variable) in entries() {
        let Some(reason) = application.judge(entry, is_variable) else { continue };
        ignored.insert(Rc::as_ptr(entry));
        let (effect, cause, help) = match reason {
            Reason::AppliedByJava => continue,
            Reason::IgnoredByJava(cause) => {
                ("has no effect in Java, and so none here", cause, "riband's own keys always apply")
            }
            Reason::MayRepeatWrites(cause) => (
                "has no effect here, since Java might not repeat every client's writes",
                cause.to_owned(),
                "if a POST may run twice, set `riband.services.NAME.retry.all-methods=true`",
            ),
        };
        if causes.insert(cause.clone()) {
            let message = format!("{} {effect}", quoted(entry));
            let warning = Diagnostic::warning("ignored-in-java", message).at_key(entry);
            diagnostics.push(warning.note(cause).help(help));
        }
    }
    ignored
}

fn ignored(cause: impl Into<String>) -> Option<Reason> {
    Some(Reason::IgnoredByJava(cause.into()))
}

fn find_key(entry: &Entry, is_variable: bool) -> Option<Found> {
    if is_variable {
        return lookup_variable(&entry.key).into_iter().next();
    }
    match lookup(&key::segments(&entry.key)) {
        Lookup::Found(found) => Some(found),
        _ => None,
    }
}

impl Application<'_> {
    /// The entry's key, if it is a read timeout of Feign or Ribbon that riband applies.
    fn read_timeout(&self, entry: &Entry, is_variable: bool) -> Option<Found> {
        let folded = key::fold(&entry.key);
        if !folded.ends_with("readtimeout") || folded.starts_with("riband") {
            return None;
        }
        let found = find_key(entry, is_variable)?;
        (READ_TIMEOUTS.contains(&found.row.key) && self.judge(entry, is_variable).is_none())
            .then_some(found)
    }

    fn judge(&self, entry: &Entry, is_variable: bool) -> Option<Reason> {
        let dotted = if is_variable { &entry.key.replace('_', ".") } else { &entry.key };
        let relaxed = key::relaxed(dotted);
        let is_under = |prefix: &&str| {
            relaxed
                .strip_prefix(prefix)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        if relaxed.starts_with("riband.") {
            return None;
        } else if JAVA_PREFIXES.iter().any(is_under) {
            return Some(Reason::AppliedByJava);
        }
        let found = find_key(entry, is_variable)?;
        // Gateway's routes have timeouts of their own, and Feign's must not cut them short.
        let stays_with_feign = self.gateway == Some(Gateway::SpringCloud)
            && (READ_TIMEOUTS.contains(&found.row.key)
                || CONNECT_TIMEOUTS.contains(&found.row.key));
        if stays_with_feign || matches!(found.row.effect, Effect::JvmOnly) {
            return Some(Reason::AppliedByJava);
        }
        let reason = match FAMILIES[found.family].scopes[0].text {
            "feign.client.config.{service}" => self.judge_feign(&found),
            _ if !found.row.is_used() => None,
            "ribbon" | "niws.loadbalancer.{service}" => {
                misspelt(&found, entry, is_variable).or_else(|| self.judge_ribbon(&found, entry))
            }
            "spring.cloud.loadbalancer" => self.judge_load_balancer(&found),
            "eureka" if self.libraries.are_known() && entry.key.ends_with(".default-zone") => {
                ignored("the zone is a map key, which must be `defaultZone`")
            }
            _ => None,
        };
        let repeats_writes =
            REPEATING_WRITES.contains(&found.row.key) && key::fold(entry.clean_value()) != "false";
        if reason.is_none() && repeats_writes {
            return self.doubt_about_writes(&found).map(Reason::MayRepeatWrites);
        }
        reason
    }

    /// riband cannot tell an application's clients apart. So unless Java is sure to repeat the
    /// writes of all of them, riband repeats nobody's.
    fn doubt_about_writes(&self, found: &Found) -> Option<&'static str> {
        let (libraries, properties) = (self.libraries, self.properties);
        let is_for_all = |name: &Option<String>| name.as_deref().is_none_or(|it| it == "default");
        let is_same_service = |name: &Option<String>| {
            let fold = |name: &Option<String>| name.as_deref().map(key::fold);
            is_for_all(name) || is_for_all(&found.name) || fold(name) == fold(&found.name)
        };
        let web_client_retries = libraries.uses_ribbon(properties) == Some(false)
            && properties.is("spring.cloud.loadbalancer.retry.enabled", "true");
        if !libraries.are_known() {
            Some("the application's libraries are unknown, so it may have no Spring Retry")
        } else if self.gateway == Some(Gateway::SpringCloud) {
            Some("Spring Cloud Gateway's routes are retried only by its `Retry` filter")
        } else if self.gateway == Some(Gateway::Zuul) && !self.zuul_retries(found) {
            Some("Zuul retries a route only if its `retryable`, or else `zuul.retryable`, is true")
        } else if !libraries.has("spring-retry") {
            Some("RestTemplate is retried only with Spring Retry")
        } else if libraries.has("spring-webflux") && !web_client_retries {
            Some("WebClient is retried only on LoadBalancer, and only with retry.enabled=true")
        } else if self.new_timeouts.iter().any(is_same_service) {
            Some(
                "Feign's or Ribbon's read timeout now covers the `@LoadBalanced` client too, and \
                 would have a slow POST repeated that Java waits for",
            )
        } else {
            None
        }
    }

    /// Whether Zuul retries every route to the key's service or, if it names none, to any service.
    fn zuul_retries(&self, found: &Found) -> bool {
        let properties = self.properties;
        let get = |route: &str, name: &str| properties.get(&format!("zuul.routes.{route}.{name}"));
        let by_default = properties.is("zuul.retryable", "true");
        let mut has_route = false;
        for route in properties.names_below("zuul.routes") {
            let service = get(route, "service-id").or(get(route, "url")).unwrap_or(route);
            if found.name.as_deref().is_some_and(|name| key::fold(name) != key::fold(service)) {
                continue;
            }
            has_route = true;
            if !get(route, "retryable").map_or(by_default, |it| it.eq_ignore_ascii_case("true")) {
                return false;
            }
        }
        // Zuul makes a route of its own for each service that has none.
        by_default || (has_route && found.name.is_some())
    }

    /// Only the timeouts are taken from Feign. Its URL, headers and retryer are not for other clients.
    fn judge_feign(&self, found: &Found) -> Option<Reason> {
        if !matches!(found.row.key, "connect-timeout" | "read-timeout") {
            return Some(Reason::AppliedByJava);
        }
        match self.libraries.feign_prefixes() {
            [] => ignored("the application has no Feign"),
            [prefix] if !found.scope.text.starts_with(prefix) => {
                ignored(format!("this version of OpenFeign reads only the keys under `{prefix}`"))
            }
            _ => None,
        }
    }

    fn judge_ribbon(&self, found: &Found, entry: &Entry) -> Option<Reason> {
        let row = found.row.key;
        if row == "listOfServers" {
            return self.judge_list_of_servers(found);
        }
        if self.libraries.uses_ribbon(self.properties) == Some(false) {
            return ignored("the application does not use Ribbon");
        }
        // Without Spring Retry, only Feign retries, and never because of a status.
        let can_retry = match row {
            "retryableStatusCodes" => false,
            _ if RIBBON_RETRY_KEYS.contains(&row) => !self.libraries.lacks("feign-core"),
            _ => true,
        };
        if !can_retry && self.libraries.lacks("spring-retry") {
            return ignored("the application has no Spring Retry");
        }
        match row {
            _ if row.ends_with("ClassName") && found.name.is_none() => {
                ignored("Spring Cloud reads Ribbon's classes only under a service's name")
            }
            _ if row.ends_with("ClassName") && !entry.clean_value().contains("com.netflix.") => {
                Some(Reason::AppliedByJava)
            }
            "MaxConnectionsPerHost" | "MaxHttpConnectionsPerHost" => Some(Reason::AppliedByJava),
            _ => None,
        }
    }

    /// Where there is no registry, the list is the only way to the service, and is kept.
    fn judge_list_of_servers(&self, found: &Found) -> Option<Reason> {
        let properties = self.properties;
        let registries = [
            (
                "spring-cloud-netflix-eureka-client",
                "eureka.client.enabled",
                "ribbon.eureka.enabled",
            ),
            ("nacos-client", "spring.cloud.nacos.discovery.enabled", "ribbon.nacos.enabled"),
            (
                "spring-cloud-consul-discovery",
                "spring.cloud.consul.enabled",
                "spring.cloud.consul.ribbon.enabled",
            ),
        ];
        let uses_ribbon = self.libraries.uses_ribbon(properties) == Some(true);
        let is_off = |key| properties.is(key, "false");
        let has_registry = registries.into_iter().any(|(library, switch, ribbon_switch)| {
            self.libraries.has(library)
                && !is_off(switch)
                && !(uses_ribbon && is_off(ribbon_switch))
        });
        let name = found.name.as_deref().unwrap_or_default();
        let list_class = properties.get(&format!("{name}.ribbon.NIWSServerListClassName"));
        let is_chosen =
            uses_ribbon && list_class.is_some_and(|it| it.contains("ConfigurationBased"));
        if !has_registry || is_chosen || is_off("spring.cloud.discovery.enabled") {
            return None;
        }
        ignored("the application takes its instances from the registry")
    }

    fn judge_load_balancer(&self, found: &Found) -> Option<Reason> {
        const PREFIX: &str = "spring.cloud.loadbalancer";
        let (row, libraries) = (found.row.key, self.libraries);
        let switch = |value| self.properties.is(&format!("{PREFIX}.retry.enabled"), value);
        if row == "retry.enabled" && found.name.is_none() {
            return None;
        }
        if libraries.uses_ribbon(self.properties) == Some(true) {
            return ignored("the application uses Ribbon, not Spring Cloud LoadBalancer");
        }
        let web_client_retries = !libraries.lacks("spring-webflux") && switch("true");
        let is_configured = |name: &str| {
            let client = found.name.as_deref().unwrap_or_default();
            let keys = [
                format!("{PREFIX}.clients.{client}.configurations"),
                format!("{PREFIX}.configurations"),
            ];
            keys.iter().any(|key| self.properties.get(key).is_some_and(|it| it.contains(name)))
        };
        match row {
            "retry.enabled" if switch("false") => {
                ignored("Spring lets no client switch on retries that are off for all")
            }
            "retry.enabled" => None,
            _ if row.starts_with("retry.backoff") && !web_client_retries => {
                ignored("only WebClient pauses, and only with retry.enabled=true")
            }
            _ if row.starts_with("retry.")
                && libraries.lacks("spring-retry")
                && !web_client_retries =>
            {
                ignored("the application has no Spring Retry")
            }
            "subset.size" if !is_configured("subset") => {
                ignored("`configurations` is not `subset`")
            }
            _ => None,
        }
    }
}

/// Ribbon reads a key only in its exact spelling, and its value without any tidying.
fn misspelt(found: &Found, entry: &Entry, is_variable: bool) -> Option<Reason> {
    let row = found.row.key;
    let is_exact = if is_variable {
        entry
            .key
            .to_ascii_uppercase()
            .ends_with(&format!("_{}", row.to_ascii_uppercase().replace('.', "_")))
    } else {
        let prefix =
            found.scope.text.replace("{service}", found.name.as_deref().unwrap_or_default());
        found.is_exact && entry.key.starts_with(&prefix)
    };
    let is_flag = matches!(row, "OkToRetryOnAllOperations" | "IsSecure");
    let is_plain_flag = || {
        let value = &entry.value;
        let is_yaml_word = entry.style == Style::Plain && value.parse::<u8>().is_err();
        is_yaml_word
            || value.contains("${")
            || ["true", "false"].iter().any(|it| it.eq_ignore_ascii_case(value))
    };
    if !is_exact {
        ignored(format!("Java reads this key only when it is spelt `{row}`"))
    } else if found.name.as_deref() == Some("default") {
        ignored("a named Ribbon client never falls back to `default`")
    } else if !found.path.is_empty() && row != "listOfServers" {
        ignored("Ribbon reads only a comma-separated text, not a list")
    } else if is_flag && !is_plain_flag() && key::fold(entry.clean_value()) != "false" {
        ignored(
            "Java takes all but `true` for false, even `true` with a blank or a comment after it",
        )
    } else {
        None
    }
}
