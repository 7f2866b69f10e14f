//! The patterns by which routes match paths.

use std::fmt;
use std::str::FromStr;

/// A Spring-style path pattern: `*` or `{name}` is one segment, and a closing `**` is the rest.
///
/// ```
/// # use riband_core::settings::PathPattern;
/// let pattern: PathPattern = "/orders/{id}/**".parse()?;
/// assert!(pattern.matches("/orders/7") && pattern.matches("/orders/7/lines/2"));
/// assert!(!pattern.matches("/orders"));
/// # Ok::<(), riband_core::settings::InvalidPattern>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PathPattern {
    text: String,
    segments: Vec<Segment>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Segment {
    Literal(String),
    One,
    Rest,
}

/// The text is not a [`PathPattern`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}; a path pattern looks like /orders/{{id}}/**")]
pub struct InvalidPattern(pub(super) &'static str);

impl PathPattern {
    /// Whether `path`, which has no query, fits the pattern.
    pub fn matches(&self, path: &str) -> bool {
        let mut parts = path.split('/').skip(1);
        for segment in &self.segments {
            match (segment, parts.next()) {
                (Segment::Rest, _) => return true,
                (Segment::One, Some(part)) if !part.is_empty() => {}
                (Segment::Literal(literal), Some(part)) if literal == part => {}
                _ => return false,
            }
        }
        parts.next().is_none()
    }

    /// A pattern that no path fits, which keeps the malformed `text` for reports.
    pub(super) fn matching_nothing(text: &str) -> Self {
        Self { text: text.to_owned(), segments: Vec::new() }
    }

    /// Whether it names one kind of resource: it has some fixed text, and does not end in `**`.
    pub(super) fn is_specific(&self) -> bool {
        !self.segments.contains(&Segment::Rest)
            && self.segments.iter().any(|segment| matches!(segment, Segment::Literal(_)))
    }

    /// Whether every path that fits `other` fits this pattern too.
    pub(super) fn includes(&self, other: &Self) -> bool {
        self.combine(other).is_some_and(|both| both.segments == other.segments)
    }

    /// The pattern of the paths that fit both, if any do. If that is one of the two, it keeps its
    /// spelling.
    pub(super) fn intersection(&self, other: &Self) -> Option<Self> {
        let both = self.combine(other)?;
        let same = [self, other].into_iter().find(|one| one.segments == both.segments);
        Some(same.cloned().unwrap_or(both))
    }

    /// Takes the narrower of the two patterns' segments at each place.
    fn combine(&self, other: &Self) -> Option<Self> {
        let (mut ours, mut theirs) = (self.spelt_segments(), other.spelt_segments());
        let mut both = Vec::new();
        loop {
            match (ours.next(), theirs.next()) {
                (None, None) => break,
                (Some((Segment::Rest, _)), next) => {
                    break both.extend(next.into_iter().chain(theirs));
                }
                (next, Some((Segment::Rest, _))) => {
                    break both.extend(next.into_iter().chain(ours));
                }
                (Some(one), Some(two)) if one.0 == two.0 => both.push(one),
                (Some((Segment::One, _)), Some(literal))
                | (Some(literal), Some((Segment::One, _)))
                    if !literal.1.is_empty() =>
                {
                    both.push(literal);
                }
                _ => return None,
            }
        }
        let text = both.iter().flat_map(|&(_, text)| ["/", text]).collect();
        let segments: Vec<_> = both.into_iter().map(|(segment, _)| segment.clone()).collect();
        (!segments.is_empty()).then_some(Self { text, segments })
    }

    /// Each segment, with its text.
    fn spelt_segments(&self) -> impl Iterator<Item = (&Segment, &str)> {
        self.segments.iter().zip(self.text.split('/').skip(1))
    }
}

impl FromStr for PathPattern {
    type Err = InvalidPattern;

    fn from_str(text: &str) -> Result<Self, InvalidPattern> {
        let rest =
            text.strip_prefix('/').ok_or(InvalidPattern("the pattern must start with `/`"))?;
        let segments = rest.split('/').map(Segment::parse).collect::<Result<Vec<_>, _>>()?;
        if segments.iter().rev().skip(1).any(|segment| *segment == Segment::Rest) {
            return Err(InvalidPattern("`**` must come last"));
        }
        Ok(Self { text: text.to_owned(), segments })
    }
}

impl Segment {
    fn parse(text: &str) -> Result<Self, InvalidPattern> {
        let wild = |text: &str| text.contains(['*', '{', '}', '?']);
        let variable = text.strip_prefix('{').and_then(|text| text.strip_suffix('}'));
        match text {
            "**" => Ok(Self::Rest),
            "*" => Ok(Self::One),
            _ if variable.is_some_and(|name| !wild(name) && !name.contains(':')) => Ok(Self::One),
            _ if wild(text) => Err(InvalidPattern("a wildcard must be a whole, plain segment")),
            _ => Ok(Self::Literal(text.to_owned())),
        }
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_whole_segments() {
        for (pattern, path, expected) in [
            ("/", "/", true),
            ("/**", "/", true),
            ("/a/*", "/a/b", true),
            ("/a/*", "/a/", false),
            ("/a/*", "/a/b/c", false),
            ("/a", "/ab", false),
            ("/a/**", "/a", true),
            ("/a/**", "/b/a", false),
        ] {
            let matched = pattern.parse::<PathPattern>().unwrap().matches(path);
            assert_eq!(matched, expected, "{pattern} against {path}");
        }
    }

    #[test]
    fn an_intersection_matches_exactly_the_paths_that_both_patterns_match() {
        let patterns = "/ /** /* /a /a/ /a/* /a/** /{x}/b /*/b/** /a/b /a/{y}/c /b/**".split(' ');
        let patterns: Vec<PathPattern> = patterns.map(|text| text.parse().unwrap()).collect();
        for (one, other) in patterns.iter().flat_map(|a| patterns.iter().map(move |b| (a, b))) {
            let both = one.intersection(other);
            assert!(both.iter().all(|both| both.to_string().parse().as_ref() == Ok(both)));
            for path in "/ /a /a/ /b /a/b /b/b /a/c /a/b/c /a/x/c /b/b/c /a/b/c/d".split(' ') {
                let expected = one.matches(path) && other.matches(path);
                let matched = both.as_ref().is_some_and(|both| both.matches(path));
                assert_eq!(matched, expected, "{one} and {other} against {path}");
                assert!(!one.includes(other) || matched == other.matches(path));
            }
        }
    }

    #[test]
    fn refuses_patterns_it_would_misread() {
        for text in ["a", "/**/a", "/*.json", "/{id:[0-9]+}", "/a?b=1"] {
            assert!(text.parse::<PathPattern>().is_err(), "{text}");
        }
    }
}
