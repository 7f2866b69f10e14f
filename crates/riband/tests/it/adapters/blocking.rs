//! What is special to the blocking client.

use std::io::Read;

use riband_fleet::{Fleet, Reply};

use crate::support::{URL, builder, in_turn, ms};

fn client(fleet: &Fleet) -> riband::blocking::Client {
    builder(fleet, in_turn()).build_blocking().unwrap()
}

#[tokio::test]
async fn inside_an_async_task_it_is_an_error_and_nothing_is_sent() {
    let fleet = Fleet::start(1).unwrap();
    let client = client(&fleet);
    let error = client.post(URL).send().unwrap_err();
    assert_eq!(error.to_string(), "the blocking client was used inside an async task");
    assert!(!error.may_have_run());
    assert!(tokio::task::coop::has_budget_remaining());

    tokio::spawn(async move { client.get(URL).send().unwrap_err() }).await.unwrap();
    assert_eq!(fleet.order(), "");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn where_tokio_allows_blocking_it_works() {
    let fleet = Fleet::start(1).unwrap();
    let text = tokio::task::block_in_place(|| client(&fleet).get(URL).send()?.text());
    assert_eq!(text.unwrap(), "A");
}

#[test]
fn reading_part_of_a_body_loses_none_of_the_rest() {
    let fleet = Fleet::start(1).unwrap();
    fleet.always(Reply::ok().body("0123456789").trickle(4, ms(5)));
    let mut response = client(&fleet).get(URL).send().unwrap();
    let mut start = [0; 2];
    response.read_exact(&mut start).unwrap();
    assert_eq!((&start, response.text().unwrap().as_str()), (b"01", "23456789"));
}

#[test]
fn reading_a_cut_off_body_never_ends_cleanly() {
    let fleet = Fleet::start(1).unwrap();
    fleet.always(Reply::ok().body("0123456789").cut_after(4));
    let mut response = client(&fleet).get(URL).send().unwrap();
    assert!(response.read_to_end(&mut Vec::new()).is_err());
    assert!(response.read(&mut [0; 1]).is_err());
}

#[test]
fn threads_share_one_client_and_files_are_sent_whole() {
    let fleet = Fleet::start(2).unwrap();
    fleet.always(Reply::echo());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, r#"{"books":1}"#).unwrap();
    let client = client(&fleet);
    std::thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| {
                let response = client.put(URL).file(&file).unwrap().send().unwrap();
                assert_eq!(response.json::<serde_json::Value>().unwrap()["books"], 1);
            });
        }
    });
    assert_eq!(fleet.requests().len(), 4);
}
