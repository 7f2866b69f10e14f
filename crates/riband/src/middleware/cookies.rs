//! Keeps cookies by service.
//!
//! reqwest stores a cookie under the instance's host and ignores its port. Other services on that
//! host would get it, and the service's instances on other hosts would not.

use cookie_store::{CookieStore, RawCookie};
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderValue};
use parking_lot::RwLock;
use reqwest::{ClientBuilder, Url};

/// Replaces the cookie store of the user's reqwest client in calls to services.
#[derive(Default)]
pub(super) struct ServiceCookies(RwLock<CookieStore>);

impl ServiceCookies {
    /// Adds the cookies for `url`, unless the request has its own.
    pub(super) fn add_to(&self, headers: &mut HeaderMap, url: &Url) {
        let store = self.0.read();
        let pairs = store.get_request_values(url).map(|(name, value)| format!("{name}={value}"));
        let text = pairs.collect::<Vec<_>>().join("; ");
        if let Some(mut cookies) = HeaderValue::try_from(text).ok().filter(|it| !it.is_empty()) {
            cookies.set_sensitive(true);
            headers.entry(COOKIE).or_insert(cookies);
        }
    }

    /// Stores the cookies that the response from `url` sets.
    pub(super) fn store_from(&self, headers: &HeaderMap, url: &Url) {
        let mut cookies = headers.get_all(SET_COOKIE).iter().filter_map(parse).peekable();
        if cookies.peek().is_some() {
            self.0.write().store_response_cookies(cookies, url);
        }
    }
}

/// Reads a cookie without its `Domain`, which names the instance's hosts or would reach other
/// services.
fn parse(header: &HeaderValue) -> Option<RawCookie<'static>> {
    let mut cookie = RawCookie::parse(str::from_utf8(header.as_bytes()).ok()?).ok()?.into_owned();
    cookie.unset_domain();
    Some(cookie)
}

/// Removes the cookie store from `builder`, and returns whether it had one.
pub(super) fn take_cookie_store(builder: ClientBuilder) -> (ClientBuilder, bool) {
    // reqwest has no getter for the store, so this looks at whether removing it changes what the
    // builder prints. If that ever misses, services get no cookies, and none leak.
    let before = format!("{builder:?}");
    let builder = builder.cookie_store(false);
    let had_store = format!("{builder:?}") != before;
    (builder, had_store)
}

/// Supplies `cookie_store` when reqwest is built without its `cookies` feature. With the feature,
/// reqwest's own method takes precedence.
///
/// riband does not turn the feature on, because reqwest then parses the URL of every request once
/// more, whether or not there is a store.
#[allow(dead_code, reason = "it is unused if any crate in the build turns the feature on")]
trait WithoutCookieFeature: Sized {
    fn cookie_store(self, _: bool) -> Self {
        self
    }
}

impl WithoutCookieFeature for ClientBuilder {}
