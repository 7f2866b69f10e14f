//! Configuration that lives on a server.
//!
//! An import and the local keys give a query, the server answers it with files, and those are
//! parsed into documents. Queries and answers are kept in a [`RemoteConfig`], for polling and for
//! reloads while a server is down.

mod config_server;
mod fetcher;
mod import;
mod nacos;
mod nacos_client;
mod snapshot;

use std::sync::Arc;

use riband_core::settings::DiscoverySettings;

pub use fetcher::Fetcher;
pub(crate) use import::{Import, RemoteDocuments};
pub use snapshot::RemoteConfig;

use crate::diagnostic::Diagnostic;
use crate::value::{Flag, Reader};
use fetcher::RemoteFile;
use import::{CONFIG_SERVER, NACOS};
use snapshot::{Query, RemoteSource};

const MISSING: &str = "settings made there are missing here";

/// What reading remote sources takes besides the local keys.
pub(crate) struct Context<'a> {
    pub(crate) fetcher: Option<&'a Arc<dyn Fetcher>>,
    pub(crate) profiles: &'a [String],
    /// The load before this one.
    pub(crate) previous: &'a RemoteConfig,
    /// The registries that the local files set up. It is called only if a server is looked up.
    pub(crate) discovery: &'a dyn Fn() -> DiscoverySettings,
}

/// The imports that `bootstrap` keys stand for, unless `stated` has one of that kind.
pub(crate) fn implied(stated: &[Import], reader: &mut Reader<'_>) -> Vec<Import> {
    let lacks = |scheme| !stated.iter().any(|import| import.location.starts_with(scheme));
    let config_server = lacks(CONFIG_SERVER).then(|| config_server::implied(reader));
    let nacos = lacks(NACOS).then(|| nacos::implied(reader));
    [config_server, nacos].into_iter().flatten().flatten().collect()
}

/// The documents of each import, in the same order.
pub(crate) fn read(
    imports: &[Import],
    context: &Context<'_>,
    reader: &mut Reader<'_>,
) -> (Vec<RemoteDocuments>, RemoteConfig) {
    let tokens = &context.previous.nacos_tokens;
    let mut nacos = context.fetcher.map(|fetcher| nacos_client::Client::new(&**fetcher, tokens));
    let mut sources = Vec::new();
    let mut read = |import: &Import| {
        if !is_switched_on(import, reader) {
            return None;
        }
        let Some((fetcher, nacos)) = context.fetcher.zip(nacos.as_mut()) else {
            reader.report(skipped(import).help("riband check reads it only with --fetch"));
            return None;
        };
        let query = query(import, context, reader);
        let answer = match query.fetch(&**fetcher, nacos) {
            Ok(answer) => Some(answer),
            Err(cause) => {
                let earlier = context.previous.predecessor(import, &query, imports);
                last_good_answer(import, &query, &cause, earlier, reader)
            }
        };
        let documents = answer.as_ref().map(|answer| match &query {
            Query::ConfigServer(_) => config_server::documents(answer, context.profiles, reader),
            Query::Nacos(query) => query.documents(answer, import, reader),
        });
        let (location, name) = (import.location.clone(), import.name());
        sources.push(RemoteSource { location, name, query, answer });
        documents.inspect(|documents| report_nested_imports(documents, reader))
    };
    let documents = imports.iter().map(|import| read(import).unwrap_or_default()).collect();
    let (fetcher, nacos_tokens) = (context.fetcher.cloned(), Arc::clone(tokens));
    (documents, RemoteConfig { fetcher, sources, nacos_tokens })
}

/// Also false for a kind of import that riband does not read.
fn is_switched_on(import: &Import, reader: &mut Reader<'_>) -> bool {
    let switch = if import.location.starts_with(CONFIG_SERVER) {
        "spring.cloud.config.enabled"
    } else if import.is_nacos() {
        "spring.cloud.nacos.config.enabled"
    } else {
        let help = "riband imports only files, configtree:, configserver: and nacos:";
        reader.report(skipped(import).help(help));
        return false;
    };
    reader.get::<Flag>(switch) != Some(false)
}

fn skipped(import: &Import) -> Diagnostic {
    let message = format!("{} was not read", import.name());
    Diagnostic::warning("import", message).at_known_key(&import.entry).note(MISSING)
}

fn query(import: &Import, context: &Context<'_>, reader: &mut Reader<'_>) -> Query {
    if import.is_nacos() {
        return Query::Nacos(nacos::Query::new(import, context.profiles, reader));
    }
    let query = config_server::Query::new(import, context.profiles, context.discovery, reader);
    Query::ConfigServer(Box::new(query))
}

/// Reports a source that gave no answer, and returns its last good answer if that may be used
/// instead.
fn last_good_answer(
    import: &Import,
    query: &Query,
    cause: &str,
    earlier: Option<&RemoteSource>,
    reader: &mut Reader<'_>,
) -> Option<Vec<RemoteFile>> {
    let message = format!("{} was not read: {cause}", import.name());
    let must_answer = matches!(query, Query::ConfigServer(query) if query.fail_fast);
    let (diagnostic, answer) = match earlier {
        _ if must_answer || !import.is_optional => {
            (Diagnostic::error("import", message).help("check its address and credentials"), None)
        }
        None => (Diagnostic::warning("import", message).note(MISSING), None),
        Some(earlier) if earlier.query.asks_the_same_as(query) => {
            let warning = Diagnostic::warning("import", message);
            (warning.note("its last answer stays in force"), earlier.answer.clone())
        }
        // Going on would either drop its settings or apply another application's.
        Some(_) => {
            let note = "its last answer was for another name, profile, label or namespace";
            (Diagnostic::error("import", message).note(note), None)
        }
    };
    reader.report(diagnostic.at_known_key(&import.entry));
    answer
}

/// Warns of imports inside remote documents. riband does not follow them, and neither does Spring.
fn report_nested_imports(documents: &RemoteDocuments, reader: &mut Reader<'_>) {
    let documents = documents.general.iter().chain(&documents.profile_specific);
    for entry in documents.flat_map(|document| document.find_list("spring.config.import")) {
        let warning = Diagnostic::warning("import", "an import on a server was not read");
        reader.report(warning.at_known_key(entry).help("move it to a local file"));
    }
}
