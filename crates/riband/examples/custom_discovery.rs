//! A source of instances of your own, which pushes each change as it happens.
//!
//! Run it with `cargo run -p riband --example custom_discovery`.

use riband::discovery::{Discovery, Updates};
use riband::{BoxError, Client, Instance};
use riband_fleet::Fleet;
use tokio::sync::watch;

/// The channel stands for ZooKeeper, etcd or a table in a database.
struct Inventory(watch::Receiver<Vec<Instance>>);

impl Discovery for Inventory {
    async fn watch(&self, _name: &str, updates: &Updates) -> Result<(), BoxError> {
        let mut inventory = self.0.clone();
        loop {
            updates.list(inventory.borrow_and_update().clone());
            // After an error, riband keeps the last list and calls this again.
            inventory.changed().await?;
        }
    }

    async fn names(&self) -> Result<Option<Vec<String>>, BoxError> {
        Ok(Some(vec!["hello-service".to_owned()]))
    }
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let fleet = Fleet::start(2)?;
    let old: Instance = fleet[0].address().to_string().parse()?;
    let new: Instance = fleet[1].address().to_string().parse()?;
    let (inventory, changes) = watch::channel(vec![old]);
    let client = Client::builder().discovery(Inventory(changes)).build()?;
    let hello = async || client.get("http://hello-service/hello").send().await?.text().await;
    println!("answered by {}", hello().await?);

    let mut listed = client.watch("hello-service").await?;
    inventory.send(vec![new.clone()])?;
    while listed.instances() != [new.clone()] {
        listed.changed().await;
    }
    println!("answered by {}", hello().await?);
    assert_eq!(fleet.order(), "AB");
    Ok(())
}

#[test]
fn runs() {
    main().unwrap();
}
