//! Spring Cloud Config Server.

use std::collections::BTreeMap;
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{ACCEPT, AUTHORIZATION};
use http::{Request, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use riband_core::Instance;
use riband_core::settings::{DiscoverySettings, Secret, ServerUrl};
use serde_json::{Map, Value};

use super::fetcher::{Fetcher, RemoteFile, send};
use super::import::{CONFIG_SERVER, Import, RemoteDocuments};
use crate::diagnostic::Diagnostic;
use crate::entry::{Document, Entry, Source};
use crate::value::{ChildKey, Codec, Flag, Headers, List, Node, Password, Reader, Text, Url};
use crate::{key, mask};

const PREFIX: &str = "spring.cloud.config";
const URI: &str = "spring.cloud.config.uri";
const BY_DISCOVERY: &str = "spring.cloud.config.discovery.enabled";

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b',').remove(b'(').remove(b')');

/// The import that `bootstrap` keys stand for.
pub(super) fn implied(reader: &mut Reader<'_>) -> Option<Import> {
    let by_discovery = reader.get::<Flag>(BY_DISCOVERY) == Some(true);
    let switch = reader.properties.find(BY_DISCOVERY).filter(|_| by_discovery);
    let entry = Rc::clone(reader.properties.find_list(URI).first().copied().or(switch)?);
    Some(Import { location: CONFIG_SERVER.to_owned(), is_optional: true, entry })
}

#[derive(Clone)]
pub(super) struct Query {
    /// `/application/profiles[/label]`, one for each label that is tried.
    pub(super) paths: Vec<String>,
    /// Whether it must answer even if the import is optional.
    pub(super) fail_fast: bool,
    /// The registries to look the servers up in, and the service's name there.
    lookup: Option<(DiscoverySettings, String)>,
    /// The configured servers. With a `lookup`, they are used only if it finds none.
    servers: Vec<ServerUrl>,
    /// `user:password`, which replaces any in a URL.
    credentials: Option<Secret>,
    /// By lower-case name.
    headers: BTreeMap<String, Secret>,
}

impl Query {
    pub(super) fn new(
        import: &Import,
        profiles: &[String],
        discovery: &dyn Fn() -> DiscoverySettings,
        reader: &mut Reader<'_>,
    ) -> Self {
        let lookup = (reader.get::<Flag>(BY_DISCOVERY) == Some(true)).then(|| {
            let name = own::<Text>("discovery.service-id", reader);
            (discovery(), name.unwrap_or_else(|| "configserver".to_owned()))
        });
        let user = own::<Text>("username", reader).unwrap_or_else(|| "user".to_owned());
        let password = own::<Password>("password", reader);
        let stated = import.option("fail-fast").map(|flag| flag.eq_ignore_ascii_case("true"));
        Self {
            paths: paths(profiles, reader),
            fail_fast: stated.or_else(|| own::<Flag>("fail-fast", reader)) == Some(true),
            servers: servers(import, lookup.is_some(), reader),
            lookup,
            credentials: password.map(|password| format!("{user}:{}", password.expose()).into()),
            headers: headers(reader),
        }
    }

    /// The server's property sources, weakest first.
    pub(super) fn fetch(&self, fetcher: &dyn Fetcher) -> Result<Vec<RemoteFile>, String> {
        let mut causes = Vec::new();
        let servers = self.look_up(fetcher).unwrap_or_else(|cause| {
            causes.extend(cause);
            let with_credentials = |mut server: ServerUrl| {
                server.credentials = self.credentials.clone().or(server.credentials);
                server
            };
            self.servers.iter().cloned().map(with_credentials).collect()
        });
        for path in &self.paths {
            let mut is_label_missing = false;
            for server in &servers {
                let cause = match send(fetcher, self.request(server, path), Vec::new()) {
                    Err(cause) => cause,
                    Ok(response) if response.status() != StatusCode::OK => {
                        is_label_missing |= response.status() == StatusCode::NOT_FOUND;
                        format!("it answered {}", response.status())
                    }
                    Ok(response) => match files(response.body()) {
                        Some(files) => return Ok(files),
                        None => "the answer is not a Config Server's".to_owned(),
                    },
                };
                causes.push(format!("{server}{path}: {cause}"));
            }
            // The next label is tried only after a 404. A failing server must not make riband read
            // another branch.
            if !is_label_missing {
                break;
            }
        }
        Err(if causes.is_empty() { "it has no usable address".into() } else { causes.join("; ") })
    }

    /// The servers that the registry lists. The error has no cause if none was to be asked.
    fn look_up(&self, fetcher: &dyn Fetcher) -> Result<Vec<ServerUrl>, Option<String>> {
        let (discovery, name) = self.lookup.as_ref().ok_or(None)?;
        let failed = |cause: &str| Some(format!("cannot look up {name}: {}", mask::urls_in(cause)));
        if discovery.sources().next().is_none() {
            return Err(failed("the local files set up no registry"));
        }
        let found = fetcher.instances(discovery, name).map_err(|it| failed(&it.to_string()))?;
        let servers: Vec<_> = found.iter().filter_map(|found| self.server_at(found)).collect();
        if servers.is_empty() { Err(failed("the registry lists no instance")) } else { Ok(servers) }
    }

    /// A registered server may give its path and its credentials as metadata.
    fn server_at(&self, instance: &Instance) -> Option<ServerUrl> {
        let label = |name| instance.metadata.get(name).map(String::as_str);
        let scheme = if instance.secure { "https" } else { "http" };
        // An `@` would make what comes before it credentials, and what follows the host.
        let path = label("configPath").unwrap_or_default().trim_matches('/').replace('@', "%40");
        let mut server: ServerUrl =
            format!("{scheme}://{}/{path}", instance.authority()).parse().ok()?;
        let user = label("user").unwrap_or("user");
        let listed = label("password").map(|password| format!("{user}:{password}").into());
        server.credentials = listed.or_else(|| self.credentials.clone());
        Some(server)
    }

    fn request(&self, server: &ServerUrl, path: &str) -> http::request::Builder {
        let mut headers = self.headers.clone();
        headers.insert(ACCEPT.to_string(), "application/json".into());
        if let Some(credentials) = &server.credentials {
            let basic = format!("Basic {}", STANDARD.encode(credentials.expose()));
            headers.insert(AUTHORIZATION.to_string(), basic.into());
        }
        let request = Request::get(format!("{server}{path}"));
        headers.iter().fold(request, |request, (name, value)| request.header(name, value.expose()))
    }
}

fn own<C: Codec>(key: &str, reader: &mut Reader<'_>) -> Option<C::Value> {
    reader.get::<C>(&key::join(PREFIX, key))
}

fn paths(active: &[String], reader: &mut Reader<'_>) -> Vec<String> {
    let escape = |segment: &str| {
        format!("/{}", utf8_percent_encode(&segment.trim().replace('/', "(_)"), ESCAPED))
    };
    let name = own::<Text>("name", reader).filter(|name| name != "application");
    let name = name.or_else(|| reader.get::<Text>("spring.application.name"));
    let profiles = own::<Text>("profile", reader).unwrap_or_else(|| active.join(","));
    let path = escape(name.as_deref().unwrap_or("application")) + &escape(&profiles);
    match own::<Text>("label", reader) {
        None => vec![path],
        Some(all) if own::<Flag>("send-all-labels", reader) == Some(true) => {
            vec![path + &escape(&all)]
        }
        Some(all) => all.split(',').map(|label| format!("{path}{}", escape(label))).collect(),
    }
}

fn servers(import: &Import, is_looked_up: bool, reader: &mut Reader<'_>) -> Vec<ServerUrl> {
    let stated = |text: &str| vec![Node::leaf(&import.entry).derive(text)];
    let listed = reader.properties.find_list(URI);
    let lists = match &import.location[CONFIG_SERVER.len()..] {
        "" if !listed.is_empty() || is_looked_up => listed.into_iter().map(Node::leaf).collect(),
        "" => stated("http://localhost:8888"),
        written => {
            // Options may follow each URL.
            let urls = written.split(',').filter_map(|url| url.split('?').next());
            stated(&urls.collect::<Vec<_>>().join(","))
        }
    };
    lists.iter().filter_map(|list| reader.read::<List<Url<80>>>(Some(list))).flatten().collect()
}

/// The map `headers`, and the token.
fn headers(reader: &mut Reader<'_>) -> BTreeMap<String, Secret> {
    const MAP: [&str; 4] = ["spring", "cloud", "config", "headers"];
    let mut children = BTreeMap::new();
    for document in &reader.properties.documents {
        for entry in &document.entries {
            let (words, separator) = match document.is_environment {
                true => (entry.key.split('_').collect(), "-"),
                false => (key::segments(&entry.key), "."),
            };
            if words.len() > MAP.len() && words.iter().zip(MAP).all(|(a, b)| key::fold(a) == b) {
                let name = words[MAP.len()..].join(separator).to_ascii_lowercase();
                children.insert(ChildKey::Name(name), Node::leaf(entry));
            }
        }
    }
    let first = children.values().next().map(|node| Rc::clone(&node.entry));
    let map = first.map(|entry| Node { entry, children });
    let mut headers = reader.read::<Headers>(map.as_ref()).unwrap_or_default();
    headers.extend(own::<Password>("token", reader).map(|it| ("x-config-token".to_owned(), it)));
    headers
}

/// The server lists its sources strongest first, already flattened and chosen by profile.
fn files(body: &[u8]) -> Option<Vec<RemoteFile>> {
    let answer: Value = serde_json::from_slice(body).ok()?;
    let file = |source: &Value| {
        let content = serde_json::to_vec(source["source"].as_object()?).ok();
        Some(RemoteFile { name: source["name"].as_str()?.to_owned(), content, is_followed: true })
    };
    answer["propertySources"].as_array()?.iter().rev().map(file).collect()
}

pub(super) fn documents(
    files: &[RemoteFile],
    profiles: &[String],
    reader: &mut Reader<'_>,
) -> RemoteDocuments {
    let mut documents = RemoteDocuments::default();
    for RemoteFile { name, content, .. } in files {
        let source = Source::new(format!("Config Server: {}", mask::urls_in(name)), String::new());
        let keys = content.as_ref().and_then(|it| serde_json::from_slice::<Map<_, _>>(it).ok());
        let document = Rc::new(Document::new(keys.into_iter().flatten().map(|(key, value)| {
            let text = match value {
                Value::String(text) => text,
                Value::Null => String::new(),
                other => other.to_string(),
            };
            Entry::bare(&source, key, text)
        })));
        if is_profile_specific(name, profiles) {
            documents.profile_specific.push(document);
        } else {
            report_profiles(&document, profiles, reader);
            documents.general.push(document);
        }
    }
    documents
}

/// Spring goes by the source's name: it holds `-<profile>` or `,<profile>` as a whole word, or it is
/// the server's own `overrides`.
fn is_profile_specific(name: &str, profiles: &[String]) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let names = |profile: &String| {
        let mut rests = name.match_indices(['-', ',']).map(|(at, _)| &name[at + 1..]);
        rests.any(|rest| rest.strip_prefix(profile).is_some_and(|end| !end.starts_with(is_word)))
    };
    name == "overrides" || profiles.iter().filter(|profile| *profile != "default").any(names)
}

/// Spring lets a Config Server activate profiles. riband does not, and says so.
fn report_profiles(document: &Document, active: &[String], reader: &mut Reader<'_>) {
    let keys = ["spring.profiles.active", "spring.profiles.include"];
    for entry in keys.iter().flat_map(|key| document.find_list(key)) {
        let named = reader.quietly(|reader| reader.read::<List<Text>>(Some(&Node::leaf(entry))));
        if named.into_iter().flatten().any(|profile| !active.contains(&profile)) {
            let warning = Diagnostic::warning("import", "a profile set on a server is not active");
            reader.report(warning.at_value(entry).help("name it in a local file or in --profile"));
        }
    }
}
