//! Flags, numbers, text and addresses.

use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use http::{HeaderName, HeaderValue, Method};
use riband_core::policy::{BreakerPolicy, CallPolicy, Exclusion};
use riband_core::settings::{Listen, Secret, ServerUrl};

use super::{DisplayValue, Kind, Scalar, unquote};

pub(crate) struct Flag;

impl Scalar for Flag {
    type Value = bool;
    const KIND: Kind = Kind::Flag;

    fn parse(text: &str) -> Result<bool, String> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err("write true or false".to_owned()),
        }
    }

    fn show(flag: &bool) -> DisplayValue {
        DisplayValue::Flag(*flag)
    }
}

/// Reads `1000`, `1_000`, `+1000`, `1000.0` and `0x3e8`.
pub(crate) fn parse_integer(text: &str) -> Option<u64> {
    let digits = text.strip_suffix(".0").unwrap_or(text).replace('_', "");
    match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => digits.parse().ok(),
    }
}

pub(crate) struct Integer<T, const MIN: u64, const MAX: u64>(PhantomData<T>);
pub(crate) type Count = Integer<u32, 0, { u32::MAX as u64 }>;
pub(crate) type Positive = Integer<u32, 1, { u32::MAX as u64 }>;
pub(crate) type Retries = Integer<u32, 0, { CallPolicy::MAX_RETRIES as u64 }>;
pub(crate) type Attempts = Integer<u32, 1, { CallPolicy::MAX_RETRIES as u64 }>;
pub(crate) type WindowCalls = Integer<u32, 1, { BreakerPolicy::MAX_WINDOW_CALLS as u64 }>;
pub(crate) type Port = Integer<u16, 1, 65535>;
pub(crate) type Status = Integer<u16, 100, 599>;

impl<T, const MIN: u64, const MAX: u64> Scalar for Integer<T, MIN, MAX>
where
    T: TryFrom<u64> + Into<f64> + Copy,
{
    type Value = T;
    const KIND: Kind = Kind::Integer;

    fn parse(text: &str) -> Result<T, String> {
        let in_range = parse_integer(text).filter(|number| (MIN..=MAX).contains(number));
        let number = in_range.and_then(|number| T::try_from(number).ok());
        number.ok_or_else(|| format!("write a whole number from {MIN} to {MAX}"))
    }

    fn show(number: &T) -> DisplayValue {
        DisplayValue::Number((*number).into())
    }
}

pub(crate) struct Decimal<const MIN: u32, const MAX: u32>;
pub(crate) type Percent = Decimal<0, 100>;
pub(crate) type Fraction = Decimal<0, 1>;
pub(crate) type Weight = Decimal<0, 1_000_000>;

impl<const MIN: u32, const MAX: u32> Scalar for Decimal<MIN, MAX> {
    type Value = f64;
    const KIND: Kind = Kind::Decimal;

    fn parse(text: &str) -> Result<f64, String> {
        let range = f64::from(MIN)..=f64::from(MAX);
        let number = text.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| format!("write a number from {MIN} to {MAX}"))
    }

    fn show(number: &f64) -> DisplayValue {
        DisplayValue::Number(*number)
    }
}

/// Declares a type of value that is written and shown as text.
macro_rules! textual {
    ($(#[$doc:meta])* $name:ident: $type:ty, $kind:expr, $parse:expr, $show:expr) => {
        $(#[$doc])*
        pub(crate) struct $name;

        impl Scalar for $name {
            type Value = $type;
            const KIND: Kind = $kind;

            fn parse(text: &str) -> Result<$type, String> {
                let parse: fn(&str) -> Result<$type, String> = $parse;
                parse(text)
            }

            fn show(value: &$type) -> DisplayValue {
                let show: fn(&$type) -> DisplayValue = $show;
                show(value)
            }
        }
    };
}
pub(super) use textual;

/// Parses text that has no use for blanks or quotes around it.
pub(super) fn parsed<T: FromStr>(text: &str, expected: &str) -> Result<T, String> {
    unquote(text.trim()).parse().map_err(|_| expected.to_owned())
}

textual!(Text: String, Kind::Text, |text| Ok(text.to_owned()), |text| DisplayValue::text(text));

textual!(Password: Secret, Kind::Secret, |text| Ok(text.into()), |secret| DisplayValue::Secret(secret.clone()));

textual!(File: PathBuf, Kind::Text, |text| Ok(text.into()), |path| DisplayValue::text(path.display()));

textual! {
    /// A header's value, which may be a credential.
    HeaderSecret: Secret,
    Kind::Secret,
    |text| match HeaderValue::from_str(text) {
        Ok(_) => Ok(text.into()),
        Err(_) => Err("a header cannot hold line breaks or control characters".to_owned()),
    },
    |secret| DisplayValue::Secret(secret.clone())
}

textual! {
    Header: String,
    Kind::Text,
    |text| {
        parsed::<HeaderName>(text, "write the name of a header, such as X-Version")?;
        Ok(unquote(text.trim()).to_owned())
    },
    |name| DisplayValue::text(name)
}

textual! {
    /// An instance's address or id.
    ExcludedInstance: String,
    Kind::Text,
    |text| {
        let text = unquote(text.trim());
        text.parse::<Exclusion>().map(|_| text.to_owned())
    },
    |text| DisplayValue::text(text)
}

textual! {
    HttpMethod: Method,
    Kind::Text,
    |text| parsed(&text.to_ascii_uppercase(), "write an HTTP method, such as GET"),
    |method| DisplayValue::text(method)
}

textual! {
    Ip: IpAddr,
    Kind::Text,
    |text| parsed(text, "write an IP address"),
    |address| DisplayValue::text(address)
}

textual! {
    /// A TCP address, on loopback if it is only a port.
    Address: SocketAddr,
    Kind::Text,
    |text| match parsed(text, "") {
        Ok(Listen::Tcp(address)) => Ok(address),
        _ => Err("write PORT or IP:PORT".to_owned()),
    },
    |address| DisplayValue::text(address)
}

textual! {
    NameServer: SocketAddr,
    Kind::Text,
    |text| {
        let on_usual_port = parsed::<IpAddr>(text, "").map(|address| (address, 53).into());
        on_usual_port.or_else(|_| parsed(text, "write IP or IP:PORT"))
    },
    |address| DisplayValue::text(address)
}

textual! {
    ListenOn: Listen,
    Kind::Text,
    |text| parsed(text, "write PORT, IP:PORT or unix:PATH"),
    |listen| DisplayValue::text(listen)
}

/// A server's URL, with the port that it usually has.
pub(crate) struct Url<const PORT: u16>;

impl<const PORT: u16> Scalar for Url<PORT> {
    type Value = ServerUrl;
    const KIND: Kind = Kind::Text;

    fn parse(text: &str) -> Result<ServerUrl, String> {
        ServerUrl::parse(unquote(text.trim()), PORT).map_err(|error| error.to_string())
    }

    fn show(url: &ServerUrl) -> DisplayValue {
        DisplayValue::Url(Box::new(url.clone()))
    }
}
