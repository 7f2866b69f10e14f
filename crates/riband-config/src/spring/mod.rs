//! Reads configuration on behalf of a Spring application that goes on running beside riband.

mod feign;
mod ignored_keys;
mod libraries;
mod properties;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use riband_core::settings::Settings;

pub use feign::FeignClient;
pub(crate) use ignored_keys::ignored_entries;
pub use libraries::{Gateway, Libraries};
pub use properties::SpringProperties;

use crate::diagnostic::Diagnostic;
use crate::entry::{Document, Entry, Source};
use crate::origin::Origins;
use crate::placeholder::Properties;

/// The folder that stands for the root of the class path.
pub(crate) const CLASS_PATH: &str = "classpath:";

/// The files that are packaged with an application.
pub trait ClassPath: Send + Sync {
    /// The content of a file such as `config/application.yml`, if there is one.
    fn read(&self, name: &str) -> Option<io::Result<Vec<u8>>>;
}

/// What a Spring application is started with. See [`Loader::spring`](crate::Loader::spring).
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct SpringApplication {
    /// What `classpath:` refers to.
    pub class_path: Option<Arc<dyn ClassPath>>,
    /// The libraries, which decide what keys are read.
    pub libraries: Libraries,
    /// The environment variables that its command sets, which beat the loader's.
    pub variables: Vec<(String, String)>,
    /// The JVM's `-Dkey=value` options, which beat the environment.
    pub system_properties: Vec<(String, String)>,
    /// The application's `--key=value` arguments, which beat everything.
    pub arguments: Vec<(String, String)>,
    /// Whether to read the files that Spring would, below the loader's own inputs: those on the
    /// class path and in the working folder, or else those in `spring.config.location`.
    pub searches_usual_places: bool,
    /// Whether the program is known to be Java, whose clients have read timeouts of their own.
    pub is_java: bool,
    /// Whether it has a `@LoadBalanced` RestTemplate, RestClient or WebClient. In Java, Feign's and
    /// Ribbon's timeouts do not apply to those.
    pub has_load_balanced_client: bool,
    /// The `@FeignClient` annotations in its classes.
    pub feign_clients: Vec<FeignClient>,
}

impl SpringApplication {
    /// `SPRING_APPLICATION_JSON` as the command line gives it, which replaces the variable.
    pub(crate) fn json(&self) -> Option<&String> {
        let mut all = self.system_properties.iter().chain(&self.arguments);
        all.rfind(|(key, _)| key == "spring.application.json").map(|(_, json)| json)
    }

    /// Adds the command line to the environment and the JSON in `documents`, in Spring's order.
    pub(crate) fn add_command_line(&self, documents: &mut Vec<Rc<Document>>) {
        documents.insert(1, document("system properties", &self.system_properties));
        documents.push(document("the command line", &self.arguments));
    }

    /// What the libraries assume where nothing is said.
    pub(crate) fn defaults(&self) -> Rc<Document> {
        // Any of its keys selects Eureka, with its default address.
        let eureka = [("eureka.client.region".to_owned(), "us-east-1".to_owned())];
        let has_eureka = self.libraries.has("spring-cloud-netflix-eureka-client");
        document("Spring's defaults", if has_eureka { &eureka } else { &[] })
    }

    /// Keeps riband's read timeouts from cutting off calls that work in Java.
    pub(crate) fn adjust_read_timeouts(
        &self,
        properties: &SpringProperties,
        settings: &mut Settings,
        origins: &mut Origins,
    ) {
        // Gateway, WebClient and RestTemplate have no default, so riband has none either.
        if self.is_java || self.libraries.gateway(properties).is_some() {
            settings.default.call.read_timeout.get_or_insert(Duration::ZERO);
        }
        let clients: Vec<_> = self.feign_clients.iter().map(|it| it.resolve(properties)).collect();
        for client in &clients {
            client.lengthen_read_timeout(settings, origins);
        }
        feign::remove_context_ids(&clients, settings, origins);
        if self.has_load_balanced_client {
            feign::limit_default_read_timeout(&clients, settings, origins);
        }
    }

    /// Warns if the profiles that were `chosen` for riband are not those that Java is given.
    pub(crate) fn check_profiles(
        &self,
        chosen: &[String],
        properties: &SpringProperties,
    ) -> Option<Diagnostic> {
        let active = properties.get("spring.profiles.active").unwrap_or("default");
        let are_same = active.split(',').map(str::trim).eq(chosen);
        (self.is_java && !chosen.is_empty() && !are_same).then(|| {
            Diagnostic::warning("ignored-in-java", "Java is given other profiles than --profile")
                .help("name the profiles only once: in --profile, the environment or the command")
        })
    }

    /// The names of Spring's files, without their endings, weakest first.
    pub(crate) fn file_stems(&self, environment: &Properties) -> Vec<String> {
        let get = |key| environment.find(key).map(|entry| entry.clean_value());
        // Since Spring Cloud 2020, which is version 3 of this library, it takes a starter or a key.
        let has_bootstrap =
            self.libraries.major_version("spring-cloud-context").is_none_or(|it| it < 3)
                || self.libraries.has("spring-cloud-starter-bootstrap")
                || get("spring.cloud.bootstrap.enabled").is_some()
                || get("spring.config.use-legacy-processing").is_some();
        let has_bootstrap = has_bootstrap && get("spring.cloud.bootstrap.enabled") != Some("false");
        let bootstrap = get("spring.cloud.bootstrap.name").unwrap_or("bootstrap");
        let names = get("spring.config.name").unwrap_or("application").split(',');
        let stems = has_bootstrap.then_some(bootstrap).into_iter().chain(names);
        stems.map(|stem| stem.trim().to_owned()).collect()
    }

    /// The folders to search, and then a document that imports the locations that the user named.
    pub(crate) fn locations(&self, environment: &Properties) -> (Vec<&'static str>, Document) {
        let replacing = environment.find("spring.config.location");
        let additional = environment.find("spring.config.additional-location");
        let import = |(at, entry): (usize, &Rc<Entry>)| Entry {
            key: format!("spring.config.import[{at}]"),
            value: entry.value.replace(';', ","),
            ..Entry::clone(entry)
        };
        let named = replacing.into_iter().chain(additional).enumerate().map(import);
        let folders = if replacing.is_some() { Vec::new() } else { vec![CLASS_PATH, "."] };
        (folders, Document::new(named))
    }
}

fn document(name: &str, properties: &[(String, String)]) -> Rc<Document> {
    let source = Source::new(name, String::new());
    let entry = |(key, value): &(String, String)| Entry::bare(&source, key.clone(), value.clone());
    Rc::new(Document::new(properties.iter().map(entry)))
}

/// Leaves out the properties, which may hold passwords.
impl fmt::Debug for SpringApplication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpringApplication")
            .field("libraries", &self.libraries)
            .finish_non_exhaustive()
    }
}
