//! Calls `http://hello-service/hello` under a Ribbon configuration while instances fail.
//!
//! Run it with `cargo run -p riband --example ribbon`.

use riband::Client;
use riband::config::{Format, Loader};
use riband_fleet::{Fleet, Reply};

const PROPERTIES: &str = "
spring.cloud.loadbalancer.retry.enabled=true
hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=10000
hello-service.ribbon.ConnectTimeout=250
hello-service.ribbon.ReadTimeout=1000
hello-service.ribbon.OkToRetryOnAllOperations=true
hello-service.ribbon.MaxAutoRetriesNextServer=2
hello-service.ribbon.MaxAutoRetries=1
hello-service.ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.RoundRobinRule
hello-service.ribbon.listOfServers=${SERVERS}
";

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    // One instance is dead, one hangs and one works.
    let fleet = Fleet::start(3)?;
    fleet[0].kill();
    fleet[1].always(Reply::hang());
    fleet[2].always(Reply::ok().body("Hello World"));

    // An application would say `Client::from_file("application.properties")?`.
    let loader = Loader::new()
        .text("application.properties", PROPERTIES, Format::Properties)
        .env([("SERVERS", fleet.list_of_servers())]);
    let client = Client::builder().loader(loader).build()?;
    for warning in client.warnings() {
        println!("warning: {warning}");
    }

    let response = client.get("http://hello-service/hello").send().await?;
    for attempt in response.attempts() {
        println!("{attempt}");
    }
    let text = response.text().await?;
    println!("{text}");
    assert_eq!(text, "Hello World");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
