//! The effective settings, for people and for programs.

mod plan;
mod values;

use std::fmt;

use riband_core::policy::{CallPolicy, InvalidSetting, Policy, Timeout};
use riband_core::settings::{RouteSettings, Settings};
use serde_json::{Map, Value, json};

use crate::fields::global_values;
use crate::mask;
use crate::origin::{Origin, Origins};
use crate::value::DisplayValue;

/// What each service will do, and why. Secrets are masked. `Display` gives it as text.
///
/// ```
/// # use riband_config::{Format, Loader, Report};
/// let text = "hello.ribbon.MaxAutoRetries=1\nhello.ribbon.MaxAutoRetriesNextServer=2";
/// let loaded = Loader::new().text("app.properties", text, Format::Properties).load()?;
/// let report = Report::new(&loaded.settings, &loaded.origins)?;
/// assert_eq!(report.to_json()["services"]["hello"]["max_attempts"], 6);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Report {
    /// The defaults come first.
    services: Vec<Section>,
    /// What differs from riband's own defaults outside the services.
    global: Vec<Line>,
}

#[derive(Debug)]
struct Section {
    name: String,
    lines: Vec<Line>,
    policy: Policy,
}

#[derive(Debug)]
struct Line {
    key: &'static str,
    /// `None` for a setting that is off or does not apply.
    value: Option<DisplayValue>,
    origin: Option<Origin>,
}

impl Report {
    /// Explains `settings`. Settings made in code go with `Origins::default()`.
    ///
    /// # Errors
    /// If a setting is out of range, which loaded ones never are.
    pub fn new(settings: &Settings, origins: &Origins) -> Result<Self, InvalidSetting> {
        let (report, invalid) = Self::of_valid_services(settings, origins);
        invalid.map_or(Ok(report), Err)
    }

    /// Explains the services whose settings can be used, and gives the first fault of the others.
    #[doc(hidden)]
    pub fn of_valid_services(
        settings: &Settings,
        origins: &Origins,
    ) -> (Self, Option<InvalidSetting>) {
        let section = |name: &str| {
            let effective = settings.effective(name);
            let policy = Policy::new(&effective)?;
            let mut values =
                values::effective(&effective, &policy, settings.source_for(&effective));
            values.extend(values::inherited_headers(settings, name, &effective));
            let origin = |key| {
                if key == values::INHERITED_HEADERS {
                    return origins.get("default", "headers").cloned();
                }
                // Any key of Hystrix or resilience4j switches the breaker on.
                let implied =
                    || origins.get(name, "breaker.style").filter(|_| key == "breaker.enabled");
                origins.get(name, key).or_else(implied).cloned()
            };
            let line = |(key, value)| Line { key, value, origin: origin(key) };
            Ok(Section {
                name: name.to_owned(),
                lines: values.into_iter().map(line).collect(),
                policy,
            })
        };
        let names =
            std::iter::once("default").chain(settings.services.keys().map(|name| name.as_str()));
        let line =
            |(key, value)| Line { key, value: Some(value), origin: origins.get("", key).cloned() };
        let mut first_fault = None;
        let valid = |name| section(name).map_err(|fault| _ = first_fault.get_or_insert(fault)).ok();
        let services = names.filter_map(valid).collect();
        let global = global_values(settings).into_iter().map(line).collect();
        (Self { services, global }, first_fault)
    }

    /// `{"services": {NAME: {FIELD: value}}, "global": {FIELD: value}}`. Each object of fields also
    /// has their `origins`. A field is its key with `_` for `.` and `-`, and `_ms` after a time.
    pub fn to_json(&self) -> Value {
        let services = self.services.iter().map(|Section { name, lines, policy }| {
            let mut fields = fields(lines);
            let worst_case =
                plan::worst_case(&policy.call).map(|time| DisplayValue::Time(time).to_json());
            fields.insert("plan".into(), json!(plan::describe(&policy.call)));
            fields.insert("max_attempts".into(), json!(policy.call.max_attempts()));
            fields.insert("worst_case_wait_ms".into(), json!(worst_case));
            if !policy.routes.is_empty() {
                fields.insert("route_plans".into(), policy.routes.iter().map(route_plan).collect());
            }
            (name.clone(), Value::Object(fields))
        });
        json!({ "services": Map::from_iter(services), "global": fields(&self.global) })
    }
}

/// What holds on a route, once the service's settings have filled its gaps.
fn route_plan((route, call): &(RouteSettings, CallPolicy)) -> Value {
    let millis = |time: Timeout| time.map(|time| DisplayValue::Time(time).to_json());
    json!({
        "path": route.path.to_string(),
        "methods": route.methods.iter().map(http::Method::as_str).collect::<Vec<_>>(),
        "plan": plan::describe(call),
        "max_attempts": call.max_attempts(),
        "connect_timeout_ms": millis(call.connect_timeout),
        "read_timeout_ms": millis(call.read_timeout),
        "total_timeout_ms": millis(call.total_timeout),
    })
}

fn fields(lines: &[Line]) -> Map<String, Value> {
    let (mut fields, mut origins) = (Map::new(), Map::new());
    for Line { key, value, origin } in lines {
        let name = values::json_name(key);
        if let Some(Origin { key, location }) = origin {
            let origin = json!({ "key": key, "source": location.source, "line": location.line });
            origins.insert(name.clone(), origin);
        }
        fields.insert(name, value.as_ref().map_or(Value::Null, DisplayValue::to_json));
    }
    // Programs can rely on `instances` being URLs, whatever else is known about them.
    if let Some(Value::Array(instances)) = fields.get_mut("instances")
        && instances.iter().any(Value::is_object)
    {
        let urls = instances.iter().map(|it| it.get("url").unwrap_or(it).clone()).collect();
        let details = std::mem::replace(instances, urls);
        fields.insert("instance_details".into(), Value::Array(details));
    }
    fields.insert("origins".into(), Value::Object(origins));
    fields
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The named services are what the reader came for.
        let (default, named): (Vec<_>, Vec<_>) =
            self.services.iter().partition(|section| section.name == "default");
        for Section { name, lines, policy } in named.into_iter().chain(default) {
            let remark = if name == "default" { " (any service that is not named)" } else { "" };
            writeln!(f, "{name}{remark}")?;
            for effect in policy.injections() {
                writeln!(f, "  FAULT INJECTION IS ON: {}.", mask::printable(&effect))?;
            }
            write_plan(f, "", &policy.call)?;
            for (route, call) in &policy.routes {
                let methods: String = route.methods.iter().map(|name| format!("{name} ")).collect();
                writeln!(f, "  On {methods}{}:", mask::printable(&route.path.to_string()))?;
                write_plan(f, "  ", call)?;
            }
            writeln!(f)?;
            write_lines(f, lines)?;
        }
        if !self.global.is_empty() {
            writeln!(f, "the whole program")?;
            write_lines(f, &self.global)?;
        }
        Ok(())
    }
}

fn write_plan(f: &mut fmt::Formatter<'_>, indent: &str, call: &CallPolicy) -> fmt::Result {
    for sentence in plan::describe(call).split_inclusive(". ") {
        writeln!(f, "  {indent}{}", sentence.trim_end())?;
    }
    let wait = plan::worst_case(call).map_or("unlimited".to_owned(), plan::format_rounded);
    writeln!(f, "  {indent}Most attempts: {}. Worst-case wait: {wait}.", call.max_attempts())
}

/// Lists what the user set, and the few settings that always matter.
fn write_lines(f: &mut fmt::Formatter<'_>, lines: &[Line]) -> fmt::Result {
    const MAX_ALIGNED: usize = 24;
    let rows = lines.iter().filter_map(|Line { key, value, origin }| {
        let value = match value {
            Some(value) => value.to_string(),
            None if key.ends_with("timeout") => "none".to_owned(),
            None => return None,
        };
        let is_noise = origin.is_none() && (key.starts_with("retry.") || value == "false");
        let origin = origin.as_ref().map(|origin| format!("{} ({})", origin.key, origin.location));
        (!is_noise).then(|| (key, value, origin.unwrap_or_else(|| "default".to_owned())))
    });
    let rows: Vec<_> = rows.collect();
    let key_width = rows.iter().map(|(key, ..)| key.len()).max().unwrap_or(0);
    let lengths = rows.iter().map(|(_, value, _)| value.len());
    let value_width = lengths.filter(|&length| length <= MAX_ALIGNED).max().unwrap_or(0);
    for (key, value, origin) in rows {
        writeln!(f, "  {key:key_width$}  {value:value_width$}  {origin}")?;
    }
    writeln!(f)
}
