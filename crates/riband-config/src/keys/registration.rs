//! What a Spring application takes from outside its registry's own keys when it registers.

use std::rc::Rc;

use riband_core::settings::Source;

use crate::bind::{Binder, Level};
use crate::entry::Entry;
use crate::key;
use crate::value::{Codec, Flag, Node, Port, Reader, Text};

const LEVEL: &Level = &Level::Default;

/// Runs after all families, when it is known which registry is in use.
pub(crate) fn finish(binder: &mut Binder<'_>) {
    if binder.settings.discovery.consul.url.is_some() {
        consul_token_from_variables(binder);
    }
    if binder.settings.registry_to_register_with() == Some(Source::Consul) {
        if spring_origin(binder, "registration.name").is_some() {
            binder.settings.registration.name.iter_mut().for_each(normalize_for_dns);
        }
        if spring_origin(binder, "registration.instance-id").is_some() {
            binder.settings.registration.instance_id.iter_mut().for_each(normalize_for_dns);
        }
    }
    if let Some(origin) = spring_origin(binder, "registration.health-url")
        && let Some(path) = &mut binder.settings.registration.health_url
        && !path.contains("://")
    {
        let is_eureka = key::fold(&origin.key).starts_with("eureka");
        *path = binder.reader.quietly(|reader| health_url(path, is_eureka, reader));
    }
}

/// The entry that set one of our keys, unless that was our key itself, which is taken literally.
fn spring_origin(binder: &Binder<'_>, key: &'static str) -> Option<Rc<Entry>> {
    binder.origin(LEVEL, key).filter(|entry| !entry.is_native()).cloned()
}

/// Spring's order, followed by the variable that Consul's own tools read.
fn consul_token_from_variables(binder: &mut Binder<'_>) {
    for name in ["consul.token", "CONSUL_TOKEN", "spring.cloud.consul.token", "CONSUL_HTTP_TOKEN"] {
        if let Some(entry) = binder.reader.properties.find(name) {
            binder.set(LEVEL, "discovery.consul.token", &Node::leaf(entry));
        }
    }
}

/// Spring Cloud Consul turns each run of anything but letters and digits into one hyphen.
fn normalize_for_dns(name: &mut String) {
    let words = name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    *name = words.collect::<Vec<_>>().join("-");
}

/// Where the application serves `path`: on its management port, if it has one. Eureka's path is
/// relative to the context path, and Consul's is not.
fn health_url(path: &str, is_eureka: bool, reader: &mut Reader<'_>) -> String {
    let port_keys = ["management.server.port", "management.port"];
    let for_consul = reader.get::<Port>("spring.cloud.consul.discovery.management-port");
    let port = for_consul.filter(|_| !is_eureka).or_else(|| first::<Port>(&port_keys, reader));
    let server_port = reader.get::<Port>("server.port").unwrap_or(8080);
    let management_port = port.filter(|&port| port != server_port);

    let management_base = [
        "management.server.base-path",
        "management.server.servlet.context-path",
        "management.context-path",
    ];
    let server_base =
        ["server.servlet.context-path", "server.context-path", "spring.webflux.base-path"];
    let base_keys = if management_port.is_some() { management_base } else { server_base };
    let base = first::<Text>(&base_keys, reader).filter(|_| is_eureka).unwrap_or_default();
    let (base, path) = (base.trim_matches('/'), path.trim_start_matches('/'));
    // Many files repeat the context path, which Spring allows.
    let has_base = base.is_empty() || path.starts_with(&format!("{base}/"));
    let path = if has_base { format!("/{path}") } else { format!("/{base}/{path}") };

    let Some(port) = management_port else { return path };
    let tls = uses_tls("management.server.ssl", reader).or_else(|| uses_tls("server.ssl", reader));
    format!("{}://localhost:{port}{path}", if tls == Some(true) { "https" } else { "http" })
}

fn first<C: Codec>(keys: &[&str], reader: &mut Reader<'_>) -> Option<C::Value> {
    keys.iter().find_map(|key| reader.get::<C>(key))
}

/// `None` if nothing is set under `prefix`.
fn uses_tls(prefix: &str, reader: &mut Reader<'_>) -> Option<bool> {
    let is_set = |key| reader.properties.find(&key::join(prefix, key)).is_some();
    let has_keys = ["key-store", "certificate", "bundle"].into_iter().any(is_set);
    reader.get::<Flag>(&key::join(prefix, "enabled")).or(has_keys.then_some(true))
}
