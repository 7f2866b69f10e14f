//! Sorts calls into routes, by method and the shape of the path, and keeps what is known of each.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;

use super::answers::Answers;
use super::errors::RouteErrors;
use super::hedging::Hedging;
use super::latency::{Latency, Limits};
use crate::CallRequest;
use crate::ticket::RouteId;
use crate::units::Ratio;

/// The table has this many sets of [`WAYS`] routes each. A key can only be in one set. That bounds
/// its memory at about 90 kB. Further routes share one entry, which is judged but never hedged.
const SETS: usize = 16;
const WAYS: usize = 8;
/// A route that none of this many calls has used makes way for a new one.
const IDLE_CALLS: u64 = 4096;
/// Only the start of a path is looked at.
const MOST_SEGMENTS: usize = 12;
/// A longer segment is a token or a slug, not a word.
const LONGEST_WORD: usize = 32;
/// The attempts that [`Route::usual_load`] averages over: the same as the latency's level.
const LOAD_MEMORY: f32 = 32.0;

/// A hash of a call's method and path shape. Never zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct RouteKey(u32);

#[derive(Debug)]
pub(super) struct Routes {
    sets: [[(u32, RouteId); WAYS]; SETS],
    routes: Vec<Route>,
    calls: u64,
    /// The answers on all routes together.
    pub(super) answers: Answers,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Route {
    pub(super) latency: Latency,
    pub(super) errors: RouteErrors,
    pub(super) answers: Answers,
    pub(super) hedging: Hedging,
    /// How many attempts an instance usually has in flight when one more is sent to it.
    pub(super) usual_load: f32,
    last_call: u64,
}

impl RouteKey {
    #[inline]
    pub(crate) fn of(request: &CallRequest<'_>) -> Self {
        let mut hasher = FixedState::default().build_hasher();
        hasher.write(request.method.as_str().as_bytes());
        for segment in segments(request.path) {
            if is_id(segment) { hasher.write_u8(0) } else { hasher.write(segment) }
        }
        Self((hasher.finish() as u32).max(1))
    }

    /// The route of `request` in words, such as `GET /items/{id}`.
    pub(crate) fn describe(request: &CallRequest<'_>) -> String {
        let mut text: String = request.method.as_str().chars().take(LONGEST_WORD).collect();
        text.push(' ');
        for segment in segments(request.path) {
            let shown = if is_id(segment) { b"{id}" } else { segment };
            text.extend(["/", &String::from_utf8_lossy(shown)]);
        }
        text
    }
}

/// The first segments of `path`.
#[inline]
fn segments(path: &str) -> impl Iterator<Item = &[u8]> {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.as_bytes().split(|&byte| byte == b'/').take(MOST_SEGMENTS)
}

/// Whether a path segment names one thing among many. `v2`, `s3` and `oauth2` are words.
fn is_id(segment: &[u8]) -> bool {
    let word = match segment {
        [first, .., last] if first.is_ascii_alphabetic() && last.is_ascii_digit() => {
            &segment[..segment.len() - 1]
        }
        _ => segment,
    };
    word.len() > LONGEST_WORD || word.iter().any(|byte| byte.is_ascii_digit() || *byte == b'@')
}

impl Routes {
    pub(super) fn new() -> Self {
        Self {
            sets: Default::default(),
            routes: vec![Route::default()],
            calls: 0,
            answers: Answers::default(),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter()
    }

    /// The route that a call would be counted under, unless it would be a new one.
    pub(super) fn find(&self, RouteKey(key): RouteKey) -> Option<RouteId> {
        let set = &self.sets[key as usize % SETS];
        let own = set.iter().find(|(known, _)| *known == key).map(|&(_, id)| id);
        own.or((set[WAYS - 1].1 != RouteId::OVERFLOW).then_some(RouteId::OVERFLOW))
    }

    /// Finds the route of a call, making room for it if it is new.
    #[inline]
    pub(super) fn enter(&mut self, RouteKey(key): RouteKey) -> RouteId {
        self.calls += 1;
        let known = self.sets[key as usize % SETS].iter().find(|(known, _)| *known == key);
        let id = known.map(|&(_, id)| id).unwrap_or_else(|| self.add(key));
        self[id].last_call = self.calls;
        id
    }

    #[cold]
    fn add(&mut self, key: u32) -> RouteId {
        for (known, id) in &mut self.sets[key as usize % SETS] {
            if *id == RouteId::OVERFLOW {
                *id = RouteId(self.routes.len() as u8);
                self.routes.push(Route::default());
            } else if self.calls - self.routes[usize::from(id.0)].last_call > IDLE_CALLS {
                self.routes[usize::from(id.0)] = Route::default();
            } else {
                continue;
            }
            *known = key;
            return *id;
        }
        RouteId::OVERFLOW
    }
}

impl std::ops::Index<RouteId> for Routes {
    type Output = Route;

    fn index(&self, id: RouteId) -> &Route {
        &self.routes[usize::from(id.0)]
    }
}

impl std::ops::IndexMut<RouteId> for Routes {
    fn index_mut(&mut self, id: RouteId) -> &mut Route {
        &mut self.routes[usize::from(id.0)]
    }
}

impl Route {
    /// How many times longer than usual an attempt may take just because `load` others are ahead of
    /// it. This is the worst case, an instance with one worker.
    pub(super) fn crowding(&self, load: u32) -> Ratio {
        Ratio((load as f32 + 1.0) / (self.usual_load + 1.0)).max(Ratio::ONE)
    }

    /// What to expect of an attempt that has `load` others ahead of it.
    pub(super) fn limits(&self, load: u32) -> Option<Limits> {
        Some(self.latency.limits()?.times(self.crowding(load)))
    }

    pub(super) fn note_load(&mut self, load: u32) {
        self.usual_load += (load as f32 - self.usual_load) / LOAD_MEMORY;
        // Left alone, it would decay into a subnormal number, which is slow to work with.
        self.usual_load = self.usual_load.max(1e-6);
    }
}

#[cfg(test)]
mod tests {
    use http::{HeaderMap, Method};

    use super::*;

    fn key(method: &Method, path: &str) -> RouteKey {
        RouteKey::of(&CallRequest::new(method, path, &HeaderMap::new()))
    }

    #[test]
    fn ids_do_not_make_routes_but_words_and_methods_do() {
        let get = |path| key(&Method::GET, path);
        assert_eq!(get("/v1/items/7/tags"), get("/v1/items/123456/tags"));
        assert_eq!(get("/items/7"), get("/items/f81d4fae-7dec-11d0-a765-00a0c91e6bf6"));
        assert_eq!(get("/users/a@example.com"), get("/users/b@example.com"));
        assert_ne!(get("/v1/items/7"), get("/v2/items/7"));
        assert_ne!(get("/items/7"), get("/items"));
        assert_ne!(get("/items/7"), get("/reports/7"));
        assert_ne!(get("/items/7"), key(&Method::POST, "/items/7"));
    }

    #[test]
    fn endless_shapes_fill_neither_memory_nor_the_place_of_a_busy_route() {
        let mut routes = Routes::new();
        let busy = key(&Method::GET, "/busy");
        for one_off in 1..100_000 {
            routes.enter(RouteKey(one_off));
            if one_off > 1_000 {
                routes.enter(busy);
            }
        }
        assert_eq!(routes.routes.len(), SETS * WAYS + 1);
        assert_ne!(routes.enter(busy), RouteId::OVERFLOW);
    }
}
