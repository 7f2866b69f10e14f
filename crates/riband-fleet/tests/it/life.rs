use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use riband_fleet::{Fleet, Reply, eventually};
use tokio::net::TcpStream;
use tokio::sync::Notify;

use crate::caller::{GET, KEEP_ALIVE_GET, call, rest, send};

#[tokio::test]
async fn a_killed_instance_cuts_refuses_and_comes_back_on_its_port() {
    let fleet = Fleet::start(1).unwrap();
    fleet.script([Reply::hang(), Reply::ok().body("back")]);
    let waiting = send(&fleet[0], GET).await;
    eventually(|| fleet.in_flight() == 1).await;

    fleet[0].kill();
    assert_eq!(rest(waiting).await.unwrap(), "");
    let refusal = TcpStream::connect(fleet[0].address()).await.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::ConnectionRefused);
    eventually(|| fleet.in_flight() == 0).await;

    fleet[0].restart().unwrap();
    assert!(call(&fleet[0], GET).await.ends_with("back"));
    assert_eq!(fleet.accepted_connections(), 2);
}

#[tokio::test]
async fn an_idle_connection_is_closed_but_a_busy_one_is_not() {
    let fleet = Fleet::start(1).unwrap();
    fleet[0].close_idle_after(Duration::from_millis(200));
    fleet.always(Reply::ok().body("late").delay(Duration::from_millis(300)));
    let answer = call(&fleet[0], KEEP_ALIVE_GET).await;
    assert!(answer.ends_with("late") && !answer.contains("connection: close"), "{answer}");
    eventually(|| fleet.open_connections() == 0).await;
}

#[tokio::test]
async fn work_ends_with_its_caller_unless_told_to_finish() {
    for finishes in [false, true] {
        let fleet = Fleet::start(1).unwrap();
        let done = Arc::new(Notify::new());
        let awaited = done.clone();
        fleet[0].finish_abandoned_work(finishes);
        fleet[0].respond(move |_| {
            let done = awaited.clone();
            async move {
                done.notified().await;
                Reply::ok()
            }
        });
        let caller = send(&fleet[0], GET).await;
        eventually(|| fleet.in_flight() == 1).await;
        drop(caller);
        eventually(|| fleet.open_connections() == 0 && fleet.in_flight() == usize::from(finishes))
            .await;
        done.notify_one();
        eventually(|| fleet.in_flight() == 0).await;
    }
}
