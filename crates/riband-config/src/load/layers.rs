//! The order of local and remote documents.
//!
//! An import overrides the document that imports it. An import's profile-specific documents also
//! override the importing file's own `-<profile>` variants, so they are moved above those once the
//! variants have been added.

use std::ops::Range;
use std::rc::Rc;

use crate::entry::Document;
use crate::remote::{Import, RemoteDocuments};

/// Weakest first.
#[derive(Default)]
pub(super) struct Layers {
    layers: Vec<Layer>,
    pub(super) imports: Vec<Import>,
}

struct Layer {
    content: Content,
    /// The depth of the importing file, if this is to be raised above that file's variants.
    raise_at: Option<usize>,
}

enum Content {
    Local(Rc<Document>),
    /// The general documents of the import with this index.
    Remote(usize),
    /// Its profile-specific documents.
    RemoteForProfile(usize),
}

impl Layers {
    pub(super) fn len(&self) -> usize {
        self.layers.len()
    }

    pub(super) fn push(&mut self, document: Rc<Document>) {
        self.layers.push(Layer { content: Content::Local(document), raise_at: None });
    }

    /// Reserves places for the documents of a remote import, which a file at `depth` makes.
    pub(super) fn push_remote(&mut self, import: Import, depth: usize) {
        let index = self.imports.len();
        self.imports.push(import);
        self.layers.extend([
            Layer { content: Content::Remote(index), raise_at: None },
            Layer { content: Content::RemoteForProfile(index), raise_at: Some(depth) },
        ]);
    }

    /// Ends a group of files at `depth`. `plain` is the layers of the files themselves, and all that
    /// follows is from their variants.
    pub(super) fn end_group(&mut self, plain: Range<usize>, depth: usize) {
        for variant in &mut self.layers[plain.end..] {
            variant.raise_at = depth.checked_sub(1);
        }
        let raised = self.layers.extract_if(plain, |layer| layer.raise_at == Some(depth));
        let raised: Vec<_> = raised.map(|layer| Layer { raise_at: None, ..layer }).collect();
        self.layers.extend(raised);
    }

    /// The documents. `remote` has those of each import, or is empty while they are not known.
    pub(super) fn documents(&self, remote: &[RemoteDocuments]) -> Vec<Rc<Document>> {
        let documents = self.layers.iter().filter_map(|layer| match &layer.content {
            Content::Local(document) => Some(std::slice::from_ref(document)),
            Content::Remote(index) => Some(&remote.get(*index)?.general[..]),
            Content::RemoteForProfile(index) => Some(&remote.get(*index)?.profile_specific[..]),
        });
        documents.flatten().cloned().collect()
    }
}
