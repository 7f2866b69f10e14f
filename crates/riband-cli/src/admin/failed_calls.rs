//! The latest failed calls, for the status page. A flood of one kind of failure does not evict the
//! other kinds.

use std::collections::HashMap;

use serde::Serialize;

use super::call_view::CallView;

const CAPACITY: usize = 50;
/// How many segments of a path tell kinds of call apart.
const MAX_SEGMENTS: usize = 8;

/// Oldest first.
#[derive(Default)]
pub(super) struct FailedCalls(Vec<FailedCall>);

/// The latest of the calls that had the same method and path, and ended alike.
#[derive(Clone, Serialize)]
pub(super) struct FailedCall {
    #[serde(flatten)]
    latest: CallView,
    /// How many such calls there have been.
    times: u64,
    #[serde(skip)]
    kind: Vec<u64>,
}

impl FailedCalls {
    pub(super) fn newest_first(&self) -> Vec<FailedCall> {
        self.0.iter().rev().cloned().collect()
    }

    pub(super) fn add(&mut self, latest: CallView) {
        let kind = latest.kind(MAX_SEGMENTS);
        let alike = self.0.iter().position(|it| it.kind == kind && it.latest.ended_like(&latest));
        let earlier = alike.map_or(0, |index| self.0.remove(index).times);
        self.0.push(FailedCall { latest, times: earlier + 1, kind });
        if self.0.len() > CAPACITY {
            self.0.remove(self.index_to_evict());
        }
    }

    /// The oldest call of the commonest kind. The candidates are narrowed down by each part of the
    /// kind in turn, so many failures under `/users/…` evict each other and not the one under
    /// `/checkout`.
    fn index_to_evict(&self) -> usize {
        let mut candidates: Vec<_> = (0..self.0.len()).collect();
        for depth in 0.. {
            let part = |index: usize| self.0[index].kind.get(depth);
            let mut sizes = HashMap::<_, usize>::new();
            candidates.iter().for_each(|&index| *sizes.entry(part(index)).or_default() += 1);
            // Of equally common kinds, this is the one with the oldest call.
            let commonest = candidates.iter().rev().map(|&it| part(it)).max_by_key(|it| sizes[it]);
            candidates.retain(|&index| Some(part(index)) == commonest);
            if candidates.len() == 1 || commonest == Some(None) {
                break;
            }
        }
        candidates[0]
    }
}

#[cfg(test)]
mod tests {
    use http::{Method, StatusCode};

    use super::super::RejectedRequest;
    use super::*;

    fn add(calls: &mut FailedCalls, service: &str, path: &str) {
        let status = StatusCode::BAD_GATEWAY;
        let request = RejectedRequest::new(Some(service), &Method::GET, path, status, "error");
        calls.add(request.view().clone());
    }

    #[test]
    fn a_flood_on_other_paths_leaves_a_rare_call_in_place() {
        let mut calls = FailedCalls::default();
        for path in ["/api/checkout", "/health", "/api/checkout"] {
            add(&mut calls, "shop", path);
        }
        for user in 0..1000 {
            add(&mut calls, "shop", &format!("/api/users/{user}/cart"));
        }
        let kept = serde_json::to_value(calls.newest_first()).unwrap();
        assert_eq!(kept.as_array().unwrap().len(), CAPACITY);
        assert_eq!(kept[0]["path"], "/api/users/999/cart");
        let [checkout, health] = [&kept[CAPACITY - 2], &kept[CAPACITY - 1]];
        assert_eq!([&checkout["path"], &health["path"]], ["/api/checkout", "/health"]);
        assert_eq!([&checkout["times"], &health["times"]], [2, 1]);
    }

    #[test]
    fn when_all_differ_the_oldest_goes() {
        let mut calls = FailedCalls::default();
        (0..=CAPACITY).for_each(|number| add(&mut calls, &format!("name-{number}"), "/"));
        let kept = serde_json::to_value(calls.newest_first()).unwrap();
        assert_eq!(kept[CAPACITY - 1]["service"], "name-1");
    }
}
