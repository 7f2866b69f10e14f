//! Writes settings as a native TOML file.

use std::collections::BTreeMap;

use riband_core::settings::{Secret, ServerUrl, Settings};

use crate::fields::{global_values, service_values};
use crate::value::{DisplayValue, format_time};

/// Settings as a `riband.toml` that loads to equal settings.
///
/// ```
/// # use riband_config::{Format, Loader, NativeFile};
/// let loaded = Loader::new().text("a", "ribbon.ReadTimeout=2000", Format::Properties).load()?;
/// assert_eq!(NativeFile::new(&loaded.settings).text, "[riband.default]\nread-timeout = \"2s\"\n");
/// # Ok::<(), riband_config::ConfigError>(())
/// ```
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct NativeFile {
    /// The file. It has a placeholder wherever the settings have a secret.
    pub text: String,
    /// The environment variables that those placeholders need.
    pub secrets: BTreeMap<String, Secret>,
}

impl NativeFile {
    /// Writes only what `settings` state, so that riband still adapts where they are silent.
    pub fn new(settings: &Settings) -> Self {
        let mut file = Self::default();
        file.table("riband.default", service_values(&settings.default));
        for (name, service) in &settings.services {
            let mut values = service_values(service);
            // A table with no keys would name no service.
            if values.is_empty() {
                values.push(("url", DisplayValue::text("")));
            }
            file.table(&format!("riband.services.{}", name_key(name.as_str())), values);
        }
        let mut sections = BTreeMap::<_, Vec<_>>::new();
        for (key, value) in global_values(settings) {
            let (section, key) = key.split_once('.').unwrap_or((key, ""));
            sections.entry(section).or_default().push((key, value));
        }
        for (section, values) in sections {
            file.table(&format!("riband.{section}"), values);
        }
        if !file.secrets.is_empty() {
            let names: String = file.secrets.keys().map(|name| format!("#   {name}\n")).collect();
            file.text.insert_str(0, &format!("# Set these secrets in the environment:\n{names}\n"));
        }
        file
    }

    fn table(&mut self, heading: &str, values: Vec<(&str, DisplayValue)>) {
        if values.is_empty() {
            return;
        }
        let gap = if self.text.is_empty() { "" } else { "\n" };
        self.text += &format!("{gap}[{heading}]\n");
        for (key, value) in values {
            let value = self.value(&value, &format!("{heading}.{key}"));
            self.text += &format!("{key} = {value}\n");
        }
    }

    fn value(&mut self, value: &DisplayValue, key: &str) -> String {
        match value {
            DisplayValue::Flag(_) | DisplayValue::Number(_) => value.to_string(),
            DisplayValue::Time(time) => string(&format_time(*time)),
            DisplayValue::Text(text) if crate::mask::urls_in(text) != *text => {
                string(&self.placeholder(key, &escape(text)))
            }
            DisplayValue::Text(text) => string(&escape(text)),
            DisplayValue::Secret(secret) => {
                string(&self.placeholder(key, &escape(secret.expose())))
            }
            DisplayValue::Url(url) => string(&self.url(url, key)),
            DisplayValue::List(items) => {
                let has_tables = items.iter().any(|item| matches!(item, DisplayValue::Table(_)));
                let items: Vec<_> = items.iter().map(|item| self.value(item, key)).collect();
                if has_tables {
                    format!("[\n  {},\n]", items.join(",\n  "))
                } else {
                    format!("[{}]", items.join(", "))
                }
            }
            DisplayValue::Map(entries) => {
                self.inline_table(entries.iter().map(|(name, value)| (name_key(name), value)), key)
            }
            DisplayValue::Table(members) => self
                .inline_table(members.iter().map(|(name, value)| ((*name).to_owned(), value)), key),
        }
    }

    /// The URL, with a placeholder for any credentials.
    fn url(&mut self, url: &ServerUrl, key: &str) -> String {
        let (public, whole) = (escape(&url.to_string()), url.expose());
        let written = whole.split_once("://").and_then(|(_, rest)| rest.split_once('@'));
        let Some((credentials, _)) = written.filter(|_| url.credentials.is_some()) else {
            return public;
        };
        public.replacen("://", &format!("://{}@", self.placeholder(key, credentials)), 1)
    }

    fn inline_table<'v>(
        &mut self,
        pairs: impl Iterator<Item = (String, &'v DisplayValue)>,
        key: &str,
    ) -> String {
        let pairs = pairs.map(|(name, value)| {
            format!("{name} = {}", self.value(value, &format!("{key}.{name}")))
        });
        format!("{{ {} }}", pairs.collect::<Vec<_>>().join(", "))
    }

    /// Keeps a secret out of the file.
    fn placeholder(&mut self, key: &str, secret: &str) -> String {
        let words = key.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let mut name =
            format!("SECRET_{}", words.skip(1).collect::<Vec<_>>().join("_").to_uppercase());
        if self.secrets.contains_key(&name) {
            name += &format!("__{}", self.secrets.len());
        }
        self.secrets.insert(name.clone(), secret.into());
        format!("${{{name}}}")
    }
}

/// Stops text from being read as a placeholder.
fn escape(text: &str) -> String {
    text.replace("${", "\\${")
}

/// A TOML string on one line. JSON's escapes are TOML's too, except that JSON leaves DEL bare.
fn string(text: &str) -> String {
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}

fn name_key(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    if is_bare && !name.is_empty() { name.to_owned() } else { string(name) }
}
