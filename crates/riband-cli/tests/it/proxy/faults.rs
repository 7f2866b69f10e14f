//! The same faults through the library and through the sidecar, over HTTP/1.1 and gRPC.

use std::time::Duration;

use futures_util::future::join_all;
use riband::Client;
use riband::config::{Format, Loader};
use riband::settings::Settings;
use riband_fleet::{Fleet, Reply, eventually};
use tokio::time::sleep;

use super::breakers::HYSTRIX_TIMEOUT;
use super::support::{Proxy, hello};
use super::wire::{connect, post};

#[derive(Debug, Clone, Copy)]
pub(super) struct Setup {
    is_sidecar: bool,
    is_grpc: bool,
}

enum Engine {
    Library(Client),
    Sidecar(Proxy),
}

/// A caller of the service `hello`.
pub(super) struct Caller {
    setup: Setup,
    engine: Engine,
}

/// Runs `test` in all four setups at once.
pub(super) async fn in_every_setup(test: impl AsyncFn(Setup)) {
    let setups = [(false, false), (false, true), (true, false), (true, true)];
    join_all(setups.map(|(is_sidecar, is_grpc)| test(Setup { is_sidecar, is_grpc }))).await;
}

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn load(properties: &str) -> Settings {
    let loader = Loader::new().text("application.properties", properties, Format::Properties);
    loader.load().unwrap().settings
}

impl Setup {
    pub(super) async fn start(self, instances: usize, settings: &str) -> (Fleet, Caller) {
        let fleet = Fleet::start(instances).unwrap();
        fleet.always(self.good());
        let caller = self.caller(&format!("{}{settings}", hello(&fleet))).await;
        (fleet, caller)
    }

    async fn caller(self, properties: &str) -> Caller {
        let properties = self.complete(properties);
        let engine = if self.is_sidecar {
            Engine::Sidecar(Proxy::start(&properties).await)
        } else {
            let client = Client::builder().build().unwrap();
            client.reconfigure(load(&properties)).unwrap();
            Engine::Library(client)
        };
        Caller { setup: self, engine }
    }

    fn complete(self, properties: &str) -> String {
        let protocol = if self.is_grpc { "http2" } else { "http1" };
        format!(
            "{properties}\nriband.default.protocol={protocol}\nriband.default.connect-timeout=20s"
        )
    }

    /// A good answer. Like most JSON and all gRPC, it does not state its length.
    pub(super) fn good(self) -> Reply {
        let reply = Reply::ok().body("hello, world").chunked();
        if self.is_grpc { as_grpc(reply).trailer("grpc-status", "0") } else { reply }
    }

    /// An error, as an HTTP status or as the gRPC code that stands for it.
    fn error(self, status: u16, code: &str) -> Reply {
        if self.is_grpc {
            as_grpc(Reply::ok()).header("grpc-status", code)
        } else {
            Reply::status(status)
        }
    }
}

fn as_grpc(reply: Reply) -> Reply {
    reply.header("content-type", "application/grpc")
}

impl Caller {
    /// Makes a POST, and returns whether it got the whole of a good answer. Dropping the future
    /// leaves the call.
    pub(super) async fn call(&self, path: &str) -> bool {
        let request = post(self.setup.is_grpc, path, "x");
        let body = match &self.engine {
            Engine::Library(client) => match client.execute(request).await {
                Ok(response) => response.bytes().await.ok(),
                Err(_) => None,
            },
            Engine::Sidecar(proxy) => {
                let response = connect(proxy, self.setup.is_grpc).await.call(request).await;
                response.ok().map(http::Response::into_body)
            }
        };
        body.is_some_and(|body| body == "hello, world")
    }

    /// Makes `count` calls in turn, and returns how many went wrong.
    async fn failures(&self, path: &str, count: usize) -> usize {
        let mut failures = 0;
        for _ in 0..count {
            failures += usize::from(!self.call(path).await);
        }
        failures
    }

    async fn reload(&self, properties: &str) {
        let properties = self.setup.complete(properties);
        match &self.engine {
            Engine::Library(client) => client.reconfigure(load(&properties)).unwrap(),
            Engine::Sidecar(proxy) => {
                std::fs::write(&proxy.config, properties).unwrap();
                proxy.says("reloaded", 1).await;
            }
        }
    }
}

#[tokio::test]
async fn an_instance_that_fails_writes_gets_few_of_them_and_none_is_repeated() {
    in_every_setup(async |setup| {
        let cut_off = setup.good().cut_after(5);
        for bad in [setup.error(503, "14"), setup.error(500, "13"), cut_off, Reply::close()] {
            let (fleet, caller) = setup.start(2, "").await;
            assert_eq!(caller.failures("/call", 20).await, 0);
            fleet[0].always(bad.clone());
            // A rule that learnt nothing would lose 75.
            let failures = caller.failures("/call", 150).await;
            assert!(failures <= 20, "{setup:?}, {bad:?}: {}", fleet.order());
            assert_eq!(fleet.requests().len(), 170, "{setup:?}, {bad:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn an_instance_that_lacks_a_new_route_keeps_its_other_calls() {
    in_every_setup(async |setup| {
        let (fleet, caller) = setup.start(2, "").await;
        let (good, missing) = (setup.good(), setup.error(404, "12"));
        fleet[0].respond(move |request| {
            std::future::ready(if request.path() == "/new" { &missing } else { &good }.clone())
        });
        caller.failures("/new", 60).await;
        assert!(caller.failures("/new", 150).await <= 20, "{setup:?}: {}", fleet.order());

        // A busy machine can make it look slow for a while, so this allows many calls.
        fleet.clear_requests();
        while fleet[0].requests().len() < 40 {
            assert!(caller.call("/old").await);
            assert!(fleet.requests().len() < 1_000, "{setup:?}: {}", fleet.order());
        }
    })
    .await;
}

#[tokio::test]
async fn callers_that_leave_a_body_which_hangs_turn_calls_away_from_its_instance() {
    in_every_setup(async |setup| {
        let with_length = Reply::ok().body("hello, world").stall_after(5);
        let hangs = [setup.good().stall_after(0), setup.good().stall_after(5), with_length];
        let rules = ["adaptive", "round-robin"];
        let cases = hangs.iter().flat_map(|hang| rules.map(|rule| (hang, rule)));
        let case = async |(hang, rule): (&Reply, &str)| {
            // One ejection outlasts the test, however slow the machine is.
            let ejection = "riband.default.ejection.time=5m\nriband.default.ejection.max-time=5m";
            let ejection = if rule == "adaptive" { "" } else { ejection };
            let settings = format!("riband.default.rule={rule}\n{ejection}");
            let (fleet, caller) = setup.start(2, &settings).await;
            assert_eq!(caller.failures("/call", 20).await, 0);
            fleet.clear_requests();
            fleet[0].always(hang.clone());
            for _ in 0..60 {
                let before = fleet[0].received();
                let give_up = async {
                    eventually(|| fleet[0].received() > before).await;
                    sleep(ms(800)).await;
                };
                tokio::select! {
                    is_good = caller.call("/call") => assert!(is_good),
                    () = give_up => {}
                }
            }
            assert!(
                fleet[0].requests().len() <= 10,
                "{setup:?} {rule} {hang:?}: {}",
                fleet.order()
            );
        };
        join_all(cases.map(case)).await;
    })
    .await;
}

#[tokio::test]
async fn long_polls_do_not_drive_calls_to_an_instance_that_joins() {
    in_every_setup(async |setup| {
        let fleet = Fleet::start(4).unwrap();
        let three = hello(&fleet).replace(&format!(",{}", fleet[3].address()), "");
        let caller = setup.caller(&three).await;
        fleet.always(Reply::hang());
        let calls = async {
            eventually(|| fleet.in_flight() == 30).await;
            // It takes a second of silence to tell a long poll from a call.
            sleep(ms(1_500)).await;
            fleet.always(setup.good());
            caller.reload(&hello(&fleet)).await;
            assert_eq!(caller.failures("/call", 100).await, 0);
        };
        tokio::select! {
            _ = join_all((0..30).map(|_| caller.call("/poll"))) => panic!("the polls never end"),
            () = calls => {}
        }
        assert!(fleet[3].received() < 50, "{setup:?}: {}", fleet.order());
    })
    .await;
}

#[tokio::test]
async fn a_broken_route_refuses_no_call_to_another() {
    in_every_setup(async |setup| {
        let (own, hystrix) =
            ("riband.default.breaker.min-calls=10", format!("{HYSTRIX_TIMEOUT}=20000"));
        for (settings, broken) in [
            (own, setup.error(500, "2")),
            (own, setup.good().cut_after(5)),
            (&hystrix, setup.error(500, "2")),
        ] {
            let (fleet, caller) = setup.start(1, settings).await;
            let good = setup.good();
            fleet[0].respond(move |request| {
                std::future::ready(
                    if request.path() == "/report" { &broken } else { &good }.clone(),
                )
            });
            for _ in 0..30 {
                assert_eq!(
                    [caller.call("/report").await, caller.call("/item").await],
                    [false, true]
                );
            }
            let reports = fleet.requests().iter().filter(|got| got.path() == "/report").count();
            assert!(reports < 30, "{setup:?}: the route's breaker never opened");
        }
    })
    .await;
}
