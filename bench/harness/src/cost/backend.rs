//! Instances that answer every call of a workload as cheaply as they can.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use minijinja::{Value, context};
use riband_bench_load::{Protocol, Target, Workload};
use riband_fleet::{Fleet, Reply};
use tempfile::TempDir;

use super::usage::Cores;
use crate::process::free_address;
use crate::programs::{Proxy, Server, render};

const INSTANCES: usize = 4;
/// From this size on, peers are given settings for bulk transfer.
const BULK: usize = 32_000;

pub struct Backend {
    pub workload: Workload,
    pub target: Target,
    /// What the templates in `peers/cost` are filled with.
    pub values: Value,
    _nginx: Option<Server>,
    _fleet: Option<Fleet>,
    _files: TempDir,
}

impl Backend {
    /// With `closes`, the instances close each connection after one call.
    pub fn start(workload: &Workload, closes: bool) -> Result<Self> {
        let files = tempfile::tempdir()?;
        issue_certificates(files.path())?;
        let body = vec![b'x'; workload.download];
        fs::write(files.path().join("body"), &body)?;

        // nginx is the cheaper, but would answer a POST before it has read the body.
        let fleet = workload
            .upload
            .map(|_| Cores::Helpers.pin(|| start_fleet(workload, body)))
            .transpose()?;
        let addresses: Vec<SocketAddr> = match &fleet {
            Some(fleet) => fleet.addresses(),
            None => (0..INSTANCES).map(|_| free_address()).collect::<Result<_>>()?,
        };
        let values = context! {
            instances => addresses,
            files => files.path(),
            closes,
            is_bulk => workload.download.max(workload.upload.unwrap_or(0)) >= BULK,
            ..Value::from_serialize(workload)
        };
        let start_nginx = || {
            Proxy::Nginx.start_with(&render("cost/backend.conf", values.clone())?, addresses[0], 1)
        };
        let nginx = fleet.is_none().then(|| Cores::Helpers.pin(start_nginx)).transpose()?;

        let riband_file = files.path().join("riband.properties");
        fs::write(&riband_file, render("cost/riband.properties", values.clone())?)?;
        let target =
            Target { addresses, riband_file, authority_file: files.path().join("authority.pem") };
        Ok(Self {
            workload: workload.clone(),
            target,
            values,
            _nginx: nginx,
            _fleet: fleet,
            _files: files,
        })
    }

    /// Starts a proxy in front of the instances, on the measured cores.
    pub fn start_proxy(&self, proxy: Proxy) -> Result<Server> {
        self.start_with(proxy, self.values.clone())
    }

    /// As [`start_proxy`](Self::start_proxy), with the admin port open, which turns metrics on.
    pub fn start_monitored_sidecar(&self) -> Result<Server> {
        self.start_with(Proxy::Riband, context! { admin => free_address()?, ..self.values.clone() })
    }

    fn start_with(&self, proxy: Proxy, values: Value) -> Result<Server> {
        let threads = self.workload.threads;
        Cores::Measured(threads).pin(|| proxy.start("cost", values, threads))
    }
}

fn start_fleet(workload: &Workload, body: Vec<u8>) -> Result<Fleet> {
    let fleet = Fleet::start(INSTANCES)?;
    let mut reply = Reply::ok().body(body);
    if workload.protocol == Protocol::Grpc {
        reply = reply.header("content-type", "application/grpc").trailer("grpc-status", "0");
    }
    fleet.set_recording(false);
    fleet.always(reply);
    Ok(fleet)
}

fn issue_certificates(folder: &Path) -> Result<()> {
    let common = "req -x509 -days 1 -noenc -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    for own in [
        "-subj /CN=authority -keyout authority.key -out authority.pem",
        "-subj /CN=localhost -keyout instance.key -out instance.pem -CA authority.pem -CAkey authority.key \
         -addext subjectAltName=DNS:localhost,IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ] {
        let arguments = common.split(' ').chain(own.split(' '));
        let output = Command::new("openssl").args(arguments).current_dir(folder).output()?;
        ensure!(output.status.success(), "openssl: {}", String::from_utf8_lossy(&output.stderr));
    }
    Ok(())
}
