//! Settings for the calls that match a method and a path pattern.

use http::Method;

use super::CallSettings;
use super::path_pattern::{InvalidPattern, PathPattern};

/// Overrides for some of a service's calls. The first route that matches applies.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct RouteSettings {
    /// The methods that match. Empty means all.
    pub methods: Vec<Method>,
    /// The paths that match.
    pub path: PathPattern,
    /// What differs from the service's settings.
    pub call: CallSettings,
    /// What is wrong with the text that described it, for `Policy::new` to report.
    pub(crate) parse_error: Option<String>,
    /// Whether its fixed fallback was inherited from a route whose fallback answers no writes.
    has_catch_all_fallback: bool,
    /// If it is the overlap of two routes and only one has a breaker, the name of that breaker.
    shared_breaker: Option<String>,
}

impl RouteSettings {
    /// Applies `call` to every method on `path`.
    pub fn new(path: PathPattern, call: CallSettings) -> Self {
        Self {
            methods: Vec::new(),
            path,
            call,
            parse_error: None,
            has_catch_all_fallback: false,
            shared_breaker: None,
        }
    }

    /// Applies `call` to the route that `text` describes, such as `/orders/**` or
    /// `GET,HEAD /orders/{id}`.
    ///
    /// # Errors
    /// If a method or the path pattern is malformed.
    pub fn parse(text: &str, call: CallSettings) -> Result<Self, InvalidPattern> {
        let (methods, path) = text.split_at(text.find('/').unwrap_or(0));
        if methods.ends_with(|last: char| !last.is_whitespace()) {
            return Err(InvalidPattern("the pattern must start with `/`"));
        }
        let methods = (methods.split([',', ' ']).filter(|name| !name.is_empty()))
            .map(|name| name.to_ascii_uppercase().parse())
            .collect::<Result<Vec<Method>, _>>()
            .map_err(|_| InvalidPattern("only methods may stand before the path"))?;
        Ok(Self::new(path.trim_end().parse()?, call).methods(methods))
    }

    /// As [`parse`](Self::parse), but an error is kept in the route, to be reported later.
    pub(super) fn parse_deferred(text: &str, call: CallSettings) -> Self {
        Self::parse(text, call).unwrap_or_else(|invalid| {
            let nothing = PathPattern::matching_nothing(text);
            let parse_error = Some(format!("has {text:?}, which is no route: {invalid}"));
            Self { parse_error, ..Self::new(nothing, CallSettings::new()) }
        })
    }

    /// Narrows the route to these methods.
    #[must_use]
    pub fn methods(mut self, methods: impl Into<Vec<Method>>) -> Self {
        self.methods = methods.into();
        self
    }

    /// Whether a call belongs to this route. `path` has no query.
    pub fn matches(&self, method: &Method, path: &str) -> bool {
        (self.methods.is_empty() || self.methods.contains(method)) && self.path.matches(path)
    }

    /// Whether a fallback that is set for this route may make a failed write look successful. It
    /// may not if the route only gathers paths, as `/**` and `/api/**` do, since whoever wrote it
    /// may have thought of reads alone.
    #[doc(hidden)]
    pub fn fallback_answers_writes(&self) -> bool {
        !self.has_catch_all_fallback && (!self.methods.is_empty() || self.path.is_specific())
    }

    /// The methods and path pattern of the route, as it was written, whose breaker these calls have.
    pub(crate) fn breaker_name(&self) -> String {
        self.shared_breaker.clone().unwrap_or_else(|| {
            let methods: Vec<_> = self.methods.iter().map(Method::as_str).collect();
            format!("{} {}", methods.join(","), self.path).trim_start().into()
        })
    }

    /// Whether it matches every call that `other` matches.
    pub(crate) fn includes(&self, other: &Self) -> bool {
        let has_each = other.methods.iter().all(|method| self.methods.contains(method));
        self.path.includes(&other.path)
            && (self.methods.is_empty() || (has_each && !other.methods.is_empty()))
    }

    /// The route of the calls that match both, with this one's settings stacked on those of
    /// `lower`. It is `None` if no call matches both.
    pub(super) fn stacked_on(&self, lower: &Self) -> Option<Self> {
        let mut methods =
            if self.methods.is_empty() { &lower.methods } else { &self.methods }.clone();
        if !lower.methods.is_empty() {
            methods.retain(|method| lower.methods.contains(method));
            methods.first()?;
        }
        let with_fallback = [self, lower].into_iter().find(|route| route.call.has_fixed_fallback());
        let shared_breaker = match (self.call.mentions_breaker(), lower.call.mentions_breaker()) {
            (true, false) => Some(self.breaker_name()),
            (false, true) => Some(lower.breaker_name()),
            _ => None,
        };
        Some(Self {
            methods,
            path: self.path.intersection(&lower.path)?,
            call: self.call.clone().or(&lower.call),
            parse_error: None,
            has_catch_all_fallback: with_fallback.is_some_and(|it| !it.fallback_answers_writes()),
            shared_breaker,
        })
    }
}
