//! The generated documents are current.

use std::path::Path;
use std::{env, fs};

#[test]
fn generated_documents_are_current() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    for (name, text) in [
        ("keys.md", riband_config::key_reference()),
        ("riband.schema.json", riband_config::json_schema()),
    ] {
        if env::var_os("UPDATE_DOCS").is_some() {
            fs::write(docs.join(name), &text).unwrap();
        }
        let current = fs::read_to_string(docs.join(name)).unwrap().replace("\r\n", "\n") == text;
        assert!(
            current,
            "docs/{name} is stale: UPDATE_DOCS=1 cargo test -p riband-config generated"
        );
    }
}
