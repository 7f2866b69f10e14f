//! What every fuzz target asks of an input.

use riband_config::{Format, Loader, NativeFile, Report};

/// Loads `bytes`, prints what comes of it, and checks that the native file reads back.
pub fn exercise(bytes: &[u8], format: Format) {
    // An import would read files of this machine.
    let letters = bytes.iter().filter(|byte| byte.is_ascii_alphabetic());
    let letters: Vec<_> = letters.map(u8::to_ascii_lowercase).collect();
    if letters.windows(6).any(|word| word == b"import") {
        return;
    }

    let outcome = Loader::new().text("input", bytes, format).env([("PORT", "8080")]).load();
    let diagnostics = match &outcome {
        Ok(loaded) => &loaded.warnings,
        Err(error) => &error.errors,
    };
    for diagnostic in diagnostics {
        assert!(!diagnostic.render(false).contains('\u{1b}'));
        assert!(!diagnostic.to_string().contains('\n'));
    }
    let Ok(loaded) = outcome else { return };
    let report = Report::new(&loaded.settings, &loaded.origins).expect("loaded settings are valid");
    report.to_json();
    report.to_string();

    let native = NativeFile::new(&loaded.settings);
    let reread = Loader::new().text("native", native.text, Format::Toml).load();
    if let Err(error) = reread {
        assert!(error.errors.iter().all(|error| error.code != "syntax"), "{error}");
    }
}
