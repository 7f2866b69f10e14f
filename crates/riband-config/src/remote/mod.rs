//! Configuration that lives on a server.

mod config_server;
mod nacos;

use std::io;
use std::rc::Rc;

use http::{Request, Response};

use crate::diagnostic::Diagnostic;
use crate::entry::{Document, Entry};
use crate::mask;
use crate::value::{Flag, Reader};

const MISSING: &str = "settings made there are missing here";

/// Sends the requests for remote configuration. This crate opens no connection itself.
pub trait Fetcher: Send + Sync {
    /// Sends one request, whose URL is absolute, and waits for the whole response. It must give up
    /// after a bounded time, and past [`MAX_FILE_BYTES`](crate::MAX_FILE_BYTES).
    ///
    /// # Errors
    /// With the cause, if there was no response. It is shown to the user.
    fn fetch(&self, request: Request<Vec<u8>>) -> io::Result<Response<Vec<u8>>>;
}

impl<F> Fetcher for F
where
    F: Fn(Request<Vec<u8>>) -> io::Result<Response<Vec<u8>>> + Send + Sync,
{
    fn fetch(&self, request: Request<Vec<u8>>) -> io::Result<Response<Vec<u8>>> {
        self(request)
    }
}

/// An import of something other than a file.
pub(crate) struct Import {
    /// Such as `configserver:http://host` or `nacos:orders.yml`.
    pub(crate) location: String,
    pub(crate) is_optional: bool,
    pub(crate) entry: Rc<Entry>,
}

type Documents = Vec<Rc<Document>>;

/// Why a source gave no documents.
enum Failure {
    /// A cause, for the user.
    Unavailable(String),
    /// What it sent cannot be parsed, which `optional:` does not excuse.
    Faulty(Box<Diagnostic>),
}

/// What reading a source takes.
struct Session<'a, 'r> {
    fetcher: &'a dyn Fetcher,
    profiles: &'a [String],
    reader: &'a mut Reader<'r>,
    nacos: Option<nacos::Client>,
}

/// The documents of the imports, and of the servers that `bootstrap` keys name, each with its
/// position among the local documents. Those of `bootstrap` keys go at the `end`.
pub(crate) fn read(
    imports: &[(usize, Import)],
    end: usize,
    profiles: &[String],
    fetcher: Option<&dyn Fetcher>,
    reader: &mut Reader<'_>,
) -> Vec<(usize, Documents)> {
    let is_imported =
        |scheme| imports.iter().any(|(_, import)| import.location.starts_with(scheme));
    let mut implied = Vec::new();
    if !is_imported(config_server::SCHEME) {
        implied.extend(config_server::implied(reader));
    }
    if !is_imported(nacos::SCHEME) {
        implied.extend(nacos::implied(reader));
    }
    let stated = imports.iter().map(|(position, import)| (*position, import));
    let mut wanted: Vec<_> = stated.chain(implied.iter().map(|import| (end, import))).collect();
    wanted.retain(|(_, import)| import.is_wanted(reader));

    let Some(fetcher) = fetcher else {
        for (_, import) in wanted {
            reader.report(import.skipped().help("riband check reads it only with --fetch"));
        }
        return Vec::new();
    };
    let mut session = Session { fetcher, profiles, reader, nacos: None };
    wanted.into_iter().map(|(position, import)| (position, session.read(import))).collect()
}

impl Import {
    /// Whether it is switched on and of a kind that riband reads.
    fn is_wanted(&self, reader: &mut Reader<'_>) -> bool {
        let switch = if self.location.starts_with(config_server::SCHEME) {
            "spring.cloud.config.enabled"
        } else if self.location.starts_with(nacos::SCHEME) {
            "spring.cloud.nacos.config.enabled"
        } else {
            let help = "riband imports only files, configtree:, configserver: and nacos:";
            reader.report(self.skipped().help(help));
            return false;
        };
        reader.get::<Flag>(switch) != Some(false)
    }

    fn name(&self) -> String {
        match self.location.as_str() {
            config_server::SCHEME => "the Config Server".to_owned(),
            nacos::SCHEME => "the configuration in Nacos".to_owned(),
            // An `@` in a data id is a build's token, not the end of a password.
            location if location.starts_with(nacos::SCHEME) => {
                let data_id = location.split('?').next().unwrap_or(location);
                format!("the import {}", mask::urls_in(data_id))
            }
            location => format!("the import {}", mask::urls(location)),
        }
    }

    fn skipped(&self) -> Diagnostic {
        let message = format!("{} was not read", self.name());
        Diagnostic::warning("import", message).at_key(&self.entry).note(MISSING)
    }
}

impl Session<'_, '_> {
    fn read(&mut self, import: &Import) -> Documents {
        let fetched = match import.location.strip_prefix(config_server::SCHEME) {
            Some(servers) => config_server::fetch(servers, import, self),
            None => nacos::fetch(&import.location[nacos::SCHEME.len()..], self),
        };
        let diagnostic = match fetched {
            Ok(documents) => return self.note_nested_imports(documents),
            Err(Failure::Faulty(error)) => *error,
            Err(Failure::Unavailable(cause)) => {
                let message = format!("{} was not read: {cause}", import.name());
                let diagnostic = if import.is_optional {
                    Diagnostic::warning("import", message).note(MISSING)
                } else {
                    Diagnostic::error("import", message).help("check its address and credentials")
                };
                diagnostic.at_key(&import.entry)
            }
        };
        self.reader.report(diagnostic);
        Vec::new()
    }

    fn note_nested_imports(&mut self, documents: Documents) -> Documents {
        for entry in
            documents.iter().flat_map(|document| document.find_list("spring.config.import"))
        {
            let warning = Diagnostic::warning("import", "an import on a server was not read");
            self.reader.report(warning.at_key(entry).help("move it to a local file"));
        }
        documents
    }

    /// The response to a request, or the cause of there being none.
    fn send(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<Response<Vec<u8>>, String> {
        let request = request.body(body).map_err(|_| "a name or a credential cannot be sent")?;
        self.fetcher.fetch(request).map_err(|error| mask::urls_in(&error.to_string()))
    }
}
