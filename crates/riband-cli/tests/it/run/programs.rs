//! What programs in other languages are given.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::TcpStream;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::Method;
use riband_fleet::Fleet;

use super::support::{Given, Project, Running, stderr};

const THREE: &str = "riband.default.instances=127.0.0.1:1\nriband.services.a.hint=x\n\
    riband.services.b.hint=x\nriband.services.order-service.hint=x";

#[tokio::test]
async fn a_program_gets_a_url_for_each_service_and_a_proxy_with_a_secret_password() {
    let fleet = Fleet::start(1).unwrap();
    let project = Project::new(&format!("hello.ribbon.listOfServers={}", fleet.list_of_servers()));
    let mut running = Running::start(project.command("-- sh report.sh").env("NO_PROXY", ".corp"));
    let given = running.given();
    assert_eq!((given.call(Method::GET).await, fleet[0].received()), (200, 1));

    let host = given.0["RIBAND_URL_HELLO"].split(['/', ':']).nth(3).unwrap();
    assert_eq!(given.0["no_proxy"], format!(".corp,localhost,127.0.0.1,{host}"));
    assert_eq!(given.0["http_proxy"], given.0["HTTP_PROXY"]);
    let password = given.0["http_proxy"].split([':', '@']).nth(2).unwrap();
    assert!(password.len() >= 16 && !running.finish().contains(password));
}

#[test]
fn only_and_except_choose_the_services() {
    let project = Project::new(THREE);
    for (options, expected) in [
        ("", "A B ORDER_SERVICE"),
        ("--only B,order-service", "B ORDER_SERVICE"),
        ("--except b", "A ORDER_SERVICE"),
    ] {
        let given = project.start(&format!("{options} -- sh report.sh")).given();
        assert_eq!(given.services(), expected);
        let is_left_out = options == "--except b";
        assert_eq!(given.instances("b").is_empty(), is_left_out);
    }
}

#[tokio::test]
async fn a_service_that_is_left_out_goes_through_the_users_proxy_and_exempts_no_domain() {
    let (service, proxy) = (Fleet::start(1).unwrap(), Fleet::start(1).unwrap());
    let project = Project::new(&format!("app.ribbon.listOfServers={}", service.list_of_servers()));
    let mut command = project.command("--except app -- sh report.sh");
    let mut running = Running::start(command.env("http_proxy", proxy[0].url("")));
    let given = running.given();
    assert!(!given.0["no_proxy"].contains("app"));

    let (credentials, address) = given.0["http_proxy"]["http://".len()..].split_once('@').unwrap();
    let password = BASE64_STANDARD.encode(credentials);
    let mut stream = TcpStream::connect(address).unwrap();
    let headers =
        format!("Host: app\r\nConnection: close\r\nProxy-Authorization: Basic {password}");
    write!(stream, "GET http://app/ HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    stream.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!((service[0].received(), proxy[0].received()), (0, 1));
}

#[test]
fn each_service_has_a_host_of_its_own_and_a_port_for_each_instance() {
    let many: Vec<_> = (1..=20).map(|port| format!("127.0.0.1:{port}")).collect();
    let project = Project::new(&format!("{THREE}\nriband.services.b.instances={}", many.join(",")));
    let given = project.start("-- ./java Main").given();
    let mut all_hosts = HashSet::new();
    for (name, ports) in [("a", 8), ("b", 20), ("order-service", 8)] {
        let urls: HashSet<_> = given.instances(name).into_iter().collect();
        let hosts: HashSet<_> =
            urls.iter().map(|it| it.rsplit_once(':').unwrap().0.to_owned()).collect();
        assert_eq!((urls.len(), hosts.len()), (ports, 1));
        all_hosts.extend(hosts);
    }
    assert_eq!(all_hosts.len(), 3);
}

#[test]
fn print_env_gives_the_configured_ports_and_no_password() {
    let project = Project::new(&format!("{THREE}\nriband.services.a.listen=127.0.1.1:7080"));
    let output = project.output("--print-env");
    let given = Given::parse(&String::from_utf8_lossy(&output.stdout));
    assert_eq!(given.instances("a"), ["http://127.0.1.1:7080"]);
    assert_eq!(given.0["RIBAND_URL_A"], "http://127.0.1.1:7080");
    assert_eq!(given.0["http_proxy"], "http://127.0.0.1:7070");
    assert!(stderr(&output).contains("riband.services.b.listen="));

    project
        .write("exports.sh", &String::from_utf8_lossy(&project.output("--print-env=shell").stdout));
    let mut shell = std::process::Command::new("sh");
    let sourced =
        shell.args(["-c", ". \"$0\"; env"]).arg(project.path("exports.sh")).output().unwrap();
    assert_eq!(Given::parse(&String::from_utf8_lossy(&sourced.stdout)).spring(), given.spring());
}
