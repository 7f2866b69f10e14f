//! Makes the gauntlet's calls through reqwest and reqwest-retry.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::{Extensions, Method};
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Middleware, Next};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;

use crate::callers::with_retries;

/// reqwest has no balancer. This gives it one, under the retries so that each goes to the next
/// instance.
struct RoundRobin {
    instances: Vec<SocketAddr>,
    turn: AtomicUsize,
}

#[async_trait::async_trait]
impl Middleware for RoundRobin {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        let instance =
            self.instances[self.turn.fetch_add(1, Ordering::Relaxed) % self.instances.len()];
        let url = request.url_mut();
        url.set_ip_host(instance.ip())
            .and(url.set_port(Some(instance.port())))
            .expect("an http URL has a host");
        next.run(request, extensions).await
    }
}

pub async fn listen(port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    loop {
        tokio::spawn(serve(listener.accept().await?.0));
    }
}

async fn serve(stream: TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let (calls, mut answers) = stream.into_split();
    let mut calls = BufReader::new(calls).lines();
    let instances = calls.next_line().await?.context("no instances were given")?;
    let instances = instances.split(',').map(str::parse).collect::<Result<_, _>>()?;
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .connect_timeout(Duration::from_millis(250))
        .read_timeout(Duration::from_secs(1));
    let client =
        with_retries(client.build()?).with(RoundRobin { instances, turn: 0.into() }).build();
    answers.write_all(b"ready\n").await?;

    let answers = Arc::new(Mutex::new(answers));
    while let Some(line) = calls.next_line().await? {
        let (client, answers) = (client.clone(), answers.clone());
        tokio::spawn(async move {
            let [id, method, path] = line.split(' ').collect::<Vec<_>>()[..] else {
                bail!("a call has three parts");
            };
            let body = call(&client, method.parse()?, path).await.unwrap_or_default();
            Ok(answers.lock().await.write_all(format!("{id} {body}\n").as_bytes()).await?)
        });
    }
    Ok(())
}

async fn call(client: &ClientWithMiddleware, method: Method, path: &str) -> Result<String> {
    let mut request = client.request(method.clone(), format!("http://service{path}"));
    if method == Method::POST {
        request = request.body("{}");
    }
    Ok(request.send().await?.error_for_status()?.text().await?)
}
