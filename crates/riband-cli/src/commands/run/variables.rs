//! The environment variables through which programs in any language find riband.

use std::collections::BTreeMap;
use std::env;

use riband::ServiceName;

use super::ports::Addresses;

pub(super) type Variables = Vec<(String, String)>;

/// `RIBAND_URL_ORDER_SERVICE=http://127.8.3.5:40211`, and so on.
pub(super) fn service_urls(addresses: &Addresses) -> Variables {
    let mut by_variable = BTreeMap::<_, Vec<_>>::new();
    for (name, addresses) in addresses {
        let suffix = name.as_str().to_ascii_uppercase().replace(['-', '.'], "_");
        by_variable.entry(format!("RIBAND_URL_{suffix}")).or_default().push((name, addresses[0]));
    }
    let unambiguous = |(variable, services): (String, Vec<_>)| match services[..] {
        [(_, address)] => Some((variable, format!("http://{address}"))),
        _ => {
            let (first, second) = (services[0].0, services[1].0);
            tracing::warn!(
                "{variable} is not set, as it could mean {first} or {second}; \
                 leave one out with --except"
            );
            None
        }
    };
    by_variable.into_iter().filter_map(unambiguous).collect()
}

/// Sends plain HTTP to `proxy_url`, except to the services' own addresses and to the services that
/// are `left_out`, which a sidecar without a relay could not reach. Each variable is set in both
/// cases, since clients differ in which they read.
pub(super) fn proxy(proxy_url: &str, addresses: &Addresses, left_out: &[ServiceName]) -> Variables {
    let mut direct: Vec<_> = either_case("no_proxy").into_iter().collect();
    if direct.iter().any(|list| list.trim() == "*") {
        tracing::warn!("no_proxy is `*`, so only the RIBAND_URL_ variables lead to riband");
        return Vec::new();
    }
    // An entry also exempts the domain of that name from `https_proxy`. So with a proxy of the
    // user's, nothing is added that would have gone to it.
    if ["http_proxy", "https_proxy", "all_proxy"].into_iter().all(|it| either_case(it).is_none()) {
        direct.extend(["localhost", "127.0.0.1"].map(str::to_owned));
        direct.extend(left_out.iter().map(ToString::to_string));
    }
    direct.extend(addresses.values().map(|list| list[0].ip().to_string()));
    direct.dedup();
    let direct = direct.join(",");
    let both = |name: &str, value: &str| {
        [name.to_owned(), name.to_ascii_uppercase()].map(|name| (name, value.to_owned()))
    };
    [both("http_proxy", proxy_url), both("no_proxy", &direct)].concat()
}

fn either_case(name: &str) -> Option<String> {
    let read = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    read(name).or_else(|| read(&name.to_ascii_uppercase()))
}
