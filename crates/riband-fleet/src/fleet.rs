//! A group of instances that share one record of requests.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Deref;
use std::sync::Arc;

use tokio::runtime::{self, Handle};
use tokio::sync::oneshot;

use crate::record::RequestLog;
use crate::{Instance, Reply, Request};

/// Some running instances, named A, B, C and so on. Dropping the fleet stops them.
///
/// It dereferences to a slice, so `fleet[0]` is A and `fleet.iter()` visits them all.
#[derive(Debug)]
pub struct Fleet {
    instances: Vec<Instance>,
    record: Arc<RequestLog>,
    /// Ends the fleet's own thread, if it has one, by being dropped.
    _keep_running: Option<oneshot::Sender<()>>,
}

impl Fleet {
    /// Starts `count` instances on a new thread. Each answers 200 with its name until scripted.
    ///
    /// # Errors
    ///
    /// If the system has no port or thread to spare.
    pub fn start(count: usize) -> io::Result<Self> {
        let (keep_running, dropped) = oneshot::channel();
        let (started, handle) = std::sync::mpsc::channel();
        // The runtime is built and dropped on its thread, as the caller may be inside another.
        std::thread::Builder::new().name("riband-fleet".into()).spawn(move || {
            match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    let _ = started.send(Ok(runtime.handle().clone()));
                    let _ = runtime.block_on(dropped);
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        let mut fleet = Self::start_on(&handle.recv().map_err(io::Error::other)??, count)?;
        fleet._keep_running = Some(keep_running);
        Ok(fleet)
    }

    /// Starts `count` instances on a runtime of yours, which needs its I/O and time drivers.
    ///
    /// # Errors
    ///
    /// If the system has no port to spare.
    pub fn start_on(runtime: &Handle, count: usize) -> io::Result<Self> {
        Self::start_at(runtime, &vec![(Ipv4Addr::LOCALHOST, 0).into(); count])
    }

    /// Like [`start_on`](Self::start_on), at IPv4 addresses that a caller had to be told in advance.
    ///
    /// # Errors
    ///
    /// If one of them is in use.
    pub fn start_at(runtime: &Handle, addresses: &[SocketAddr]) -> io::Result<Self> {
        let record = Arc::new(RequestLog::default());
        let mut fleet = Self { instances: Vec::new(), record, _keep_running: None };
        for (index, &address) in addresses.iter().enumerate() {
            let instance =
                Instance::start(name_of(index), address, runtime.clone(), fleet.record.clone())?;
            fleet.instances.push(instance);
        }
        Ok(fleet)
    }

    /// The instances' addresses, in order.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.iter().map(Instance::address).collect()
    }

    /// The addresses joined by commas, as a `listOfServers` setting takes them.
    pub fn list_of_servers(&self) -> String {
        let addresses: Vec<_> =
            self.iter().map(|instance| instance.address().to_string()).collect();
        addresses.join(",")
    }

    /// Makes every instance give `reply` from now on.
    #[expect(clippy::needless_pass_by_value, reason = "reads like `Instance::always`")]
    pub fn always(&self, reply: Reply) {
        for instance in self.iter() {
            instance.always(reply.clone());
        }
    }

    /// Gives the fleet one script: each request takes the next reply, whichever instance gets
    /// it. The last reply repeats.
    ///
    /// # Panics
    ///
    /// If there are no replies.
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        let script = crate::instance::Responder::script(replies);
        for instance in self.iter() {
            instance.set_responder(script.clone());
        }
    }

    /// Every request received so far, in the order their heads arrived.
    pub fn requests(&self) -> Vec<Request> {
        self.record.matching(|_| true)
    }

    /// The name of the instance that got each request, such as `"AABBCC"`.
    pub fn order(&self) -> String {
        self.requests().iter().map(|request| &*request.instance).collect()
    }

    /// Forgets the requests recorded so far.
    pub fn clear_requests(&self) {
        self.record.clear();
    }

    /// Switches recording on or off. It starts on; switch it off under sustained load, as the
    /// record keeps every body.
    pub fn set_recording(&self, on: bool) {
        self.record.switch(on);
    }

    /// The connections now open to all instances.
    pub fn open_connections(&self) -> usize {
        self.iter().map(Instance::open_connections).sum()
    }

    /// The connections all instances have ever accepted.
    pub fn accepted_connections(&self) -> usize {
        self.iter().map(Instance::accepted_connections).sum()
    }

    /// The requests that all instances are working on.
    pub fn in_flight(&self) -> usize {
        self.iter().map(Instance::in_flight).sum()
    }
}

impl Deref for Fleet {
    type Target = [Instance];

    fn deref(&self) -> &[Instance] {
        &self.instances
    }
}

impl Drop for Fleet {
    fn drop(&mut self) {
        self.iter().for_each(Instance::kill);
    }
}

/// A to Z, then A1 to Z1, and so on.
fn name_of(index: usize) -> String {
    let letter = char::from(b'A' + (index % 26) as u8);
    match index / 26 {
        0 => letter.to_string(),
        round => format!("{letter}{round}"),
    }
}
