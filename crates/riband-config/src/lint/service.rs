//! Checks of one service's timeouts, retries, routes and instances.

use std::rc::Rc;

use riband_core::policy::{CallPolicy, InvalidSetting, Plan, Policy};
use riband_core::settings::{RouteSettings, ServiceSettings, Source};

use super::traffic;
use crate::bind::{Binder, Level};
use crate::diagnostic::{Diagnostic, quoted};
use crate::entry::Entry;
use crate::fields::Target;
use crate::value::Node;

/// Checks one service, or the defaults.
pub(super) struct ServiceLinter<'a> {
    pub(super) level: &'a Level,
    /// The service's settings, with the defaults filling the gaps.
    pub(super) settings: &'a ServiceSettings,
    pub(super) binder: &'a Binder<'a>,
}

/// One of the service's routes.
#[derive(Clone, Copy)]
struct Route<'a> {
    /// The route's settings, with the service's filling the gaps.
    settings: &'a RouteSettings,
    /// What the file says of it.
    written: &'a Node,
}

impl ServiceLinter<'_> {
    /// `defaults` is the policy of the default level, if that is valid.
    pub(super) fn check(&self, defaults: Option<&Policy>) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        match Policy::new(self.settings) {
            Err(invalid) => found.push(self.out_of_range(&invalid)),
            Ok(policy) => {
                found.extend(traffic::check(self.binder, self.level, self.settings, &policy));
                // A problem that a service only inherits has already been reported for the defaults.
                let inherited = defaults.filter(|_| *self.level != Level::Default);
                let call = &policy.call;
                if inherited.is_none_or(|defaults| defaults.call != *call) {
                    found.extend(self.short_total_timeout(call, None));
                    found.extend(self.repeated_posts(call));
                    found.extend(self.futile_statuses(call, None));
                }
                found.extend(self.routes(&policy, inherited));
            }
        }
        found.extend(self.plaintext_to_tls_port());
        found
    }

    fn call_in_words(&self) -> String {
        match self.level {
            Level::Service(name) => format!("a call to {name}"),
            _ => "a call".to_owned(),
        }
    }

    fn out_of_range(&self, invalid: &InvalidSetting) -> Diagnostic {
        let mut fields = Target::all().filter(|target| !matches!(target, Target::Global(_)));
        let key = fields.find(|target| target.declaration().0 == invalid.field).map(Target::key);
        let mut origins = key.into_iter().chain(["routes"]);
        match origins.find_map(|key| self.binder.effective_origin(self.level, key)) {
            Some(entry) => Diagnostic::error(
                "bad-value",
                format!("the value of {} cannot be used", quoted(entry)),
            )
            .at_value(entry)
            .help(format!("{} {}", key.unwrap_or(invalid.field), invalid.problem)),
            None => Diagnostic::error("bad-value", invalid.to_string()),
        }
    }

    /// The problems that a route has and its service has not.
    fn routes(&self, policy: &Policy, inherited: Option<&Policy>) -> Vec<Diagnostic> {
        let written_at = |level: &Level| {
            let list = self.binder.settled.get(&(level.clone(), "routes")).and_then(Option::as_ref);
            list.into_iter().flat_map(|list| list.children.values())
        };
        let settings = &self.binder.settings;
        let own = match self.level {
            Level::Service(name) => settings.services.get(name),
            Level::Default | Level::Config(_) => None,
        };
        let own_routes = own.into_iter().flat_map(|own| own.routes.iter().flatten());
        let default_routes = settings.default.routes.iter().flatten();
        let written_routes: Vec<_> = (own_routes.zip(written_at(self.level)))
            .chain(default_routes.zip(written_at(&Level::Default)))
            .collect();
        let timing =
            |it: &CallPolicy| (it.connect_timeout, it.read_timeout, it.total_timeout, it.plan);
        let mut found = Vec::new();
        for route in &policy.routes {
            let (settings, call) = route;
            // A route that is only the overlap of two others is not written anywhere.
            let written = (written_routes.iter())
                .find(|(it, _)| it.path == settings.path && it.methods == settings.methods);
            let Some(&(_, written)) = written else {
                continue;
            };
            if inherited.is_some_and(|defaults| defaults.routes.contains(route)) {
                continue;
            }
            let route = Some(Route { settings, written });
            if timing(call) != timing(&policy.call) {
                found.extend(self.short_total_timeout(call, route));
            }
            if call.retry_statuses != policy.call.retry_statuses {
                found.extend(self.futile_statuses(call, route));
            }
        }
        found
    }

    /// The entry that set `key` for a route, or else for the service.
    fn origin<'a>(&'a self, key: &'static str, route: Option<Route<'a>>) -> Option<&'a Rc<Entry>> {
        let own = route.and_then(|route| route.written.member(key));
        own.map(|node| &node.entry).or_else(|| self.binder.effective_origin(self.level, key))
    }

    fn short_total_timeout(
        &self,
        call: &CallPolicy,
        route: Option<Route<'_>>,
    ) -> Option<Diagnostic> {
        let entry = self.origin("total-timeout", route)?;
        let stated = route.map_or(&self.settings.call, |route| &route.settings.call);
        let total = call.total_timeout?;
        let attempts = match call.plan {
            Plan::Ribbon { .. } | Plan::Paced { .. } => call.max_attempts(),
            // A total timeout on its own is just a deadline.
            _ if stated.read_timeout.is_none() => return None,
            // The user did not choose this number of attempts, so time for one retry is enough.
            Plan::Adaptive { .. } | Plan::Once => call.max_attempts().min(2),
        };
        let (connect, read) = (call.connect_timeout?, call.read_timeout?);
        let unpaused = (connect + read) * attempts;
        // Users work the timeout out from their own settings, so only a backoff that they
        // configured counts.
        let has_pauses = call.backoff.is_some() || call.unavailable.is_some();
        let needed = if has_pauses { call.time_for(attempts)? } else { unpaused };
        if needed <= total {
            return None;
        }
        let pauses = if needed > unpaused { " + pauses" } else { "" };
        let [needed, connect, read] = [needed, connect, read].map(|time| time.as_millis());
        let message = format!(
            "the total timeout, {}, ends a call before its last attempt can finish",
            quoted(entry)
        );
        let on_route = route.map_or(String::new(), |route| format!(" on {}", route.settings.path));
        let note = format!(
            "{}{on_route} may need {attempts} x ({connect} ms to connect + {read} ms to read){pauses} = {needed} ms",
            self.call_in_words()
        );
        let help = format!("raise it to {needed}, or lower the read timeout or the retry counts");
        Some(
            Diagnostic::warning("short-total-timeout", message)
                .at_value(entry)
                .note(note)
                .help(help),
        )
    }

    fn repeated_posts(&self, call: &CallPolicy) -> Option<Diagnostic> {
        let (keys, occasion, times): (&[_], _, _) = match call.unavailable {
            _ if call.idempotent.is_some() || call.max_attempts() == 1 => return None,
            _ if call.retry_all_methods => {
                (&["retry.all-methods"], "a timeout or a lost connection", call.max_attempts())
            }
            Some(strategy) => (
                &[
                    "retry.unavailable.enabled",
                    "retry.unavailable.max-retries",
                    "retry.unavailable.interval",
                ],
                "a 503",
                strategy.max_retries() + 1,
            ),
            None => return None,
        };
        let entry = keys.iter().find_map(|key| self.binder.effective_origin(self.level, key))?;
        let message = format!("{} lets a POST be duplicated", quoted(entry));
        let note = format!(
            "after {occasion}, {} is sent again and may run {times} times",
            self.call_in_words()
        );
        let help = "switch it off: riband still retries any request that never reached an instance";
        Some(Diagnostic::warning("duplicated-post", message).at_value(entry).note(note).help(help))
    }

    fn futile_statuses(&self, call: &CallPolicy, route: Option<Route<'_>>) -> Option<Diagnostic> {
        let is_futile = |status: &&u16| !matches!(status, 408 | 409 | 421 | 425 | 429 | 500..);
        let futile = call.retry_statuses.iter().flatten().filter(is_futile);
        let futile: Vec<_> = futile.map(u16::to_string).collect();
        if futile.is_empty() || call.max_attempts() == 1 {
            return None;
        }
        let entry = self.origin("retry.statuses", route)?;
        let message = format!("{} retries {}", quoted(entry), futile.join(", "));
        let note = "that answer is about the request, so every instance will give it again";
        Some(
            Diagnostic::warning("futile-retry", message)
                .at_value(entry)
                .note(note)
                .help("remove it from the list"),
        )
    }

    fn plaintext_to_tls_port(&self) -> Option<Diagnostic> {
        let entry = self.binder.origin(self.level, "instances")?;
        let mut instances = self.settings.instances.iter().flatten();
        let instance =
            instances.find(|instance| !instance.secure && matches!(instance.port, 443 | 8443))?;
        if self.settings.secure.is_some() || entry.value.contains("http://") {
            return None;
        }
        let message = format!("{} is called without TLS", instance.authority());
        let note = "Spring switches to TLS on ports 443 and 8443; riband does not guess";
        let help = "put https:// or http:// in front of it";
        Some(Diagnostic::warning("tls-port", message).at_value(entry).note(note).help(help))
    }

    pub(super) fn has_instances(&self) -> bool {
        let discovery = &self.binder.settings.discovery;
        // A name with a dot can be looked up as a host.
        self.level.name().contains('.')
            || self.settings.instances.as_ref().is_some_and(|instances| !instances.is_empty())
            || match self.binder.settings.source_for(self.settings) {
                Source::None => false,
                Source::Eureka => !discovery.eureka.urls.is_empty(),
                Source::Nacos => !discovery.nacos.urls.is_empty(),
                Source::Consul => discovery.consul.url.is_some(),
                Source::File => discovery.file.is_some(),
                _ => true,
            }
    }
}
