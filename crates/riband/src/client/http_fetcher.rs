//! Reads remote configuration with riband's own transport.

use std::time::Duration;
use std::{io, panic, thread};

use http::{Request, Response};
use riband_config::{Fetcher, MAX_FILE_BYTES};
use riband_core::Instance;
use riband_core::settings::{DiscoverySettings, ServiceSettings, Settings};

use super::Client;
use crate::error::root_cause;
use crate::{Body, Error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A Config Server may have to clone a repository before it answers.
const TIMEOUT: Duration = Duration::from_secs(30);

/// Lets a [`Loader`](riband_config::Loader) read from a Spring Cloud Config Server or Nacos.
///
/// Each request blocks for at most 30 s. It runs on a thread of its own, so loading works both
/// inside and outside an async runtime.
#[derive(Debug, Clone, Copy, Default)]
pub struct HttpFetcher;

impl Fetcher for HttpFetcher {
    fn fetch(&self, request: Request<Vec<u8>>) -> io::Result<Response<Vec<u8>>> {
        block_on(|| exchange(request))
    }

    fn instances(&self, discovery: &DiscoverySettings, name: &str) -> io::Result<Vec<Instance>> {
        block_on(|| look_up(discovery, name))
    }
}

fn block_on<T: Send, F>(work: impl FnOnce() -> F + Send) -> io::Result<T>
where
    F: Future<Output = io::Result<T>>,
{
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let outcome = runtime.block_on(async { tokio::time::timeout(TIMEOUT, work()).await });
        // A name look-up that hangs must not hold the caller up.
        runtime.shutdown_background();
        outcome.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "it did not answer in time"))?
    };
    thread::scope(|scope| {
        let worker = thread::Builder::new().name("riband-config".to_owned());
        worker.spawn_scoped(scope, run)?.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

async fn look_up(discovery: &DiscoverySettings, name: &str) -> io::Result<Vec<Instance>> {
    let mut settings = Settings::default();
    settings.discovery.clone_from(discovery);
    // The on-disk copy belongs to the application's own client.
    settings.discovery.cache_file = None;
    let service = ServiceSettings::new().source_name(name);
    let builder = Client::builder().settings(settings).service(name, service);
    let watch = builder.build_as_given().map_err(cause)?.watch(name).await.map_err(cause)?;
    Ok(watch.instances())
}

async fn exchange(request: Request<Vec<u8>>) -> io::Result<Response<Vec<u8>>> {
    // A redirect could take a token or a login form to another host.
    let settings = ServiceSettings::new()
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(TIMEOUT)
        .follow_redirects(false)
        .use_proxy(false);
    let client = Client::builder().defaults(settings).build_as_given().map_err(cause)?;
    let mut response = client.execute(request.map(Body::from)).await.map_err(cause)?;

    let mut answer = Response::new(Vec::new());
    *answer.status_mut() = response.status();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        answer.body_mut().extend_from_slice(&chunk);
        if answer.body().len() > MAX_FILE_BYTES {
            let message = format!("the answer is larger than {} MiB", MAX_FILE_BYTES >> 20);
            return Err(io::Error::other(message));
        }
    }
    Ok(answer)
}

/// The innermost cause, as the loader names the server itself.
#[expect(clippy::needless_pass_by_value, reason = "it is an argument of `map_err`")]
fn cause(error: Error) -> io::Error {
    io::Error::other(root_cause(&error).to_string())
}
