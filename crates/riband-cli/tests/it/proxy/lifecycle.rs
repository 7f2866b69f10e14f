//! Starting, reloading and stopping.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;
use std::time::Duration;

use riband_fleet::{Fleet, Reply, eventually};
use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, UnixStream};
use tokio::task::JoinSet;

use super::support::{
    Caller, Proxy, RIBAND, assert_answer, get, hello, in_time, read_through, read_to_close,
    request, start,
};

const GET: &str = "GET / HTTP/1.1\r\nHost: hello\r\n\r\n";
const KEPT: &str = "keeping the old settings";

fn only(fleet: &Fleet, index: usize) -> String {
    format!("hello.ribbon.listOfServers={}\n", fleet[index].address())
}

#[tokio::test]
async fn a_port_in_use_is_a_cause_and_a_hint() {
    let (fleet, first) = start(1, "").await;
    let mut second = Proxy::spawn(Command::new(RIBAND), &hello(&fleet), &first.address);
    assert_eq!(second.exit().await.code(), Some(1));
    second.says(&format!("cannot listen on {}: Address already in use", first.address), 1).await;
    second.says("--listen", 1).await;
}

#[tokio::test]
async fn connections_are_spread_over_the_threads() {
    // Each thread has a pool of its own, so the instance's connections tell the threads apart.
    let (fleet, proxy) = start(1, "").await;
    let mut callers = Vec::new();
    for _ in 0..10 {
        let mut stream = proxy.open(GET).await;
        read_through(&mut stream, "\r\n\r\nA").await;
        callers.push(stream);
    }
    assert_eq!(fleet.accepted_connections(), 2);
    assert_eq!(fleet.requests().iter().filter(|seen| seen.connection == 1).count(), 5);
}

#[tokio::test]
async fn a_unix_socket_is_served_taken_over_from_the_dead_and_removed() {
    let (fleet, folder) = (Fleet::start(1).unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("riband.sock");
    let listen = format!("unix:{}", path.display());
    let spawn = || Proxy::spawn(Command::new(RIBAND), &hello(&fleet), &listen);

    fs::write(&path, "no socket").unwrap();
    assert_eq!(spawn().exit().await.code(), Some(1));
    fs::remove_file(&path).unwrap();
    drop(spawn().listening().await);
    let mut proxy = spawn().listening().await;
    assert_eq!(spawn().exit().await.code(), Some(1));

    let mut stream = UnixStream::connect(&path).await.unwrap();
    stream.write_all(b"GET / HTTP/1.0\r\nHost: hello\r\n\r\n").await.unwrap();
    assert_answer(&read_to_close(&mut stream).await.unwrap(), 200, &[]);
    proxy.signal(Signal::TERM);
    assert!(proxy.exit().await.success() && !path.exists());
}

#[tokio::test]
async fn a_broken_new_import_is_reported_once_and_reloaded_when_mended() {
    let (fleet, proxy) = start(1, "").await;
    let import = proxy.config.with_file_name("more.properties");
    fs::write(&import, "hello.ribbon.ReadTimeout=soon\n").unwrap();
    let next = proxy.config.with_file_name("next");
    let importing = format!("{}spring.config.import=file:{}\n", hello(&fleet), import.display());
    fs::write(&next, importing).unwrap();
    fs::rename(&next, &proxy.config).unwrap();
    proxy.says(KEPT, 1).await;
    // Long enough for several looks at the files.
    tokio::time::sleep(Duration::from_millis(700)).await;

    fs::write(&next, "hello.ribbon.ReadTimeout=1000\n").unwrap();
    fs::rename(&next, &import).unwrap();
    proxy.says("reloaded", 1).await;
    assert_eq!(proxy.log().matches(KEPT).count(), 1, "{}", proxy.log());
}

#[tokio::test]
async fn a_file_is_reloaded_when_written_replaced_or_swapped_behind_a_link() {
    let fleet = Fleet::start(4).unwrap();
    let proxy = Proxy::start(&only(&fleet, 0)).await;
    let beside = |name| proxy.config.with_file_name(name);
    let serves = async |reloads, name| {
        proxy.says("reloaded", reloads).await;
        assert_eq!(proxy.send(get("/")).await.body(), name);
    };
    fs::write(&proxy.config, only(&fleet, 1)).unwrap();
    serves(1, "B").await;

    // As Kubernetes mounts a ConfigMap.
    for (folder, index) in [("old", 2), ("new", 3)] {
        fs::create_dir(beside(folder)).unwrap();
        fs::write(beside(folder).join("file"), only(&fleet, index)).unwrap();
    }
    let relink = |target, link| {
        symlink(target, beside("temporary")).unwrap();
        fs::rename(beside("temporary"), link).unwrap();
    };
    relink("old", beside("data"));
    relink("data/file", proxy.config.clone());
    serves(2, "C").await;
    relink("new", beside("data"));
    serves(3, "D").await;
}

#[tokio::test]
async fn a_bad_missing_or_half_written_file_keeps_the_old_settings_and_says_why() {
    let (fleet, proxy) = start(1, "").await;
    let good = hello(&fleet);
    let cut = good[..good.len() - 3].to_owned();
    let cases = [
        (Some(format!("{good}hello.ribbon.ReadTimeout=soon\n")), "ReadTimeout"),
        (Some(String::new()), "is empty"),
        (Some(cut), "in the middle of a line"),
        (None, "application.properties"),
    ];
    for (count, (text, why)) in cases.into_iter().enumerate() {
        match text {
            Some(text) => fs::write(&proxy.config, text).unwrap(),
            None => fs::remove_file(&proxy.config).unwrap(),
        }
        proxy.says(KEPT, count + 1).await;
        eventually(|| proxy.log().rsplit(KEPT).next().unwrap().contains(why)).await;
        assert_eq!(proxy.send(get("/")).await.body(), "A");
    }
    fs::write(&proxy.config, good + "riband.sidecar.allowed-services=other\n").unwrap();
    proxy.says("reloaded", 1).await;
    assert_eq!(proxy.send(get("/")).await.status(), 403);
}

#[tokio::test]
async fn health_and_connections_survive_a_reload() {
    let (fleet, proxy) = start(2, "riband.sidecar.watch-config=false").await;
    fleet[0].always(Reply::status(503).header("retry-after", "30"));
    let mut caller = Caller::connect(&proxy.address, false).await.unwrap();
    while fleet[0].received() == 0 {
        caller.call(get("/")).await.unwrap();
    }
    fs::write(&proxy.config, hello(&fleet) + "hello.ribbon.ReadTimeout=5000\n").unwrap();
    proxy.signal(Signal::HUP);
    proxy.says("reloaded", 1).await;
    for _ in 0..20 {
        assert_eq!(caller.call(get("/")).await.unwrap().body(), "B");
    }
    assert_eq!((fleet[0].received(), fleet[1].accepted_connections()), (1, 1));
}

/// Sends POSTs on one connection until the sidecar closes it in good order, and counts them.
async fn post_until_closed(mut caller: Caller) -> usize {
    let mut answered = 0;
    loop {
        let text = answered.to_string();
        match caller.call(request("POST", "/", &[], text.clone())).await {
            Ok(response) => {
                assert_eq!(
                    (response.status().as_u16(), &response.body()[..]),
                    (200, text.as_bytes())
                );
                answered += 1;
                if response.headers().contains_key("connection") {
                    return answered;
                }
            }
            // GOAWAY has turned it away. The instances' count shows that it did not run.
            Err(_) if matches!(caller, Caller::Http2(_)) => return answered,
            Err(error) => panic!("a call was lost: {error:?}"),
        }
    }
}

#[tokio::test]
async fn a_hundred_reloads_and_a_sigterm_under_load_lose_no_call() {
    let (fleet, mut proxy) = start(3, "riband.sidecar.watch-config=false").await;
    fleet.always(Reply::echo().delay(Duration::from_millis(2)));
    let mut callers = JoinSet::new();
    for index in 0..16 {
        let caller = Caller::connect(&proxy.address, index % 4 == 0).await.unwrap();
        callers.spawn(post_until_closed(caller));
    }
    for reload in 1..=100 {
        let rest =
            format!("riband.sidecar.watch-config=false\nhello.ribbon.ReadTimeout={reload}0000\n");
        fs::write(&proxy.config, only(&fleet, reload % 3) + &rest).unwrap();
        proxy.signal(Signal::HUP);
        proxy.says("reloaded", reload).await;
    }
    assert!(callers.try_join_next().is_none(), "a caller stopped before the SIGTERM");
    proxy.signal(Signal::TERM);
    let answered: usize = in_time(callers.join_all()).await.into_iter().sum();
    assert_eq!(answered, fleet.requests().len());
    assert!((0..3).all(|index| fleet[index].received() > 0));
    assert!(proxy.exit().await.success());
}

#[tokio::test]
async fn shutdown_finishes_calls_that_have_begun_and_takes_no_new_connection() {
    let (fleet, mut proxy) = start(1, "").await;
    let mut idle = proxy.open(GET).await;
    read_through(&mut idle, "\r\n\r\nA").await;
    fleet.always(Reply::ok().body("late").delay(Duration::from_millis(1500)));
    let mut half_sent = proxy.open("GET / HTTP/1.1\r\n").await;
    let mut waiting = proxy.open(GET).await;
    eventually(|| fleet.in_flight() == 1).await;

    proxy.signal(Signal::TERM);
    assert_eq!(read_to_close(&mut idle).await.unwrap(), "");
    assert!(TcpStream::connect(&proxy.address).await.is_err());
    half_sent.write_all(b"Host: hello\r\n\r\n").await.unwrap();
    for stream in [&mut waiting, &mut half_sent] {
        assert_answer(&read_to_close(stream).await.unwrap(), 200, &["late"]);
    }
    assert!(proxy.exit().await.success());
}

#[tokio::test]
async fn the_grace_or_a_second_signal_ends_the_wait() {
    for (grace, is_impatient) in [("200ms", false), ("0", true)] {
        let (fleet, mut proxy) = start(1, &format!("riband.sidecar.shutdown-grace={grace}")).await;
        fleet.always(Reply::hang());
        let _stuck = proxy.open(GET).await;
        eventually(|| fleet.in_flight() == 1).await;
        proxy.signal(Signal::INT);
        if is_impatient {
            proxy.says("shutting down", 1).await;
            proxy.signal(Signal::INT);
        }
        proxy.exit().await;
        proxy.says("cut", 1).await;
    }
}
