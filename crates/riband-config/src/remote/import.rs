//! An import from a configuration server, and the documents that it yields.

use std::rc::Rc;

use crate::entry::{Document, Entry};
use crate::mask;

pub(super) const CONFIG_SERVER: &str = "configserver:";
pub(super) const NACOS: &str = "nacos:";

#[derive(Clone)]
pub(crate) struct Import {
    /// Such as `configserver:http://host` or `nacos:orders.yml`. A scheme alone may also stand for
    /// `bootstrap` keys.
    pub(crate) location: String,
    pub(crate) is_optional: bool,
    pub(crate) entry: Rc<Entry>,
}

/// The documents of one import, each list weakest first.
#[derive(Default)]
pub(crate) struct RemoteDocuments {
    /// These beat the importing file, but not its `-<profile>` variants.
    pub(crate) general: Vec<Rc<Document>>,
    /// These beat the variants too.
    pub(crate) profile_specific: Vec<Rc<Document>>,
}

impl Import {
    pub(crate) fn is_nacos(&self) -> bool {
        self.location.starts_with(NACOS)
    }

    /// An option after the `?`.
    pub(super) fn option(&self, name: &str) -> Option<String> {
        let (_, query) = self.location.split_once('?')?;
        let query = query.split(',').next()?;
        let found = form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name);
        found.map(|(_, value)| value.into_owned())
    }

    /// What messages call it.
    pub(super) fn name(&self) -> String {
        match self.location.as_str() {
            CONFIG_SERVER => "the Config Server".to_owned(),
            NACOS => "the configuration in Nacos".to_owned(),
            // An `@` in a data id is a build's token, not the end of a password.
            location if location.starts_with(NACOS) => {
                let data_id = location.split('?').next().unwrap_or(location);
                format!("the import {}", mask::urls_in(data_id))
            }
            location => format!("the import {}", mask::urls(location)),
        }
    }
}
