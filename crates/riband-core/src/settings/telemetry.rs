//! The access log and trace export.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Secret, ServerUrl};

section! {
    /// What the sidecar reports about calls, and where to.
    pub struct TelemetrySettings {
        /// Where a line for each call is written. A configuration file gives `off`, `stdout`,
        /// `stderr` or a path. Defaults to `off`.
        access_log: LogDestination = LogDestination::Off,
        /// The form of those lines. Defaults to text.
        access_log_format: LogFormat = LogFormat::Text,
        /// Headers sent to the OTLP collector.
        [into] otlp_headers: BTreeMap<String, Secret> = BTreeMap::new(),
        /// The share, from 0 to 1, of calls that are traced when the caller has not decided.
        /// Defaults to 1.
        trace_sample_ratio: f64 = 1.0,
    }
    optional {
        /// The OTLP/HTTP collector that spans go to. An empty path means `/v1/traces`.
        otlp_endpoint: ServerUrl,
        /// The `service.name` of exported spans. Defaults to the application's name.
        [into] service_name: String,
    }
}

/// Where the access log goes.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum LogDestination {
    /// Nowhere.
    #[default]
    Off,
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
    /// The end of this file.
    File(PathBuf),
}

/// The form of the access log's lines.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LogFormat {
    /// For people.
    #[default]
    Text,
    /// One JSON object a line.
    Json,
}
