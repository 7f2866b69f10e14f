//! Spring Cloud Config Server.

use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{Request, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use riband_core::settings::ServerUrl;
use serde_json::Value;

use super::{Documents, Failure, Import, Session};
use crate::entry::{Document, Entry, Source};
use crate::mask;
use crate::value::{Flag, List, Node, Password, Reader, Text, Url};

pub(super) const SCHEME: &str = "configserver:";
const URI: &str = "spring.cloud.config.uri";
const BY_DISCOVERY: &str = "spring.cloud.config.discovery.enabled";

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b',').remove(b'(').remove(b')');

/// The import that `bootstrap` keys stand for.
pub(super) fn implied(reader: &mut Reader<'_>) -> Option<Import> {
    let by_discovery = reader.get::<Flag>(BY_DISCOVERY) == Some(true);
    let switch = reader.properties.find(BY_DISCOVERY).filter(|_| by_discovery);
    let entry = Rc::clone(reader.properties.find_list(URI).first().copied().or(switch)?);
    let is_optional = reader.get::<Flag>("spring.cloud.config.fail-fast") != Some(true);
    Some(Import { location: SCHEME.to_owned(), is_optional, entry })
}

pub(super) fn fetch(
    written: &str,
    import: &Import,
    session: &mut Session<'_, '_>,
) -> Result<Documents, Failure> {
    let reader = &mut *session.reader;
    let servers = servers(written, import, reader)?;
    let path = path(session.profiles, reader);
    let user = reader.get::<Text>("spring.cloud.config.username").unwrap_or_else(|| "user".into());
    let password = reader.get::<Password>("spring.cloud.config.password");
    let credentials = password.map(|password| format!("{user}:{}", password.expose()).into());
    let token = reader.get::<Password>("spring.cloud.config.token");

    let mut causes = Vec::new();
    for server in servers {
        let mut request =
            Request::get(format!("{server}{path}")).header(ACCEPT, "application/json");
        if let Some(credentials) = credentials.as_ref().or(server.credentials.as_ref()) {
            let encoded = STANDARD.encode(credentials.expose());
            request = request.header(AUTHORIZATION, format!("Basic {encoded}"));
        }
        if let Some(token) = &token {
            request = request.header("x-config-token", token.expose());
        }
        let cause = match session.send(request, Vec::new()) {
            Err(cause) => cause,
            Ok(response) if response.status() != StatusCode::OK => {
                format!("it answered {}", response.status())
            }
            Ok(response) => match documents(response.body()) {
                Some(documents) => return Ok(documents),
                None => "the answer is not a Config Server's".to_owned(),
            },
        };
        causes.push(format!("{server}{path}: {cause}"));
    }
    Err(Failure::Unavailable(causes.join("; ")))
}

/// `/application/profiles[/label]`.
fn path(active: &[String], reader: &mut Reader<'_>) -> String {
    let mut text = |key| reader.get::<Text>(key);
    let name = text("spring.cloud.config.name").or_else(|| text("spring.application.name"));
    let name = name.unwrap_or_else(|| "application".to_owned());
    let profiles = text("spring.cloud.config.profile").unwrap_or_else(|| active.join(","));
    let segments = [name, profiles].into_iter().chain(text("spring.cloud.config.label"));
    let escape = |segment: String| {
        format!("/{}", utf8_percent_encode(&segment.replace('/', "(_)"), ESCAPED))
    };
    segments.map(escape).collect()
}

fn servers(
    written: &str,
    import: &Import,
    reader: &mut Reader<'_>,
) -> Result<Vec<ServerUrl>, Failure> {
    let stated = |text| vec![Node::leaf(&import.entry).derive(text)];
    let listed = reader.properties.find_list(URI);
    // After `?` come options for Spring's own retries.
    let lists = match written.split('?').next().unwrap_or_default() {
        "" if !listed.is_empty() => listed.into_iter().map(Node::leaf).collect(),
        "" if reader.get::<Flag>(BY_DISCOVERY) == Some(true) => {
            let cause = format!("riband does not look it up in a registry; set {URI}");
            return Err(Failure::Unavailable(cause));
        }
        "" => stated("http://localhost:8888"),
        written => stated(written),
    };
    let lists = lists.iter().filter_map(|list| reader.read::<List<Url<80>>>(Some(list)));
    let servers: Vec<_> = lists.flatten().collect();
    if servers.is_empty() {
        return Err(Failure::Unavailable("it has no usable address".to_owned()));
    }
    Ok(servers)
}

/// The server lists its sources strongest first, already flattened and chosen by profile.
fn documents(body: &[u8]) -> Option<Documents> {
    let answer: Value = serde_json::from_slice(body).ok()?;
    let document = |part: &Value| {
        let name = format!("Config Server: {}", mask::urls_in(part["name"].as_str()?));
        let source = Source::new(name, String::new());
        let entries = part["source"].as_object()?.iter().map(|(key, value)| {
            let text = match value {
                Value::String(text) => text.clone(),
                Value::Null => String::new(),
                other => other.to_string(),
            };
            Entry::bare(&source, key.clone(), text)
        });
        Some(Rc::new(Document::new(entries)))
    };
    answer["propertySources"].as_array()?.iter().rev().map(document).collect()
}
