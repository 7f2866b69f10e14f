//! `riband instances`: what discovery returns for a name, or for every service.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::process::ExitCode;

use riband::discovery::{DiscoveryStatus, ListState, Watch};
use riband::{Client, Instance};
use riband_core::settings::mask;
use serde_json::{Value, json};

use crate::config::ConfigArgs;
use crate::failure::Failure;
use crate::format::count;

/// How many services are looked up at once when all are listed.
const LOOKUPS_AT_ONCE: usize = 32;

/// Show the instances of a service, or list the services
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  riband instances --config application.yml
  riband instances --config application.yml hello-service

Without --watch, the exit status is 1 if the service has no instance, or if a lookup fails.")]
pub(crate) struct Args {
    #[command(flatten)]
    config: ConfigArgs,

    /// The service [default: a line for each that the configuration or the registry has]
    name: Option<String>,

    /// Print each list as one line of JSON
    #[arg(long)]
    json: bool,

    /// Print the list again whenever it or its source's state changes
    #[arg(long, requires = "name")]
    watch: bool,
}

pub(crate) fn run(args: &Args) -> Result<ExitCode, Failure> {
    let client = Client::builder().settings(args.config.load()?.settings).build()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let Some(name) = &args.name else { return list_services(&client, args).await };
        let mut watch = client.watch(name).await?;
        args.print(name, &watch)?;
        if !args.watch {
            return Ok(ExitCode::from(u8::from(watch.instances().is_empty())));
        }
        loop {
            watch.changed().await;
            args.print(name, &watch)?;
        }
    })
}

async fn list_services(client: &Client, args: &Args) -> Result<ExitCode, Failure> {
    let registered = client.registry_names().await;
    let mut names: BTreeSet<_> = client.status().iter().map(|(name, _)| name.to_string()).collect();
    names.extend(registered.iter().flatten().map(|name| name.to_ascii_lowercase()));
    let (names, mut failure) = (Vec::from_iter(names), registered.err());
    for batch in names.chunks(LOOKUPS_AT_ONCE) {
        let look_up = |name: &String| {
            let (client, name) = (client.clone(), name.clone());
            tokio::spawn(async move { client.watch(&name).await })
        };
        for (name, lookup) in batch.iter().zip(batch.iter().map(look_up).collect::<Vec<_>>()) {
            match lookup.await.map_err(Failure::new)? {
                Ok(watch) => args.print(name, &watch)?,
                Err(error) => failure = failure.or(Some(error)),
            }
        }
    }
    match failure {
        Some(error) => Err(error.into()),
        None if names.is_empty() => Err(Failure::new("no service is configured or registered")
            .hint("DNS cannot list its names, so give the service's name if you use it")),
        None => Ok(ExitCode::SUCCESS),
    }
}

impl Args {
    fn print(&self, name: &str, watch: &Watch) -> io::Result<()> {
        let (name, instances) = (name.to_ascii_lowercase(), watch.instances());
        let mut out = io::BufWriter::new(io::stdout().lock());
        if self.json {
            writeln!(out, "{}", to_json(&name, &instances, watch.status()))?;
        } else {
            writeln!(
                out,
                "{name}: {} {}",
                count(instances.len(), "instance"),
                describe_source(watch.status())
            )?;
            for instance in instances.iter().filter(|_| self.name.is_some()) {
                writeln!(out, "  {instance}{}", details(instance))?;
            }
        }
        out.flush()
    }
}

fn to_json(name: &str, instances: &[Instance], status: Option<&DiscoveryStatus>) -> Value {
    let describe = |instance: &Instance| {
        json!({
            "host": instance.host,
            "port": instance.port,
            "secure": instance.secure,
            "addresses": instance.addresses,
            "id": instance.id,
            "weight": instance.weight,
            "priority": instance.priority,
            "zone": instance.zone,
            "metadata": mask::labels(&instance.metadata),
        })
    };
    json!({
        "service": name,
        "source": status.map_or("static", |status| status.source),
        "state": status.map_or(ListState::Current, |status| status.state).name(),
        "age_ms": status.and_then(|status| status.age).map(|age| age.as_millis() as u64),
        "error": status.and_then(|status| status.last_error.as_deref()),
        "skipped": status.map_or(0, |status| status.skipped),
        "instances": instances.iter().map(describe).collect::<Vec<_>>(),
    })
}

/// Says where the list is from, and anything that is wrong with it.
fn describe_source(status: Option<&DiscoveryStatus>) -> String {
    let Some(status) = status else { return "in a static list".to_owned() };
    let mut parts = vec![format!("from {}", status.source)];
    if !matches!(status.state, ListState::Current | ListState::Absent) {
        let age = status.age.unwrap_or_default().as_secs();
        parts.push(format!("{}, {age} s old", status.state.name()));
    }
    if status.skipped > 0 {
        parts.push(format!("{} malformed and skipped", status.skipped));
    }
    parts.extend(status.last_error.clone());
    parts.join("; ")
}

fn details(instance: &Instance) -> String {
    let mut labels = mask::labels(&instance.metadata);
    let (weight, priority) = (instance.weight.to_string(), instance.priority.to_string());
    labels.extend(instance.zone.clone().map(|zone| ("zone", zone)));
    labels.extend((weight != "1").then_some(("weight", weight)));
    labels.extend((priority != "0").then_some(("priority", priority)));
    let label =
        |(key, value): (&str, String)| format!("  {}={}", key.escape_debug(), value.escape_debug());
    labels.into_iter().map(label).collect()
}
