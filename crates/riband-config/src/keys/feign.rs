//! Spring Cloud OpenFeign.

use std::collections::BTreeMap;

use super::{Effect, Family, all, combined, sets, unsupported};
use crate::bind::{Binder, KeyGroup};
use crate::value::{ChildKey, Kind, Node, Password};

pub(super) fn clients() -> Family {
    let mut rows = vec![
        sets("connect-timeout", "connect-timeout"),
        sets("read-timeout", "read-timeout"),
        sets("follow-redirects", "follow-redirects"),
        combined("url", Kind::Text, "As riband's own `url`."),
        combined("default-request-headers", Kind::Map(&Kind::Secret), "Sets `headers`."),
        unsupported("retryer", "set riband.default.retry.* instead"),
        unsupported("default-query-parameters", "add the parameters to each call"),
    ];
    rows.extend(all(
        Effect::None,
        "logger-level request-interceptors response-interceptor error-decoder decode404 \
         dismiss404 encoder decoder contract capabilities query-map-encoder metrics micrometer \
         exception-propagation-policy",
    ));
    let scopes =
        ["feign.client.config.{service}", "spring.cloud.openfeign.client.config.{service}"];
    Family::new("OpenFeign", &scopes, rows).complete().combined_by(combine)
}

pub(super) fn switches() -> Family {
    const TIMEOUTS: &str = "set connect-timeout and read-timeout under client.config.default";
    let mut rows = vec![
        unsupported("sentinel.enabled", super::loading::SENTINEL),
        unsupported("client.default-config", "put the defaults under client.config.default"),
        unsupported("httpclient.connection-timeout", TIMEOUTS),
        unsupported("httpclient.ok-http.read-timeout", TIMEOUTS),
        unsupported("httpclient.hc5.socket-timeout", TIMEOUTS),
    ];
    rows.extend(all(Effect::None, "hystrix.enabled circuitbreaker"));
    Family::new("The rest of OpenFeign", &["feign", "spring.cloud.openfeign"], rows)
}

fn combine(binder: &mut Binder<'_>, group: &KeyGroup<'_>) {
    if let Some(url) = group.own("url") {
        binder.set_url(group.level, url);
    }
    if let Some(headers) = group.own("default-request-headers") {
        // Each header is a list, whose items arrive as `name.0`, `name.1` and so on.
        let mut children = BTreeMap::<ChildKey, Node>::new();
        for (name, item) in headers.named() {
            let Some(value) = binder.reader.read::<Password>(Some(item)) else { continue };
            let indexed = name.rsplit_once('.').filter(|(_, index)| index.parse::<usize>().is_ok());
            let name = ChildKey::Name(indexed.map_or(name, |(name, _)| name).to_owned());
            let value = match children.get(&name) {
                Some(earlier) => format!("{}, {}", earlier.entry.value, value.expose()),
                None => value.expose().to_owned(),
            };
            children.insert(name, item.derive(value));
        }
        binder.add_headers(group.level, &Node { children, ..Node::leaf(&headers.entry) });
    }
}
