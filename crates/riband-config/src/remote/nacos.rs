//! Works out which of Nacos's data ids an application reads, and parses them.

use std::rc::Rc;

use riband_core::settings::ServerUrl;

use super::fetcher::RemoteFile;
use super::import::{Import, NACOS, RemoteDocuments};
use super::nacos_client::{Client, DataId, Server};
use crate::diagnostic::Diagnostic;
use crate::key;
use crate::syntax::{self, Format};
use crate::value::{Codec, Flag, List, Node, Password, Reader, Text, Url, UrlPath};

const PREFIX: &str = "spring.cloud.nacos.config";
const DEFAULT_GROUP: &str = "DEFAULT_GROUP";

/// The import that `bootstrap` keys stand for.
pub(super) fn implied(reader: &Reader<'_>) -> Option<Import> {
    let keys = "server-addr file-extension namespace group prefix name shared-dataids \
                shared-configs[0] shared-configs[0].data-id extension-configs[0].data-id";
    let find = |key| reader.properties.find(&key::join(PREFIX, key));
    let entry = Rc::clone(keys.split_whitespace().find_map(find)?);
    Some(Import { location: NACOS.to_owned(), is_optional: true, entry })
}

#[derive(Clone)]
pub(super) struct Query {
    servers: Vec<Server>,
    /// Weakest first, each with whether a change to it brings a reload.
    files: Vec<(DataId, bool)>,
    /// The format of data ids whose name shows none.
    format: Format,
    /// Whether the files beat the local `-<profile>` ones.
    prefers_remote: bool,
}

impl Query {
    /// For the data id that an import names, or with none for all that `bootstrap` keys name.
    pub(super) fn new(import: &Import, profiles: &[String], reader: &mut Reader<'_>) -> Self {
        let id = import.location[NACOS.len()..].split('?').next().unwrap_or_default();
        // Only imports take every key from `spring.cloud.nacos` too.
        let mut text = |key| {
            if id.is_empty() { own::<Text>(key, reader) } else { shared::<Text>(key, reader) }
        };
        // Before Nacos 3, the public namespace's id is empty.
        let namespace = text("namespace").filter(|id| id != "public").unwrap_or_default();
        let group = import.option("group").or_else(|| text("group"));
        let group = group.unwrap_or_else(|| DEFAULT_GROUP.to_owned());
        let ending = text("file-extension").unwrap_or_else(|| "properties".to_owned());
        let stated = import.option("refreshEnabled").map(|flag| flag.eq_ignore_ascii_case("true"));
        let refresh = stated.or_else(|| shared::<Flag>("refresh-enabled", reader)) != Some(false);
        let preference = import.option("preference").or_else(|| own::<Text>("preference", reader));

        let data_id = |id, group| DataId { namespace: namespace.clone(), group, id };
        let files = if id.is_empty() {
            let listed = listed_files(reader).into_iter();
            let own = own_ids(&ending, profiles, reader).into_iter();
            (listed.map(|(id, group, follows)| (data_id(id, group), follows && refresh)))
                .chain(own.map(|id| (data_id(id, group.clone()), refresh)))
                .collect()
        } else {
            vec![(data_id(id.trim_start_matches('/').to_owned(), group), refresh)]
        };
        Self {
            servers: servers(reader),
            files,
            format: Format::of_name(&ending).unwrap_or(Format::Properties),
            prefers_remote: preference.is_some_and(|it| it.eq_ignore_ascii_case("remote")),
        }
    }

    pub(super) fn is_followed(&self) -> bool {
        self.files.iter().any(|&(_, is_followed)| is_followed)
    }

    pub(super) fn asks_the_same_as(&self, other: &Self) -> bool {
        self.files.iter().map(|(id, _)| id).eq(other.files.iter().map(|(id, _)| id))
    }

    pub(super) fn fetch(&self, client: &mut Client<'_>) -> Result<Vec<RemoteFile>, String> {
        let fetch = |(file, is_followed): &(DataId, bool)| {
            let name = format!("{}/{}", file.group, file.id);
            let content = client.content(&self.servers, file)?;
            Ok(RemoteFile { name, content, is_followed: *is_followed })
        };
        self.files.iter().map(fetch).collect()
    }

    /// A missing data id is only a warning, as in Java. One that cannot be parsed is an error,
    /// which `optional:` does not excuse.
    pub(super) fn documents(
        &self,
        files: &[RemoteFile],
        import: &Import,
        reader: &mut Reader<'_>,
    ) -> RemoteDocuments {
        if files.iter().all(|file| file.content.is_none()) {
            let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
            let names = names.join(" or ");
            let message = format!("{} is empty: the namespace has no {names}", import.name());
            let help = "check the namespace's id, the group and the data id";
            reader.report(
                Diagnostic::warning("import", message).at_known_key(&import.entry).help(help),
            );
        }
        let mut general = Vec::new();
        for RemoteFile { name, content, .. } in files {
            let Some(content) = content else { continue };
            let id = name.split_once('/').map_or(name.as_str(), |(_, id)| id);
            let format = Format::of_name(id).unwrap_or(self.format);
            match syntax::parse(&format!("Nacos: {name}"), content, format) {
                Ok(documents) => general.extend(documents),
                Err(error) => reader.report(*error),
            }
        }
        let profile_specific =
            if self.prefers_remote { std::mem::take(&mut general) } else { Vec::new() };
        RemoteDocuments { general, profile_specific }
    }
}

fn own<C: Codec>(key: &str, reader: &mut Reader<'_>) -> Option<C::Value> {
    reader.get::<C>(&key::join(PREFIX, key))
}

/// A key under `spring.cloud.nacos.config`, or else under `spring.cloud.nacos`.
fn shared<C: Codec>(key: &str, reader: &mut Reader<'_>) -> Option<C::Value> {
    own::<C>(key, reader).or_else(|| reader.get::<C>(&format!("spring.cloud.nacos.{key}")))
}

fn servers(reader: &mut Reader<'_>) -> Vec<Server> {
    let context = shared::<UrlPath>("context-path", reader).unwrap_or_else(|| "/nacos".to_owned());
    let context = context.trim_end_matches('/');
    let base = |url: &ServerUrl| format!("{url}{}", if url.path.is_empty() { context } else { "" });
    let urls = match shared::<List<Url<8848>>>("server-addr", reader) {
        Some(urls) => urls.iter().map(base).collect(),
        None => vec![format!("http://127.0.0.1:8848{context}")],
    };
    let login = shared::<Text>("username", reader).zip(shared::<Password>("password", reader));
    urls.into_iter().map(|url| Server { url, login: login.clone() }).collect()
}

/// The shared data ids and then the extensions, each with its group and its `refresh`.
fn listed_files(reader: &mut Reader<'_>) -> Vec<(String, String, bool)> {
    let refreshable = own::<List<Text>>("refreshable-dataids", reader).unwrap_or_default();
    let mut files = Vec::new();
    for list in ["shared-dataids", "shared-configs", "ext-config", "extension-configs"] {
        let list = key::join(PREFIX, list);
        for entry in reader.properties.find_list(&list) {
            for id in reader.read::<List<Text>>(Some(&Node::leaf(entry))).unwrap_or_default() {
                let refresh = refreshable.contains(&id);
                files.push((id, DEFAULT_GROUP.to_owned(), refresh));
            }
        }
        for index in 0.. {
            let Some(id) = reader.get::<Text>(&format!("{list}[{index}].data-id")) else { break };
            let group = reader.get::<Text>(&format!("{list}[{index}].group"));
            let refresh = reader.get::<Flag>(&format!("{list}[{index}].refresh")) == Some(true);
            files.push((id, group.unwrap_or_else(|| DEFAULT_GROUP.to_owned()), refresh));
        }
    }
    files
}

/// The application's own data ids, weakest first.
fn own_ids(ending: &str, profiles: &[String], reader: &mut Reader<'_>) -> Vec<String> {
    let name = own::<Text>("prefix", reader)
        .or_else(|| own::<Text>("name", reader))
        .or_else(|| reader.get::<Text>("spring.application.name"))
        .unwrap_or_else(|| "application".to_owned());
    let by_profile = profiles.iter().map(|profile| format!("{name}-{profile}.{ending}"));
    [name.clone(), format!("{name}.{ending}")].into_iter().chain(by_profile).collect()
}
