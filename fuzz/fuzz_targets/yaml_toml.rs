//! The flattening of YAML and TOML: aliases, merges, spans and limits.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    riband_fuzz::exercise(bytes, riband_config::Format::Yaml);
    riband_fuzz::exercise(bytes, riband_config::Format::Toml);
});
