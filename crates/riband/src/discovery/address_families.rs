//! Turns a host's addresses into instances.

use std::net::IpAddr;

use riband_core::Instance;

/// One instance for each address of the family that comes first. Each is backed by an address of
/// the other family, so that a network which lacks one family costs no attempt.
pub(crate) fn instances_by_address(host: &Instance, addresses: Vec<IpAddr>) -> Vec<Instance> {
    let prefers_v4 = addresses.first().is_some_and(IpAddr::is_ipv4);
    let (mut preferred, mut others): (Vec<_>, Vec<_>) =
        addresses.into_iter().partition(|address| address.is_ipv4() == prefers_v4);
    for family in [&mut preferred, &mut others] {
        family.sort_unstable();
        family.dedup();
    }
    let nth = |family: &[IpAddr], n: usize| Some(family[n.checked_rem(family.len())?]);
    (0..preferred.len().max(others.len()))
        .map(|n| {
            let mut instance = host.clone();
            instance.addresses.extend(nth(&preferred, n).into_iter().chain(nth(&others, n)));
            instance
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairs_each_address_with_one_of_the_other_family() {
        let found = ["::1", "127.0.0.2", "127.0.0.1", "127.0.0.1"].map(|ip| ip.parse().unwrap());
        let instances = instances_by_address(&Instance::new("example.test", 80), found.into());
        let pairs: Vec<_> = instances.into_iter().map(|instance| instance.addresses).collect();
        assert_eq!(format!("{pairs:?}"), "[[::1, 127.0.0.1], [::1, 127.0.0.2]]");
    }
}
