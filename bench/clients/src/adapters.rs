//! riband through each of its adapters.

use std::io;

use anyhow::{Result, ensure};
use http_body_util::Full;
use reqwest_middleware::ClientWithMiddleware;
use riband_bench_load::{Target, Workload};
use tower_service::Service;

use crate::callers::{Requests, Riband, send};
use crate::worker::{self, Caller};

pub struct Tower(Riband);

impl Caller for Tower {
    fn new(workload: &Workload, target: &Target) -> Result<Self> {
        Riband::new(workload, target).map(Self)
    }

    async fn call(&self, call: usize) -> Result<(u16, usize)> {
        let Riband(client, requests) = &self.0;
        let response = client.clone().call(requests.request(call)?.map(Full::new)).await?;
        requests.read(response).await
    }
}

pub struct Middleware(ClientWithMiddleware, Requests);

impl Caller for Middleware {
    fn new(workload: &Workload, target: &Target) -> Result<Self> {
        let Riband(riband, requests) = Riband::new(workload, target)?;
        let http = || reqwest::Client::builder().no_proxy();
        Ok(Self(riband.wrap_reqwest(http).build()?, requests))
    }

    async fn call(&self, call: usize) -> Result<(u16, usize)> {
        send!(self.0, self.1, call)
    }
}

/// One thread for each call in flight.
pub fn blocking(workload: &Workload, target: &Target) -> Result<()> {
    let Riband(client, requests) = Riband::new(workload, target)?;
    let client = riband::blocking::Client::from(client);
    worker::work_on_threads(workload, |call| {
        let mut response = client.execute(requests.request(call)?.map(Into::into))?;
        let length = io::copy(&mut response, &mut io::sink())?;
        Ok((response.status().as_u16(), length as usize))
    })
}
