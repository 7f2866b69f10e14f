//! Prints every key of a configuration as JSON, secrets included.
//!
//! Usage: `flatten FILE_OR_FOLDER [PROFILE...]`

use riband_config::Loader;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("usage: flatten FILE_OR_FOLDER [PROFILE...]")?;
    let keys = Loader::new().file(path).profiles(arguments).process_env().properties()?;
    println!("{}", serde_json::to_string_pretty(&keys)?);
    Ok(())
}
