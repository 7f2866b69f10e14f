//! Retries on a service that has only one address, such as a load balancer's.

use http::Method;
use riband::StopReason;
use riband_fleet::{Fleet, Reply};

use super::every_way::{EVERY_WAY, fleet_that_answers, times_sent};
use super::safety::request;
use crate::support::{URL, builder, client, in_turn};

#[tokio::test]
async fn the_default_plan_hands_over_a_response_that_asks_for_a_long_wait() {
    for status in [429, 503] {
        let fleet = fleet_that_answers(1, Reply::status(status).header("retry-after", "5"));
        let get = request(Method::GET);
        assert_eq!(times_sent(builder(&fleet, in_turn()), &fleet, get).await, [1; 4]);
        let response = client(&fleet, in_turn()).get(URL).send().await.unwrap();
        assert_eq!(response.stop_reason(), StopReason::WaitTooLong);
    }
}

#[tokio::test]
async fn a_lone_address_that_refuses_gets_the_whole_count() {
    let fleet = Fleet::start(1).unwrap();
    fleet[0].kill();
    for (settings, expected) in [(in_turn(), 3), (in_turn().max_attempts(5), 5)] {
        for via in EVERY_WAY {
            let client = client(&fleet, settings.clone());
            let error = via.send(&client, request(Method::POST)).await.unwrap_err();
            assert_eq!((error.attempts().len(), error.may_have_run()), (expected, false));
        }
    }
}

#[tokio::test]
async fn retries_on_a_lone_address_use_new_connections() {
    let fleet = fleet_that_answers(1, Reply::status(503));
    let response = client(&fleet, in_turn()).get(URL).send().await.unwrap();
    assert_eq!((response.attempts().len(), fleet.accepted_connections()), (3, 3));
}
