//! Which names a registry answers for.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use riband::settings::Settings;
use riband::telemetry::{Detail, EventKind, Telemetry};
use riband::{Body, Client, ErrorKind, Hooks, ServiceSettings, StopReason};
use riband_fleet::{Fleet, eventually};

use super::{Registry, instances, text};

#[tokio::test]
async fn names_match_in_any_case_and_the_registry_is_asked_in_its_own() {
    let fleet = Fleet::start(2).unwrap();
    let registry = Registry::with("order_app", vec![fleet[0].address().into()]);
    registry.set("Hello-Service", vec![fleet[1].address().into()]);
    let client = registry.builder().build().unwrap();
    for (name, answer) in [("ORDER_APP", "A"), ("order_app:81", "A"), ("hello-service", "B")] {
        assert_eq!(text(&client, &format!("http://{name}/")).await, answer);
    }
    assert_eq!(client.status().len(), 2);
}

#[tokio::test]
async fn an_unlisted_name_is_unknown_and_the_nearest_is_suggested() {
    let client = Registry::with("Orders", Vec::new()).builder().build().unwrap();
    let error = client.get("http://order/").send().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::UnknownService);
    assert!(error.to_string().contains("the nearest is \"orders\""), "{error}");
    assert_eq!(
        client.get("http://orders/").send().await.unwrap_err().kind(),
        ErrorKind::NoInstance
    );
}

#[tokio::test]
async fn before_the_first_load_a_call_fails_as_no_instance_with_the_cause() {
    let registry = Registry::new();
    registry.go_down();
    let builder = registry.builder().service("configured", ServiceSettings::new());
    let client = builder.configure(|all| all.discovery.first_load_wait = Duration::from_millis(50));
    let client = client.build().unwrap();
    assert!(client.warm_up().await.is_err() && !client.is_ready());
    eventually(|| client.discovery_status()[0].last_error.is_some()).await;
    for name in ["configured", "other"] {
        let error = client.get(format!("http://{name}/")).send().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoInstance);
        assert!(error.to_string().contains("it timed out"), "{error}");
    }
    registry.set("configured", Vec::new());
    eventually(|| client.is_ready()).await;
}

#[tokio::test]
async fn a_registered_name_cannot_take_an_ordinary_urls_calls() {
    let fleet = Fleet::start(2).unwrap();
    let registry = Registry::with("127.0.0.1", vec![fleet[1].address().into()]);
    registry.set("localhost", vec![fleet[1].address().into()]);
    let client = registry.builder().build().unwrap();
    client.warm_up().await.unwrap();
    for host in ["127.0.0.1", "localhost"] {
        assert_eq!(
            text(&client, &format!("http://{host}:{}/", fleet[0].address().port())).await,
            "A"
        );
        let forwarded = client.forward(host, riband::http::Request::new(Body::empty())).await;
        assert_eq!(forwarded.unwrap_err().kind(), ErrorKind::UnknownService);
    }
}

#[tokio::test]
async fn a_flood_of_unknown_names_leaves_nothing_behind_and_spares_the_registry() {
    for (lists_names, most_per_second) in [(true, 1), (false, 65)] {
        let registry = Registry { lists_names, ..Registry::new() };
        let client = registry.builder().build().unwrap();
        let began = Instant::now();
        for number in 0..2000 {
            client.get(format!("http://name-{number}/")).send().await.unwrap_err();
        }
        let allowed = most_per_second * (began.elapsed().as_secs() as usize + 1);
        assert!(registry.requests.load(Ordering::Relaxed) <= allowed);
        assert!(client.status().is_empty());
        eventually(|| registry.watches() == 0).await;
    }
}

#[tokio::test]
async fn a_static_list_or_an_override_beats_the_registry() {
    let fleet = Fleet::start(2).unwrap();
    let registry = Registry::with("orders", vec![fleet[0].address().into()]);
    let builder = registry.builder().override_url("other", &format!("{}/v2", fleet[1].address()));
    let client = builder.build().unwrap();
    assert_eq!(text(&client, "http://other/a").await, "B");
    assert_eq!(fleet.requests()[0].path(), "/v2/a");
    assert_eq!(text(&client, "http://orders/").await, "A");

    let mut settings = Settings::default();
    let fixed = ServiceSettings::new().instances([instances(&fleet).remove(1)]);
    settings.services.insert("orders".parse().unwrap(), fixed);
    client.reconfigure(settings).unwrap();
    assert_eq!(text(&client, "http://orders/").await, "B");
    eventually(|| registry.watches() == 0).await;
    assert!(Client::builder().override_url("a", "ftp://b").build().is_err());
}

#[tokio::test]
async fn a_name_that_the_registry_cannot_confirm_is_a_call_like_any_other() {
    let (registry, telemetry) = (Registry::new(), Telemetry::new());
    registry.go_down();
    let mut events = telemetry.subscribe(Detail::Failures, 8);
    let hooks = Hooks::new().fallback(|_| async { riband::http::Response::new("instead") });
    let builder = registry.builder().telemetry(telemetry).default_hooks(hooks);
    let client = builder.configure(|all| all.discovery.first_load_wait = Duration::from_millis(20));
    let client = client.build().unwrap();

    assert_eq!(text(&client, "http://Orders/").await, "instead");
    let event = events.try_recv().unwrap();
    let EventKind::CallEnded(call) = event.kind else { panic!("{event}") };
    assert_eq!((event.service.as_str(), call.reason), ("orders", StopReason::NoInstance));
    assert!(call.elapsed >= Duration::from_millis(20) && client.status().is_empty());
}

#[tokio::test]
async fn the_wait_for_a_name_is_part_of_the_total_timeout() {
    let registry = Registry::new();
    registry.go_down();
    let builder = registry.builder().defaults(ServiceSettings::new().propagate_deadline(true));
    let client = builder.configure(|all| all.discovery.first_load_wait = Duration::from_secs(3600));
    let call =
        client.build().unwrap().get("http://orders/").header("riband-time-left", "50").send();
    let error = tokio::time::timeout(Duration::from_secs(30), call).await.unwrap().unwrap_err();
    assert_eq!(error.stop_reason(), Some(StopReason::TotalTimeout));
    assert!(error.to_string().contains("custom has given no list of orders"), "{error}");
}

#[tokio::test]
async fn a_reload_during_an_outage_leaves_a_client_ready() {
    let registry = Registry::new();
    let client = registry.builder().build().unwrap();
    eventually(|| client.is_ready()).await;
    registry.go_down();
    let mut settings = Settings::default();
    settings.services.insert("new".parse().unwrap(), ServiceSettings::new());
    client.reconfigure(settings).unwrap();
    assert!(client.is_ready());
}
