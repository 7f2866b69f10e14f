//! The watched file.

use riband::Client;
use riband::discovery::ListState;
use riband_fleet::eventually;

use super::{ports, state};

#[tokio::test]
async fn follows_edits_and_outlasts_a_broken_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("instances.json");
    let write = |text: &str| std::fs::write(&path, text).unwrap();
    write("\u{feff}{\"Orders\": [\"a:1\", \"a:nonsense\", {\"url\": \"b:2\", \"weight\": 3}]}\r\n");
    let file = path.clone();
    let client = Client::builder().configure(move |all| all.discovery.file = Some(file.clone()));
    let client = client.build().unwrap();
    let watch = client.watch("orders").await.unwrap();
    assert_eq!((ports(&client), watch.status().unwrap().skipped), (vec![1, 2], 1));

    write("{\"orders\": [");
    eventually(|| state(&client) == ListState::Stale).await;
    assert_eq!(ports(&client), [1, 2]);
    write("{\"orders\": [\"a:3\"]}");
    eventually(|| ports(&client) == [3]).await;
    write("{\"orders\": []}");
    eventually(|| ports(&client).is_empty()).await;
}
