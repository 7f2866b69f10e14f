//! Finds the documents that are active: local files under the right profiles, remote imports and the
//! environment.

use std::path::PathBuf;
use std::rc::Rc;

use riband_core::settings::DiscoverySettings;

use super::files::Files;
use super::pass::{Pass, PassOutput};
use super::{Loader, profiles};
use crate::diagnostic::Diagnostic;
use crate::entry::Document;
use crate::placeholder::Properties;
use crate::remote::{self, RemoteConfig};
use crate::spring::SpringApplication;
use crate::syntax::{self, Format};
use crate::value::Reader;
use crate::{apply, keys};

/// The active documents, and what was learnt while finding them.
pub(super) struct ActiveDocuments {
    pub(super) properties: Properties,
    pub(super) files: Vec<PathBuf>,
    pub(super) profiles: Vec<String>,
    pub(super) remote: RemoteConfig,
    pub(super) diagnostics: Vec<Diagnostic>,
}

impl Loader {
    /// Finds the active documents. Files can activate profiles and profiles select files, so the
    /// inputs are gone over until the profiles stop changing. Remote imports are read last.
    pub(super) fn active_documents(&self, previous: &RemoteConfig) -> ActiveDocuments {
        const MAX_PASSES: usize = 8;
        let mut diagnostics = Vec::new();
        let environment = &self.environment_documents(&mut diagnostics)[..];
        let spring = self.spring.as_ref();
        let mut files = Files::new(spring, environment);
        let mut pass = |earlier: &[Rc<Document>], profiles: Option<&[String]>| {
            let output = PassOutput::default();
            Pass { files: &mut files, environment, earlier, profiles, output }
                .run(spring, &self.inputs)
        };
        let all = |output: &PassOutput| {
            Properties::new([&output.layers.documents(&[]), environment].concat())
        };

        let mut output = pass(&[], None);
        let mut reader = Reader { properties: &all(&output), diagnostics: &mut diagnostics };
        let mut profiles = profiles::active(&self.profiles, &mut reader);
        // Before Spring Boot 2.4, a profile's own file could include further profiles.
        for _ in 0..MAX_PASSES {
            output = pass(&output.layers.documents(&[]), Some(&profiles));
            let mut reader = Reader { properties: &all(&output), diagnostics: &mut diagnostics };
            let known = profiles.len();
            profiles::add(profiles::included(&mut reader), &mut profiles, &mut reader);
            if profiles.len() == known {
                break;
            }
        }
        diagnostics.append(&mut output.diagnostics);

        let mut reader = Reader { properties: &all(&output), diagnostics: &mut diagnostics };
        for import in remote::implied(&output.layers.imports, &mut reader) {
            output.layers.push_remote(import, 0);
        }
        let context = remote::Context {
            fetcher: self.fetcher.as_ref(),
            profiles: &profiles,
            previous,
            discovery: &|| local_discovery(&all(&output)),
        };
        let (mut fetched, remote) = remote::read(&output.layers.imports, &context, &mut reader);
        for documents in
            fetched.iter_mut().flat_map(|it| [&mut it.general, &mut it.profile_specific])
        {
            documents
                .retain(|document| profiles::is_active(document, Some(&profiles), &mut reader));
        }
        // An unused profile is no mistake if a file activates it only for Java beans, or if a
        // server may have documents for it.
        let has_choice = !self.profiles.is_empty() || !output.conditions.is_empty();
        let has_remote = fetched.iter().any(|it| it.general.len() + it.profile_specific.len() > 0)
            || reader.diagnostics.iter().any(|found| found.code == "import");
        if has_choice && !has_remote {
            profiles::report_unused(&profiles, &output.conditions, &files.all_paths(), &mut reader);
        }
        let properties =
            Properties::new([&output.layers.documents(&fetched), environment].concat());
        ActiveDocuments { properties, files: files.paths, profiles, remote, diagnostics }
    }

    fn environment_documents(&self, diagnostics: &mut Vec<Diagnostic>) -> Vec<Rc<Document>> {
        const JSON: &str = "SPRING_APPLICATION_JSON";
        let mut documents = vec![Rc::new(Document::environment(self.environment.clone()))];
        let from_command_line = self.spring.as_ref().and_then(SpringApplication::json);
        if let Some(json) = from_command_line.or(self.environment.get(JSON)) {
            match syntax::parse(JSON, json.as_bytes(), Format::Yaml) {
                Ok(parsed) => documents.extend(parsed),
                Err(error) => diagnostics.push(*error),
            }
        }
        self.spring.iter().for_each(|spring| spring.add_command_line(&mut documents));
        documents
    }
}

/// The registries that the local files set up, in which a Config Server can be looked up.
fn local_discovery(properties: &Properties) -> DiscoverySettings {
    // Whatever is wrong with the keys is reported when they are read with the remote ones.
    let diagnostics = &mut Vec::new();
    let mut binder = apply::apply(Reader { properties, diagnostics });
    keys::registration::finish(&mut binder);
    binder.settings.discovery
}
