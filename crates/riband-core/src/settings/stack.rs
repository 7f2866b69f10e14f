//! How layers of settings add up: code over files, and a request over its route over its service
//! over the default.
//!
//! A plain value in the upper layer replaces the lower layer's. Maps and routes are merged. And
//! where two different settings answer the same question, the upper layer's answer holds.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::{CallSettings, RouteSettings, ServiceSettings, Source};
use crate::ServiceUnavailableRetry;

impl CallSettings {
    /// Stacks this layer on `lower`, which fills whatever this one leaves unset.
    ///
    /// A [`max_attempts`](Self::max_attempts) here limits all the retrying that `lower` asks for:
    /// it displaces Ribbon's counts, and lowers the 503 strategy's.
    #[must_use]
    pub fn or(self, lower: &Self) -> Self {
        let limit = self.max_attempts.filter(|_| !self.has_ribbon_counts());
        let (states_strategy, states_count) =
            (self.uses_503_strategy(), self.unavailable_max_retries.is_some());
        let mut stacked = self.filled_from(lower);
        let Some(limit) = limit else { return stacked };

        (stacked.retries_same_instance, stacked.retries_next_instance) = (None, None);
        if stacked.uses_503_strategy() && !states_count {
            let usual = ServiceUnavailableRetry::default().max_retries();
            if limit <= 1 && !states_strategy {
                stacked.unavailable_retry = Some(false);
            } else if let Some(retries) = &mut stacked.unavailable_max_retries {
                *retries = (*retries).min(limit.saturating_sub(1).max(usual));
            }
        }
        stacked
    }
}

impl ServiceSettings {
    /// Stacks this layer on `lower`, which fills whatever this one leaves unset.
    ///
    /// Maps are merged by name, and exclusions add up. A call that matches a route of each layer
    /// gets the settings of both, and this layer's win. A map or list that is stated but empty drops
    /// what `lower` has. A [`source`](Self::source) here displaces a static list in `lower`.
    #[must_use]
    pub fn or(self, lower: &Self) -> Self {
        let names_source = self.source.is_some_and(|source| source != Source::None);
        let displaces_list = names_source && self.instances.is_none();
        let mut stacked = self.stacked_on(lower);
        if displaces_list {
            stacked.instances = None;
        }
        stacked
    }

    /// Stacks a service's own settings on the defaults.
    pub(super) fn inheriting(self, defaults: &Self) -> Self {
        let mut inherited = Cow::Borrowed(defaults);
        if self.inherit_headers.or(defaults.inherit_headers) == Some(false) {
            inherited.to_mut().headers = None;
        }
        // A client certificate in code is a hook, so one in a file is dropped with the hooks too.
        if self.inherit_hooks.or(defaults.inherit_hooks) == Some(false) {
            let inherited = inherited.to_mut();
            (inherited.tls_cert_file, inherited.tls_key_file) = (None, None);
        }
        self.stacked_on(&inherited)
    }

    fn stacked_on(mut self, lower: &Self) -> Self {
        // These headers have settings of their own, which beat an inherited header of that name.
        let stated = [("host", self.host.is_some()), ("user-agent", self.user_agent.is_some())];
        let displaced = stated.map(|(header, is_stated)| {
            let mut own = self.headers.iter().flat_map(BTreeMap::keys);
            (is_stated && !own.any(|name| name.eq_ignore_ascii_case(header))).then_some(header)
        });

        merge(&mut self.headers, lower.headers.as_ref(), str::eq_ignore_ascii_case);
        merge(&mut self.metadata, lower.metadata.as_ref(), str::eq);
        merge(&mut self.split_percent, lower.split_percent.as_ref(), str::eq);
        if let Some(entries) = self.exclude.as_mut().filter(|entries| !entries.is_empty()) {
            let inherited = lower.exclude.iter().flatten().filter(|it| !entries.contains(it));
            let mut inherited: Vec<_> = inherited.cloned().collect();
            entries.append(&mut inherited);
        }
        if let Some(routes) = self.routes.as_mut().filter(|routes| !routes.is_empty()) {
            *routes = merge_routes(routes, lower.routes.as_deref().unwrap_or_default());
        }
        let mut stacked = self.filled_from(lower);
        if let Some(headers) = &mut stacked.headers {
            for header in displaced.into_iter().flatten() {
                headers.retain(|name, _| !name.eq_ignore_ascii_case(header));
            }
        }
        stacked
    }
}

/// Makes one list of the routes of two layers.
///
/// A call gets the settings of its first match in `upper`, stacked on those of its first match in
/// `lower`. Only one route of the result applies to a call, so each overlap of an upper route with a
/// lower one becomes a route of its own, ahead of both.
fn merge_routes(upper: &[RouteSettings], lower: &[RouteSettings]) -> Vec<RouteSettings> {
    let is_hidden =
        |route: &RouteSettings, by: &[RouteSettings]| by.iter().any(|it| it.includes(route));
    let mut merged = Vec::new();
    for own in upper {
        // A route that can never match is kept as it is, so that its settings are still checked.
        let is_unreachable = is_hidden(own, &merged);
        for overlap in lower.iter().filter_map(|route| own.stacked_on(route)) {
            if !is_hidden(&overlap, &merged) {
                merged.push(overlap);
            }
        }
        if is_unreachable || !is_hidden(own, &merged) {
            merged.push(own.clone());
        }
    }
    merged.extend(lower.iter().filter(|route| !is_hidden(route, upper)).cloned());
    merged
}

/// Adds the entries of `lower` whose names `upper` lacks, unless `upper` is unset or empty.
fn merge<V: Clone>(
    upper: &mut Option<BTreeMap<String, V>>,
    lower: Option<&BTreeMap<String, V>>,
    is_same_name: fn(&str, &str) -> bool,
) {
    let Some(upper) = upper.as_mut().filter(|upper| !upper.is_empty()) else { return };
    for (name, value) in lower.into_iter().flatten() {
        if !upper.keys().any(|own| is_same_name(own, name)) {
            upper.insert(name.clone(), value.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use http::Method;

    use super::*;

    #[test]
    fn a_call_gets_its_first_route_of_each_layer_however_the_patterns_overlap() {
        let routes = ["/**", "/pay", "POST /pay", "GET,POST /*", "/a/{id}", "/*/7", "PUT /a/**"];
        let pairs = || routes.iter().flat_map(|a| routes.iter().map(move |b| [*a, *b]));
        let layer = |texts: [&str; 2], set: fn(u32) -> CallSettings| {
            ServiceSettings::new().route(texts[0], set(1)).route(texts[1], set(2))
        };
        let call_of = |layer: &ServiceSettings, method: &Method, path| {
            let route = layer.routes.iter().flatten().find(|route| route.matches(method, path));
            route.map(|route| route.call.clone()).unwrap_or_default()
        };
        for (upper, lower) in pairs().flat_map(|upper| pairs().map(move |lower| (upper, lower))) {
            let upper = layer(upper, |n| CallSettings::new().breaker_min_calls(n));
            let lower = layer(lower, |n| CallSettings::new().breaker_min_calls(9).max_attempts(n));
            let merged = upper.clone().or(&lower);
            for method in [Method::GET, Method::POST, Method::PUT] {
                for path in ["/pay", "/a", "/a/7", "/a/8", "/b/7", "/a/7/b"] {
                    let expected =
                        call_of(&upper, &method, path).or(&call_of(&lower, &method, path));
                    assert_eq!(call_of(&merged, &method, path), expected, "{method} {path}");
                }
            }
            let again = upper.or(&merged);
            assert!(again.routes.unwrap().len() <= merged.routes.unwrap().len(), "it grows");
        }
    }

    #[test]
    fn a_service_that_drops_the_default_hooks_gets_no_default_client_certificate() {
        let defaults = ServiceSettings::new().tls_cert_file("ours.pem").tls_key_file("ours.key");
        assert!(ServiceSettings::new().inheriting(&defaults).tls_cert_file.is_some());
        let theirs = ServiceSettings::new().inherit_hooks(false).inheriting(&defaults);
        assert_eq!((theirs.tls_cert_file, theirs.tls_key_file), (None, None));
    }
}
