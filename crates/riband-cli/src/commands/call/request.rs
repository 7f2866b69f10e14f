//! Turns curl's options into a request.

use std::io::Read;

use riband::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use riband::{Body, Client, Method, RequestBuilder};

use super::{Args, stdio};
use crate::failure::Failure;

pub(super) async fn build(client: &Client, args: &Args) -> Result<RequestBuilder, Failure> {
    let body = body(args).await?;
    let usual = if body.is_some() { Method::POST } else { Method::GET };
    let mut defaults = HeaderMap::new();
    if body.is_some() {
        let form = HeaderValue::from_static("application/x-www-form-urlencoded");
        defaults.insert(CONTENT_TYPE, form);
    }
    let has_scheme = args.url.split(['/', '?']).next().is_some_and(|start| start.ends_with(':'));
    let url = if has_scheme { args.url.clone() } else { format!("http://{}", args.url) };

    let request = client.request(args.method.clone().unwrap_or(usual), url);
    Ok(request.headers(headers(&args.headers, defaults)?).body(body.unwrap_or_default()))
}

/// As in curl, `Name: value` adds a header, `Name:` removes a default and `Name;` sends it empty.
fn headers(lines: &[String], mut defaults: HeaderMap) -> Result<HeaderMap, Failure> {
    let mut given = HeaderMap::new();
    for (index, line) in lines.iter().enumerate() {
        // The line itself is not quoted, as it may hold a token.
        let unusable = || {
            Failure::usage(format!("header number {} cannot be sent", index + 1))
                .hint("write it as -H 'Name: value'")
        };
        let (name, value) = match line.split_once(':') {
            Some((name, value)) => (name, Some(value.trim()).filter(|value| !value.is_empty())),
            None => (line.strip_suffix(';').ok_or_else(unusable)?, Some("")),
        };
        let name = HeaderName::try_from(name).map_err(|_| unusable())?;
        defaults.remove(&name);
        if let Some(value) = value {
            given.append(name, HeaderValue::try_from(value).map_err(|_| unusable())?);
        }
    }
    given.extend(defaults);
    Ok(given)
}

async fn body(args: &Args) -> Result<Option<Body>, Failure> {
    if let Some(data) = &args.data_binary {
        return Ok(Some(match data.strip_prefix('@') {
            // A regular file is read as it is sent, and opened again for a retry.
            Some(path) if std::fs::metadata(path).is_ok_and(|found| found.is_file()) => {
                Body::file(path).await.map_err(|cause| unreadable(path, &cause))?
            }
            Some(path) => read(path)?.into(),
            None => data.clone().into(),
        }));
    }
    let mut parts = Vec::new();
    for data in &args.data {
        parts.push(match data.strip_prefix('@') {
            Some(path) => read(path)?.into_iter().filter(|b| !b"\r\n".contains(b)).collect(),
            None => data.clone().into_bytes(),
        });
    }
    Ok((!parts.is_empty()).then(|| parts.join(&b'&').into()))
}

fn read(path: &str) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    let read = match path {
        "-" => stdio::stdin().and_then(|mut input| input.read_to_end(&mut bytes)),
        path => std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes)),
    };
    read.map_err(|cause| unreadable(path, &cause))?;
    Ok(bytes)
}

fn unreadable(path: &str, cause: &dyn std::error::Error) -> Failure {
    Failure::new(format!("cannot read {path:?}: {cause}"))
        .hint("data that starts with @ names a file, and @- is standard input")
}
