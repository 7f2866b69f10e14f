//! `.properties`, and through it placeholders, profile expressions, keys and values.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    riband_fuzz::exercise(bytes, riband_config::Format::Properties);
});
