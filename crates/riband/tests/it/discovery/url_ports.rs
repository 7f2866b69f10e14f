//! A service that DNS gives no port takes the URL's.

use std::collections::BTreeSet;
use std::net::SocketAddr;

use riband::settings::Source;
use riband::{Body, Client, ServiceSettings};
use riband_fleet::{Fleet, eventually};
use tokio::net::UdpSocket;
use tokio::task::JoinHandle;

/// Starts a name server that gives every name the address 127.0.0.1, and no other record.
async fn name_server() -> (SocketAddr, JoinHandle<()>) {
    const A: [u8; 2] = [0, 1];
    /// The question's name, A, IN, a TTL of 60 s and four bytes.
    const RECORD: [u8; 16] = [0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 60, 0, 4, 127, 0, 0, 1];
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    let task = tokio::spawn(async move {
        let mut query = [0; 512];
        while let Ok((_, asker)) = socket.recv_from(&mut query).await {
            let name_end = 12 + query[12..].iter().position(|&byte| byte == 0).unwrap();
            let has_answer = query[name_end + 1..name_end + 3] == A;
            let header = [query[0], query[1], 0x85, 0x80, 0, 1, 0, has_answer.into(), 0, 0, 0, 0];
            let record = if has_answer { &RECORD[..] } else { &[] };
            let reply = [&header, &query[12..name_end + 5], record].concat();
            socket.send_to(&reply, asker).await.unwrap();
        }
    });
    (address, task)
}

async fn client(settings: ServiceSettings) -> Client {
    let (server, _) = name_server().await;
    Client::builder()
        .configure(move |all| all.discovery.dns.servers = vec![server])
        .service("orders", settings.source(Source::Dns).source_name("orders.example."))
        .build()
        .unwrap()
}

fn url(fleet: &Fleet, index: usize) -> String {
    format!("http://orders:{}/", fleet[index].address().port())
}

#[tokio::test]
async fn each_url_reaches_its_own_port_and_keeps_its_connections_over_a_reload() {
    let (fleet, client) = (Fleet::start(2).unwrap(), client(ServiceSettings::new()).await);
    for index in [0, 1, 0] {
        client.get(url(&fleet, index)).send().await.unwrap();
        client.reconfigure(Default::default()).unwrap();
    }
    assert_eq!((fleet.order().as_str(), fleet.accepted_connections()), ("ABA", 2));
}

#[tokio::test]
async fn a_port_in_the_settings_beats_the_urls() {
    let fleet = Fleet::start(2).unwrap();
    let client = client(ServiceSettings::new().source_port(fleet[0].address().port())).await;
    client.get(url(&fleet, 1)).send().await.unwrap();
    assert_eq!(fleet.order(), "A");
}

#[tokio::test]
async fn a_forwarded_request_never_chooses_the_port() {
    let (fleet, client) = (Fleet::start(1).unwrap(), client(ServiceSettings::new()).await);
    // The hook sees where the attempt would go, and stops it from going there.
    let refuse = riband::Hooks::new()
        .before_attempt(|request| async move { Err(request.uri().to_string().into()) });
    let client = Client::builder().settings((*client.settings()).clone()).hooks("orders", refuse);
    let request = http::Request::get(url(&fleet, 0)).body(Body::empty()).unwrap();
    let error = client.build().unwrap().forward("orders", request).await.unwrap_err();
    assert_eq!(error.attempts()[0].instance().port, 80);
}

#[tokio::test]
async fn a_source_in_code_beats_a_list_in_a_file() {
    let (fleet, (server, _)) = (Fleet::start(2).unwrap(), name_server().await);
    let file = format!("orders.ribbon.listOfServers={}", fleet[0].address());
    let loader = riband::config::Loader::new().text("a", file, riband::config::Format::Properties);
    let client = Client::builder()
        .loader(loader)
        .configure(move |all| all.discovery.dns.servers = vec![server])
        .service(
            "orders",
            ServiceSettings::new().source(Source::Dns).source_name("orders.example."),
        );
    client.build().unwrap().get(url(&fleet, 1)).send().await.unwrap();
    assert_eq!(fleet.order(), "B");
}

#[tokio::test]
async fn the_copy_on_disk_keeps_each_ports_list_apart() {
    let (fleet, (server, task)) = (Fleet::start(2).unwrap(), name_server().await);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lists.json");
    let call_both = async || {
        let path = path.clone();
        let orders = ServiceSettings::new().source(Source::Dns).source_name("orders.example.");
        let builder = Client::builder().service("orders", orders).configure(move |all| {
            all.discovery.dns.servers = vec![server];
            all.discovery.cache_file = Some(path.clone());
        });
        let client = builder.build().unwrap();
        for index in [0, 1] {
            client.get(url(&fleet, index)).send().await.unwrap();
        }
        client
    };
    let first = call_both().await;
    let saved = || std::fs::read_to_string(&path).unwrap_or_default();
    eventually(|| saved().matches("\"instances\"").count() == 2).await;
    drop(first);

    task.abort();
    call_both().await;
    assert_eq!(fleet.order(), "ABAB");
}

#[tokio::test]
async fn the_status_shows_a_service_once_with_its_instances_at_every_port() {
    let (fleet, client) = (Fleet::start(2).unwrap(), client(ServiceSettings::new()).await);
    for index in [0, 1] {
        client.get(url(&fleet, index)).send().await.unwrap();
    }
    let [(_, status)] = &client.status()[..] else { panic!("{:?}", client.status()) };
    let ports: BTreeSet<_> = status.instances.iter().map(|it| it.member.instance().port).collect();
    assert_eq!(ports, fleet.addresses().iter().map(SocketAddr::port).collect());
    let [list] = &client.discovery_status()[..] else { panic!("there is not one list") };
    assert!(list.state.is_loaded());
}
