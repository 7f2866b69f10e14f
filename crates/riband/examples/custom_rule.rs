//! A balancing rule of your own: send each request to the version that it asks for.
//!
//! Run it with `cargo run -p riband --example custom_rule`.

use riband::{CallRequest, Candidate, Client, Hooks, Instance, Rule, ServiceSettings};
use riband_fleet::Fleet;

struct ByVersion;

impl Rule for ByVersion {
    /// The least busy instance of the right version or, if none is left, of any.
    fn choose(&self, candidates: &[Candidate<'_>], request: &CallRequest<'_>) -> usize {
        let wanted = request.headers.get("x-version").and_then(|value| value.to_str().ok());
        let cost = |candidate: &Candidate<'_>| {
            let version = candidate.instance.metadata.get("version").map(String::as_str);
            (version != wanted, candidate.in_flight)
        };
        (0..candidates.len()).min_by_key(|&at| cost(&candidates[at])).unwrap_or(0)
    }
}

#[tokio::main]
async fn main() -> Result<(), riband::BoxError> {
    let fleet = Fleet::start(2)?;
    let instances = fleet.addresses().into_iter().zip(["1", "2"]).map(|(address, version)| {
        let mut instance = Instance::new(address.ip().to_string(), address.port());
        instance.metadata.insert("version".to_owned(), version.to_owned());
        instance
    });
    let client = Client::builder()
        .service("hello-service", ServiceSettings::new().instances(Vec::from_iter(instances)))
        .hooks("hello-service", Hooks::new().rule(ByVersion))
        .build()?;

    for version in ["1", "2", "2"] {
        let request = client.get("http://hello-service/hello").header("x-version", version);
        println!("version {version} went to {}", request.send().await?.text().await?);
    }
    assert_eq!(fleet.order(), "ABB");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
