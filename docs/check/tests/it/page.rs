//! The repository's Markdown files, as a forge reads them.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

pub(crate) struct Page {
    /// From the repository's root.
    pub(crate) path: PathBuf,
    /// Where its links and images point.
    pub(crate) links: Vec<String>,
    pub(crate) anchors: Vec<String>,
    pub(crate) samples: Vec<Sample>,
}

/// A fenced block.
pub(crate) struct Sample {
    pub(crate) language: String,
    pub(crate) text: String,
}

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

impl Page {
    pub(crate) fn all() -> Vec<Self> {
        let mut pages = Vec::new();
        let mut folders = vec![root().to_owned()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
                let name = entry.file_name().to_string_lossy().into_owned();
                if name.starts_with('.') || name == "target" || name == "node_modules" {
                    continue;
                }
                if entry.file_type().unwrap().is_dir() {
                    folders.push(entry.path());
                } else if name.ends_with(".md") {
                    pages.push(Self::read(&entry.path()));
                }
            }
        }
        pages
    }

    pub(crate) fn read(file: &Path) -> Self {
        let path = file.strip_prefix(root()).unwrap().to_owned();
        let mut page = Self { path, links: Vec::new(), anchors: Vec::new(), samples: Vec::new() };
        let markdown = fs::read_to_string(file).unwrap();
        let mut events = Parser::new_ext(&markdown, Options::ENABLE_TABLES);
        while let Some(event) = events.next() {
            let Event::Start(tag) = event else { continue };
            match &tag {
                Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                    page.links.push(dest_url.to_string());
                }
                Tag::Heading { .. } => page.anchors.push(anchor(&text_of(&tag, &mut events))),
                Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                    let language = info.split(',').next().unwrap_or_default().to_owned();
                    page.samples.push(Sample { language, text: text_of(&tag, &mut events) });
                }
                _ => {}
            }
        }
        page
    }

    /// Whether it is a page under `docs` or a README at the root.
    pub(crate) fn is_manual(&self) -> bool {
        self.path.starts_with("docs") || self.path.to_string_lossy().starts_with("README")
    }
}

/// The text from here to the end of `tag`.
fn text_of<'a>(tag: &Tag<'_>, events: impl Iterator<Item = Event<'a>>) -> String {
    let mut whole = String::new();
    for event in events.take_while(|event| *event != Event::End(tag.to_end())) {
        if let Event::Text(text) | Event::Code(text) = event {
            whole.push_str(&text);
        }
    }
    whole
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |letter: char| letter.is_alphanumeric() || matches!(letter, ' ' | '-' | '_');
    heading.to_lowercase().replace(|letter| !is_kept(letter), "").replace(' ', "-")
}
