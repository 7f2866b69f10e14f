//! Where spans go and which are kept: riband's own settings, with OpenTelemetry's standard `OTEL_*`
//! variables filling the gaps.
//!
//! The variables are often meant for the application beside riband as well, so an unusable one is a
//! warning and never keeps the sidecar from starting. No value is quoted, as it may hold a key.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use riband::Uri;
use riband::header::{HeaderMap, HeaderName, HeaderValue};
use riband::settings::{ServerUrl, Settings};

use crate::failure::Failure;

const TRACES_PATH: &str = "/v1/traces";
const DEFAULT_ENDPOINT: &str = "http://localhost:4318";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const SERVICE_NAME: &str = "service.name";

pub(super) struct ExportOptions {
    /// It may hold credentials.
    pub(super) url: String,
    pub(super) headers: HeaderMap,
    pub(super) timeout: Duration,
    pub(super) ca_file: Option<PathBuf>,
    pub(super) resource: BTreeMap<String, String>,
    pub(super) sampler: Sampler,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Sampler {
    pub(super) ratio: f64,
    /// Whether the sampling decision in the caller's `traceparent`, if there is one, overrides the
    /// ratio.
    pub(super) is_parent_based: bool,
}

/// Looks up environment variables.
struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl ExportOptions {
    /// `None` if nothing asks for export.
    pub(super) fn new(
        settings: &Settings,
        lookup: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, Failure> {
        let (own, variables) = (&settings.telemetry, Variables(lookup));
        let own_url = own.otlp_endpoint.as_ref().map(url_of);
        let Some(url) = own_url.or_else(|| variables.endpoint()) else { return Ok(None) };
        // The variables' headers may hold credentials, which must reach only the collector that the
        // variables name.
        let is_other_collector = own.otlp_endpoint.as_ref().is_some_and(|own| {
            let named = variables.exporter("ENDPOINT").map(|url| url.parse::<ServerUrl>());
            named.is_some_and(|named| !named.is_ok_and(|named| named.server == own.server))
        });
        let exporter = |name| variables.exporter(name).filter(|_| !is_other_collector);

        let mut headers = HeaderMap::new();
        for (name, value) in pairs("OTEL_EXPORTER_OTLP_HEADERS", exporter("HEADERS")) {
            if add_header(&mut headers, &name, &value).is_none() {
                tracing::warn!(
                    "ignoring a header in OTEL_EXPORTER_OTLP_HEADERS that cannot be sent"
                );
            }
        }
        for (name, value) in &own.otlp_headers {
            add_header(&mut headers, name, value.expose())
                .ok_or_else(|| Failure::new(format!("the OTLP header {name:?} cannot be sent")))?;
        }
        let millis = exporter("TIMEOUT").and_then(|millis| millis.parse().ok());
        let ratio = own.trace_sample_ratio;
        let own_sampler = (ratio < 1.0).then_some(Sampler { ratio, is_parent_based: true });
        Ok(Some(Self {
            url,
            headers,
            timeout: millis.map_or(DEFAULT_TIMEOUT, Duration::from_millis),
            ca_file: exporter("CERTIFICATE").map(PathBuf::from),
            resource: variables.resource(settings),
            sampler: own_sampler.unwrap_or_else(|| variables.sampler()),
        }))
    }
}

impl Variables<'_> {
    /// A blank variable counts as unset.
    fn get(&self, name: &str) -> Option<String> {
        Some(self.0(name)?.trim().to_owned()).filter(|value| !value.is_empty())
    }

    fn word(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.to_ascii_lowercase())
    }

    /// An exporter's variable. The one for traces beats the one for all signals.
    fn exporter(&self, name: &str) -> Option<String> {
        let for_traces = self.get(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}"));
        for_traces.or_else(|| self.get(&format!("OTEL_EXPORTER_OTLP_{name}")))
    }

    fn endpoint(&self) -> Option<String> {
        let exporters = self.word("OTEL_TRACES_EXPORTER");
        let wants_otlp = exporters.map(|list| list.split(',').any(|name| name.trim() == "otlp"));
        if wants_otlp == Some(false) || self.word("OTEL_SDK_DISABLED").as_deref() == Some("true") {
            return None;
        }
        let url = self.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(|| {
            let default = wants_otlp.map(|_| DEFAULT_ENDPOINT.to_owned());
            let base = self.get("OTEL_EXPORTER_OTLP_ENDPOINT").or(default)?;
            Some(format!("{}{TRACES_PATH}", base.trim_end_matches('/')))
        })?;
        if self.exporter("PROTOCOL").is_some_and(|name| name.eq_ignore_ascii_case("grpc")) {
            tracing::warn!(
                "exporting no spans, as riband speaks OTLP over HTTP and not gRPC; \
                 name the collector's HTTP port in `riband.telemetry.otlp.endpoint`"
            );
            return None;
        }
        if !url.parse::<Uri>().is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https"))) {
            tracing::warn!("exporting no spans, as OTEL_EXPORTER_OTLP_ENDPOINT is no http(s) URL");
            return None;
        }
        Some(url)
    }

    fn resource(&self, settings: &Settings) -> BTreeMap<String, String> {
        const VARIABLE: &str = "OTEL_RESOURCE_ATTRIBUTES";
        let mut resource = BTreeMap::from_iter(pairs(VARIABLE, self.get(VARIABLE)));
        let name = (settings.telemetry.service_name.clone())
            .or_else(|| self.get("OTEL_SERVICE_NAME"))
            .or_else(|| resource.remove(SERVICE_NAME))
            .or_else(|| settings.registration.name.clone());
        resource.insert(SERVICE_NAME.into(), name.unwrap_or_else(|| "riband".into()));
        resource
    }

    fn sampler(&self) -> Sampler {
        let name = self.word("OTEL_TRACES_SAMPLER");
        let name = name.as_deref().unwrap_or("parentbased_always_on");
        let root = name.strip_prefix("parentbased_");
        let ratio = match root.unwrap_or(name) {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => self.sampler_ratio(),
            _ => {
                tracing::warn!("ignoring OTEL_TRACES_SAMPLER, which names no sampler of riband's");
                return Sampler { ratio: 1.0, is_parent_based: true };
            }
        };
        Sampler { ratio, is_parent_based: root.is_some() }
    }

    fn sampler_ratio(&self) -> f64 {
        let Some(text) = self.get("OTEL_TRACES_SAMPLER_ARG") else { return 1.0 };
        text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).unwrap_or_else(|| {
            tracing::warn!("ignoring OTEL_TRACES_SAMPLER_ARG, which is not a number from 0 to 1");
            1.0
        })
    }
}

fn url_of(endpoint: &ServerUrl) -> String {
    format!("{}{}", endpoint.expose(), if endpoint.path.is_empty() { TRACES_PATH } else { "" })
}

/// Reads `a=1,b=2`, with percent-encoding. One malformed entry voids the list, as the standard asks.
fn pairs(variable: &str, list: Option<String>) -> Vec<(String, String)> {
    let decode =
        |text: &str| Some(percent_decode_str(text.trim()).decode_utf8().ok()?.into_owned());
    let pair = |entry: &str| {
        let (name, value) = entry.split_once('=').filter(|(name, _)| !name.trim().is_empty())?;
        Some((decode(name)?, decode(value)?))
    };
    let list = list.unwrap_or_default();
    let entries = list.split(',').filter(|entry| !entry.trim().is_empty());
    entries.map(pair).collect::<Option<_>>().unwrap_or_else(|| {
        tracing::warn!("ignoring {variable}, which is not of the form `name=value,name=value`");
        Vec::new()
    })
}

fn add_header(headers: &mut HeaderMap, name: &str, value: &str) -> Option<()> {
    let mut value = HeaderValue::try_from(value).ok()?;
    // A sensitive header is dropped when a redirect leads to another origin.
    value.set_sensitive(true);
    headers.insert(HeaderName::try_from(name).ok()?, value);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` has a line for each, without `OTEL_`.
    fn read(settings: &Settings, variables: &str) -> Option<ExportOptions> {
        let lookup = |name: &str| {
            let start = format!("{}=", name.strip_prefix("OTEL_")?);
            variables.lines().find_map(|line| line.strip_prefix(&start)).map(str::to_owned)
        };
        ExportOptions::new(settings, &lookup).unwrap()
    }

    #[test]
    fn the_endpoint_follows_the_standard() {
        const BASE: &str = "EXPORTER_OTLP_ENDPOINT=http://c:4318/a/";
        for (variables, url) in [
            (BASE, Some("http://c:4318/a/v1/traces")),
            (&format!("{BASE}\nEXPORTER_OTLP_TRACES_ENDPOINT=https://t/"), Some("https://t/")),
            (
                &format!("{BASE}\nEXPORTER_OTLP_TRACES_ENDPOINT= "),
                Some("http://c:4318/a/v1/traces"),
            ),
            ("TRACES_EXPORTER=console, OTLP", Some("http://localhost:4318/v1/traces")),
            ("SERVICE_NAME=orders", None),
            ("EXPORTER_OTLP_ENDPOINT=c:4318", None),
            (&format!("{BASE}\nTRACES_EXPORTER=none"), None),
            (&format!("{BASE}\nSDK_DISABLED=TRUE"), None),
            (&format!("{BASE}\nEXPORTER_OTLP_PROTOCOL=grpc"), None),
        ] {
            let options = read(&Settings::default(), variables);
            assert_eq!(options.map(|it| it.url).as_deref(), url, "{variables}");
        }
    }

    #[test]
    fn every_built_in_sampler_is_read() {
        for (name, argument, ratio, is_parent_based) in [
            ("", "0.5", 1.0, true),
            ("always_off", "", 0.0, false),
            ("parentbased_always_off", "", 0.0, true),
            ("traceidratio", "0.25", 0.25, false),
            ("parentbased_traceidratio", "25", 1.0, true),
            ("xray", "", 1.0, true),
        ] {
            let variables = format!(
                "TRACES_EXPORTER=otlp\nTRACES_SAMPLER={name}\nTRACES_SAMPLER_ARG={argument}"
            );
            let sampler = read(&Settings::default(), &variables).unwrap().sampler;
            assert_eq!(sampler, Sampler { ratio, is_parent_based }, "{name}");
        }
    }

    #[test]
    fn ribands_keys_win_and_another_collectors_headers_stay_away() {
        let variables = "EXPORTER_OTLP_ENDPOINT=http://c:4318\nEXPORTER_OTLP_HEADERS=key = a%20b=,\n\
                         RESOURCE_ATTRIBUTES=service.name=x,team=a%2Cb\nTRACES_SAMPLER=always_off";
        let mut settings = Settings::default();
        let options = read(&settings, variables).unwrap();
        assert_eq!(options.headers["key"], "a b=");
        assert_eq!([&options.resource[SERVICE_NAME], &options.resource["team"]], ["x", "a,b"]);

        settings.telemetry.service_name = Some("own".into());
        settings.telemetry.trace_sample_ratio = 0.5;
        for (endpoint, headers) in [("http://c:4318", 1), ("http://other:4318", 0)] {
            settings.telemetry.otlp_endpoint = endpoint.parse().ok();
            let options = read(&settings, variables).unwrap();
            assert_eq!(
                (options.url, options.headers.len()),
                (endpoint.to_owned() + TRACES_PATH, headers)
            );
            assert_eq!((&*options.resource[SERVICE_NAME], options.sampler.ratio), ("own", 0.5));
        }
    }
}
