//! Finds out what a configuration would say after an edit, without touching its files.

use std::rc::Rc;

use riband_core::settings::Settings;

use super::Loader;
use crate::apply;
use crate::diagnostic::Severity;
use crate::entry::{Document, Entry, Source, Style};
use crate::origin::{Origin, Origins};
use crate::placeholder::Properties;
use crate::value::Reader;

/// A copy of a configuration's keys in memory, from [`Loader::draft`].
///
/// Removing a key can uncover a weaker one, or switch off something that the key implied. Only
/// reading the edited keys again shows all of that.
#[derive(Debug, Clone)]
pub struct Draft {
    /// Weakest first.
    documents: Vec<Rc<Document>>,
}

impl Loader {
    /// Reads everything once, so that any number of edits can be tried on it.
    #[doc(hidden)]
    pub fn draft(&self) -> Draft {
        Draft { documents: self.active_documents(&Default::default()).properties.documents }
    }
}

impl Draft {
    /// Deletes the key that `origin` points at.
    pub fn remove(&mut self, origin: &Origin) {
        self.edit(origin, |_| None);
    }

    /// Gives the key that `origin` points at another value.
    pub fn replace(&mut self, origin: &Origin, value: &str) {
        self.edit(origin, |old| {
            Some(Entry { value: value.to_owned(), style: Style::Bare, ..old.clone() })
        });
    }

    /// Adds a key after all the others.
    pub fn add(&mut self, key: &str, value: &str) {
        let source = Source::new("the added key", String::new());
        let entry = Entry::bare(&source, key.to_owned(), value.to_owned());
        self.documents.push(Rc::new(Document::new([entry])));
    }

    /// What the keys say now, or `None` if the edits have made one of them unusable.
    pub fn read(&self) -> Option<(Settings, Origins)> {
        let (properties, mut diagnostics) = (Properties::new(self.documents.clone()), Vec::new());
        let binder =
            apply::apply(Reader { properties: &properties, diagnostics: &mut diagnostics });
        let (origins, settings) = (Origins::new(&binder), binder.settings);
        let is_usable = diagnostics.iter().all(|found| found.severity != Severity::Error);
        is_usable.then_some((settings, origins))
    }

    fn edit(&mut self, origin: &Origin, change: impl Fn(&Entry) -> Option<Entry>) {
        for document in &mut self.documents {
            let mut edited = Document::new(document.entries.iter().filter_map(|entry| {
                if Origin::of(entry) == *origin { change(entry) } else { Some(Entry::clone(entry)) }
            }));
            edited.is_environment = document.is_environment;
            *document = Rc::new(edited);
        }
    }
}
