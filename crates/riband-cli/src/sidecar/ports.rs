//! The ports that a sidecar listens on: its main port, and those that each serve one service.

use std::net::TcpListener;
use std::sync::Arc;

use parking_lot::Mutex;
use riband::ServiceName;
use riband::settings::Listen;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

use super::accept::Acceptor;
use super::error::SidecarError;
use super::listener::Listener;
use super::port::{Access, Port};
use super::shared::Shared;
use super::spring::SpringCaller;
use super::workers::Worker;

pub(super) struct Ports {
    shared: Arc<Shared>,
    acceptor: Arc<Acceptor>,
    /// The runtime on which all ports accept.
    runtime: Handle,
    spring: Option<Arc<SpringCaller>>,
    open: Mutex<Vec<OpenPort>>,
}

struct OpenPort {
    port: Arc<Port>,
    /// With the port number that the system chose.
    address: Listen,
    /// The service and its `listen` setting, if that is what opened the port.
    setting: Option<(ServiceName, Listen)>,
    accepting: JoinHandle<()>,
}

/// The services' `listen` settings, and a listener for each address that is not open yet.
pub(super) struct PortChanges(Vec<((ServiceName, Listen), Option<Bound>)>);

/// A listener and the address that it got.
type Bound = (Listener, Listen);

impl Ports {
    pub(super) fn new(
        shared: Arc<Shared>,
        workers: Vec<Worker>,
        spring: Option<SpringCaller>,
    ) -> Self {
        let runtime = workers[0].runtime.clone();
        let acceptor = Arc::new(Acceptor::new(workers, shared.clone()));
        Self { shared, acceptor, runtime, spring: spring.map(Arc::new), open: Mutex::default() }
    }

    /// Opens the port on which requests name their service, and returns its address.
    pub(super) fn open_main(&self, address: &Listen) -> Result<Listen, SidecarError> {
        let failed = |cause| SidecarError::Listen { address: address.clone(), cause };
        let (listener, bound) = self.bind(address).map_err(failed)?;
        let port = Port::new(None, Access::Checked);
        self.open.lock().push(self.serve((listener, bound.clone()), port, None));
        Ok(bound)
    }

    /// Opens a port for `service` that no reload closes.
    pub(super) fn add(
        &self,
        service: ServiceName,
        listener: TcpListener,
        access: Access,
    ) -> Result<(), SidecarError> {
        let _context = self.runtime.enter();
        let unknown = ([0; 4], 0).into();
        let address = Listen::Tcp(listener.local_addr().unwrap_or(unknown));
        if !address.is_local() {
            return Err(SidecarError::Exposed(address));
        }
        let listener = match Listener::adopt(listener) {
            Ok(listener) => listener,
            Err(cause) => return Err(SidecarError::ServicePort { service, address, cause }),
        };
        let port = Port::new(Some(service), access);
        self.open.lock().push(self.serve((listener, address), port, None));
        Ok(())
    }

    /// The ports that `listen` settings opened, by service.
    pub(super) fn configured(&self) -> Vec<(ServiceName, Listen)> {
        let entry =
            |open: &OpenPort| Some((open.setting.as_ref()?.0.clone(), open.address.clone()));
        self.open.lock().iter().filter_map(entry).collect()
    }

    /// Binds those of the `wanted` ports that are not open yet.
    pub(super) fn prepare(
        &self,
        wanted: Vec<(ServiceName, Listen)>,
    ) -> Result<PortChanges, SidecarError> {
        let open = self.open.lock();
        let mut changes = PortChanges(Vec::new());
        for setting in wanted {
            let (service, address) = setting.clone();
            if let Some(((first, _), _)) = changes.0.iter().find(|it| is_same_port(&it.0, &setting))
            {
                let first = first.clone();
                return Err(SidecarError::SharedPort { first, second: service, address });
            }
            let is_new = !open.iter().any(|open| open.serves(&setting));
            let bound = is_new.then(|| self.bind(&address)).transpose();
            let failed = |cause| SidecarError::ServicePort { service, address, cause };
            changes.0.push((setting, bound.map_err(failed)?));
        }
        Ok(changes)
    }

    /// Opens the new ports, and closes those that the settings no longer have. A port that goes to
    /// another service stays open, and so do its connections.
    pub(super) fn apply(&self, changes: PortChanges) {
        let mut open = self.open.lock();
        let is_unwanted = |open: &mut OpenPort| {
            open.setting.is_some() && !changes.0.iter().any(|(setting, _)| open.serves(setting))
        };
        open.extract_if(.., is_unwanted).for_each(|unwanted| unwanted.port.close());

        for (setting, bound) in changes.0 {
            if let Some(bound) = bound {
                let port = Port::new(Some(setting.0.clone()), Access::Checked);
                open.push(self.serve(bound, port, Some(setting)));
            } else if let Some(kept) = open.iter_mut().find(|open| open.serves(&setting))
                && let Some(service) = &kept.port.service
            {
                service.store(Arc::new(setting.0.clone()));
                kept.setting = Some(setting);
            }
        }
    }

    /// Returns once no port listens, and every connection that was waiting has been taken up.
    pub(super) async fn close_all(&self) {
        let open = std::mem::take(&mut *self.open.lock());
        open.iter().for_each(|open| open.port.close());
        for open in open {
            let _ = open.accepting.await;
        }
    }

    fn bind(&self, address: &Listen) -> std::io::Result<Bound> {
        let _context = self.runtime.enter();
        Listener::bind(address)
    }

    fn serve(
        &self,
        bound: Bound,
        mut port: Port,
        setting: Option<(ServiceName, Listen)>,
    ) -> OpenPort {
        let (listener, address) = bound;
        if let Listen::Tcp(address) = address {
            self.shared.relay.iter().for_each(|relay| relay.add_own_address(address));
            port.spring = self.spring.clone().zip(port.service.is_some().then_some(address));
        }
        let port = Arc::new(port);
        let accepting = self.runtime.spawn(self.acceptor.clone().run(listener, port.clone()));
        OpenPort { port, address, setting, accepting }
    }
}

impl OpenPort {
    fn serves(&self, setting: &(ServiceName, Listen)) -> bool {
        self.setting.as_ref().is_some_and(|own| is_same_port(own, setting))
    }
}

/// Port 0 lets the system choose, so it means another port for each service.
fn is_same_port(one: &(ServiceName, Listen), other: &(ServiceName, Listen)) -> bool {
    let is_any_port = matches!(one.1, Listen::Tcp(address) if address.port() == 0);
    one.1 == other.1 && (!is_any_port || one.0 == other.0)
}
