//! Values that name something: a rule, a source, a service.

use riband_core::ServiceName;
use riband_core::settings::{
    BreakerScope, BreakerStyle, BreakerWindow, HashKey, LogDestination, LogFormat, PathPattern,
    Protocol, RuleKind, Source,
};

use super::scalars::{parsed, textual};
use super::{DisplayValue, Header, Interval, Kind, Scalar, WindowCalls, format_time, unquote};
use crate::key;

/// Declares a type of value that is one of a few words.
macro_rules! choice {
    ($name:ident: $type:ty { $($word:literal => $value:expr,)* }) => {
        textual! {
            $name: $type,
            Kind::Choice(&[$($word),*]),
            |text| choose(text, &[$(($word, $value)),*]),
            |value| name_of(value, &[$(($word, $value)),*])
        }
    };
}

fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(word, _)| key::fold(word) == key::fold(text));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
        format!("write one of {}", words.join(", "))
    })
}

fn name_of<T: PartialEq>(value: &T, choices: &[(&str, T)]) -> DisplayValue {
    DisplayValue::text(
        choices.iter().find(|(_, other)| other == value).map_or("", |(word, _)| word),
    )
}

choice!(Rule: RuleKind {
    "adaptive" => RuleKind::Adaptive,
    "round-robin" => RuleKind::RoundRobin,
    "random" => RuleKind::Random,
    "least-active" => RuleKind::LeastActive,
    "weighted-response-time" => RuleKind::WeightedResponseTime,
    "availability-filtering" => RuleKind::AvailabilityFiltering,
    "zone-avoidance" => RuleKind::ZoneAvoidance,
    "consistent-hash" => RuleKind::ConsistentHash,
    "sticky" => RuleKind::Sticky,
});

choice!(SourceName: Source {
    "none" => Source::None,
    "eureka" => Source::Eureka,
    "nacos" => Source::Nacos,
    "consul" => Source::Consul,
    "kubernetes" => Source::Kubernetes,
    "dns" => Source::Dns,
    "file" => Source::File,
});

choice!(Registry: Source {
    "eureka" => Source::Eureka,
    "nacos" => Source::Nacos,
    "consul" => Source::Consul,
});

choice!(BreakerStyleName: BreakerStyle {
    "hystrix" => BreakerStyle::Hystrix,
    "resilience4j" => BreakerStyle::Resilience4j,
});

choice!(GrpcCode: u8 {
    "cancelled" => 1,
    "unknown" => 2,
    "invalid-argument" => 3,
    "deadline-exceeded" => 4,
    "not-found" => 5,
    "already-exists" => 6,
    "permission-denied" => 7,
    "resource-exhausted" => 8,
    "failed-precondition" => 9,
    "aborted" => 10,
    "out-of-range" => 11,
    "unimplemented" => 12,
    "internal" => 13,
    "unavailable" => 14,
    "data-loss" => 15,
    "unauthenticated" => 16,
});

choice!(BreakerScopeName: BreakerScope {
    "route" => BreakerScope::Route,
    "service" => BreakerScope::Service,
});

choice!(HttpVersion: Protocol {
    "auto" => Protocol::Auto,
    "http1" => Protocol::Http1,
    "http2" => Protocol::Http2,
});

choice!(LogFormatName: LogFormat {
    "text" => LogFormat::Text,
    "json" => LogFormat::Json,
});

choice!(IsTimeBased: bool {
    "COUNT_BASED" => false,
    "TIME_BASED" => true,
});

textual! {
    /// `off`, `stdout`, `stderr` or a file.
    LogTarget: LogDestination,
    Kind::Text,
    |text| Ok(match text.to_ascii_lowercase().as_str() {
        "off" | "false" | "none" | "" => LogDestination::Off,
        "stdout" | "true" | "on" | "-" => LogDestination::Stdout,
        "stderr" => LogDestination::Stderr,
        _ => LogDestination::File(text.into()),
    }),
    |destination| match destination {
        LogDestination::Off => DisplayValue::text("off"),
        LogDestination::Stdout => DisplayValue::text("stdout"),
        LogDestination::Stderr => DisplayValue::text("stderr"),
        LogDestination::File(path) => DisplayValue::text(path.display()),
    }
}

textual! {
    /// `path`, `header:NAME` or `cookie:NAME`.
    HashOn: HashKey,
    Kind::Text,
    |text| {
        let (part, name) = text.split_once(':').unwrap_or((text, ""));
        match (key::fold(part).as_str(), Header::parse(name)) {
            ("path", _) if name.is_empty() => Ok(HashKey::Path),
            ("header", Ok(name)) => Ok(HashKey::Header(name)),
            ("cookie", Ok(name)) => Ok(HashKey::Cookie(name)),
            _ => Err("write path, header:NAME or cookie:NAME".to_owned()),
        }
    },
    |key| match key {
        HashKey::Header(name) => DisplayValue::Text(format!("header:{name}")),
        HashKey::Cookie(name) => DisplayValue::Text(format!("cookie:{name}")),
        _ => DisplayValue::text("path"),
    }
}

textual! {
    /// A number of calls, or a time with its unit.
    Window: BreakerWindow,
    Kind::Text,
    |text| {
        let text = unquote(text.trim());
        match text.strip_suffix("calls") {
            None if text.contains(char::is_alphabetic) => Interval::parse(text).map(BreakerWindow::Time),
            calls => WindowCalls::parse(calls.unwrap_or(text).trim()).map(BreakerWindow::Calls),
        }
    },
    |window| DisplayValue::Text(match window {
        BreakerWindow::Calls(calls) => format!("{calls} calls"),
        BreakerWindow::Time(time) => format_time(*time),
    })
}

textual! {
    Service: ServiceName,
    Kind::Text,
    |text| parsed(text, "a service's name has only letters, digits, `-`, `_` and `.`"),
    |name| DisplayValue::text(name)
}

textual! {
    Pattern: PathPattern,
    Kind::Text,
    |text| unquote(text.trim()).parse::<PathPattern>().map_err(|error| error.to_string()),
    |pattern| DisplayValue::text(pattern)
}

textual! {
    /// The path of a URL. The opening `/` may be left out.
    UrlPath: String,
    Kind::Text,
    |text| {
        let text = unquote(text.trim());
        let slash = if text.is_empty() || text.starts_with('/') { "" } else { "/" };
        let is_path = text.bytes().all(|byte| byte.is_ascii_graphic()) && !text.contains("://");
        is_path.then(|| format!("{slash}{text}")).ok_or_else(|| "write a path, such as /api".to_owned())
    },
    |path| DisplayValue::text(path)
}
