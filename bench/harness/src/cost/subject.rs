//! What is measured, and how each is put to work.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use riband_bench_load::{Protocol, Target, Workload, service_name};
use serde::{Deserialize, Serialize};

use super::backend::Backend;
use super::usage::{Cores, Cpu};
use crate::process::{Process, free_address};
use crate::programs::{self, Proxy, Server};

const WARM_UP: Duration = Duration::from_millis(300);
const JVM_WARM_UPS: u32 = 27;

/// A way of using riband.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Interface {
    Library,
    Sidecar,
    Call,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Subject {
    Library,
    Tower,
    Middleware,
    Blocking,
    Reqwest,
    HyperUtil,
    Apache,
    Ribbon,
    Hyper,
    Sockets,
    Sidecar,
    Monitored,
    Nginx,
    Haproxy,
    Envoy,
    HyperProxy,
    Copier,
    Call,
    Curl,
}

/// A subject that is ready to make calls.
pub enum Running {
    /// A library, in a process of its own.
    Worker(Process),
    Proxy {
        server: Server,
        load: Process,
    },
    /// A command that is run once for each call.
    Command(Command),
}

impl Interface {
    /// riband, used in this way.
    pub fn riband(self) -> Subject {
        match self {
            Self::Library => Subject::Library,
            Self::Sidecar => Subject::Sidecar,
            Self::Call => Subject::Call,
        }
    }

    /// The same interface on hyper alone.
    pub fn floor(self) -> Option<Subject> {
        match self {
            Self::Library => Some(Subject::Hyper),
            Self::Sidecar => Some(Subject::HyperProxy),
            Self::Call => None,
        }
    }

    /// What most people would use in its place.
    pub fn usual_peer(self) -> Subject {
        match self {
            Self::Library => Subject::Reqwest,
            Self::Sidecar => Subject::Nginx,
            Self::Call => Subject::Curl,
        }
    }
}

impl Subject {
    /// Whether somebody might use it in riband's place. The others are riband itself, and floors.
    pub fn is_peer(self) -> bool {
        use Subject::*;
        matches!(self, Reqwest | HyperUtil | Apache | Ribbon | Nginx | Haproxy | Envoy | Curl)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Library => "riband library",
            Self::Tower => "riband as a tower service",
            Self::Middleware => "riband as reqwest middleware",
            Self::Blocking => "riband, blocking on 64 threads",
            Self::Reqwest => "reqwest with reqwest-retry",
            Self::HyperUtil => "bare hyper-util",
            Self::Apache => "Apache HttpClient",
            Self::Ribbon => "Ribbon",
            Self::Hyper => "floor: hyper, no policy",
            Self::Sockets => "floor: plain sockets",
            Self::Sidecar => "riband sidecar",
            Self::Monitored => "riband sidecar with metrics",
            Self::Nginx => "nginx",
            Self::Haproxy => "HAProxy",
            Self::Envoy => "Envoy",
            Self::HyperProxy => "floor: hyper, no policy",
            Self::Copier => "floor: copying bytes",
            Self::Call => "riband call",
            Self::Curl => "curl",
        }
    }

    pub fn interface(self) -> Interface {
        match self {
            Self::Library | Self::Reqwest | Self::HyperUtil | Self::Apache | Self::Ribbon => {
                Interface::Library
            }
            Self::Tower | Self::Middleware | Self::Blocking => Interface::Library,
            Self::Hyper | Self::Sockets => Interface::Library,
            Self::Monitored | Self::HyperProxy | Self::Copier => Interface::Sidecar,
            Self::Sidecar | Self::Nginx | Self::Haproxy | Self::Envoy => Interface::Sidecar,
            Self::Call | Self::Curl => Interface::Call,
        }
    }

    pub fn proxy(self) -> Option<Proxy> {
        match self {
            Self::Sidecar => Some(Proxy::Riband),
            Self::Nginx => Some(Proxy::Nginx),
            Self::Haproxy => Some(Proxy::Haproxy),
            Self::Envoy => Some(Proxy::Envoy),
            _ => None,
        }
    }

    /// Starts it and warms it up.
    pub fn prepare(self, backend: &Backend) -> Result<Running> {
        let mut running = self.start(backend)?;
        running.work(WARM_UP)?;
        if matches!(self, Self::Apache | Self::Ribbon) {
            // Among 64 busy threads on one core, the compiler only makes headway during rests.
            for _ in 0..JVM_WARM_UPS {
                std::thread::sleep(WARM_UP * 2);
                running.work(WARM_UP)?;
            }
        }
        Ok(running)
    }

    fn start(self, backend: &Backend) -> Result<Running> {
        let Backend { workload, target, .. } = backend;
        if let Some(proxy) = self.proxy() {
            return behind_load(backend.start_proxy(proxy)?, backend);
        }
        let command = match self {
            Self::Library => rust_worker("riband", workload, target)?,
            Self::Tower => rust_worker("tower", workload, target)?,
            Self::Middleware => rust_worker("middleware", workload, target)?,
            Self::Blocking => rust_worker("blocking", workload, target)?,
            Self::Reqwest => rust_worker("reqwest", workload, target)?,
            Self::HyperUtil => rust_worker("hyper-util", workload, target)?,
            Self::Hyper => rust_worker("hyper", workload, target)?,
            Self::Sockets => rust_worker("lean", workload, target)?,
            Self::Monitored => return behind_load(backend.start_monitored_sidecar()?, backend),
            Self::HyperProxy => return behind_load(bare_proxy("proxy", backend)?, backend),
            Self::Copier => return behind_load(bare_proxy("copy", backend)?, backend),
            Self::Apache => java_worker("apache", workload, target),
            Self::Ribbon => java_worker("ribbon", workload, target),
            _ => return self.one_call(workload, target).map(Running::Command),
        };
        let start = || Process::start(command, tempfile::tempdir()?);
        Cores::Measured(workload.threads).pin(start).map(Running::Worker)
    }

    fn one_call(self, workload: &Workload, target: &Target) -> Result<Command> {
        let path = workload.path(0);
        let mut command;
        if self == Self::Call {
            command = programs::riband()?;
            command.args(["call", "-f", "--config"]).arg(&target.riband_file);
            command.arg(format!("http://{}{path}", service_name(0)));
        } else {
            let scheme = workload.scheme();
            command = Command::new("curl");
            command.args(["-q", "-fsS", "--noproxy", "*", "--cacert"]).arg(&target.authority_file);
            command.arg(format!("{scheme}://{}{path}", target.addresses[0]));
        }
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(command)
    }
}

fn rust_worker(client: &str, workload: &Workload, target: &Target) -> Result<Command> {
    rust_command(["work", client], workload, target)
}

fn bare_proxy(kind: &str, Backend { workload, target, .. }: &Backend) -> Result<Server> {
    let address = free_address()?;
    let command = rust_command([kind, &address.to_string()], workload, target)?;
    let start = || Process::start(command, tempfile::tempdir()?);
    let mut process = Cores::Measured(workload.threads).pin(start)?;
    process.await_listening(address)?;
    Ok(Server { process, address })
}

fn rust_command(first: [&str; 2], workload: &Workload, target: &Target) -> Result<Command> {
    let mut command = programs::rust_clients()?;
    command.args(first).args([serde_json::to_string(workload)?, serde_json::to_string(target)?]);
    Ok(command)
}

fn java_worker(client: &str, workload: &Workload, target: &Target) -> Command {
    let instances: Vec<_> = target.addresses.iter().map(ToString::to_string).collect();
    let mut command = programs::java("ribbon");
    command.args([
        "bench.Cost",
        client,
        &instances.join(","),
        &workload.path(0),
        &workload.in_flight.to_string(),
    ]);
    command
}

fn behind_load(server: Server, backend: &Backend) -> Result<Running> {
    let workload = Workload { threads: 1, ..backend.workload.clone() };
    let target = Target { addresses: vec![server.address], ..backend.target.clone() };
    let client = if workload.protocol == Protocol::Http1 { "lean" } else { "http2-load" };
    let command = rust_worker(client, &workload, &target)?;
    let load = Cores::Helpers.pin(|| Process::start(command, tempfile::tempdir()?))?;
    Ok(Running::Proxy { server, load })
}

impl Running {
    /// Makes calls for about `duration`. Returns how many, and the CPU time that they took.
    pub fn work(&mut self, duration: Duration) -> Result<(u64, Cpu)> {
        let before = self.cpu()?;
        let calls = match self {
            Self::Worker(load) | Self::Proxy { load, .. } => {
                load.ask(&duration.as_millis().to_string())?.parse()?
            }
            Self::Command(command) => Cores::Measured(1).pin(|| repeat(command, duration))?,
        };
        Ok((calls, self.cpu()?.since(before)))
    }

    fn cpu(&self) -> Result<Cpu> {
        match self {
            Self::Worker(process) | Self::Proxy { server: Server { process, .. }, .. } => {
                Cpu::of(&process.family())
            }
            Self::Command(_) => Cpu::of_ended_children(),
        }
    }
}

fn repeat(command: &mut Command, duration: Duration) -> Result<u64> {
    let (start, mut calls) = (Instant::now(), 0);
    while start.elapsed() < duration {
        ensure!(command.status()?.success(), "{command:?} failed");
        calls += 1;
    }
    Ok(calls)
}
