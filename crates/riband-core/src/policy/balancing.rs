//! How a service's instances are chosen, and when one is ejected.

use std::time::Duration;

use http::HeaderName;

use super::{Exclusions, InvalidSetting, SplitPolicy, within};
use crate::Instance;
use crate::settings::{HashKey, RuleKind, ServiceSettings};

/// How instances are chosen. See the [`ServiceSettings`] of the same names.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BalancingPolicy {
    /// The rule.
    pub rule: RuleKind,
    /// What consistent hashing keys on.
    pub hash_on: HashKey,
    /// The cookie that names a sticky session's instance.
    pub sticky_cookie: String,
    /// The calls in flight at which the availability rules skip an instance.
    pub instance_max_active: u32,
    /// The caller's zone.
    pub zone: Option<String>,
    /// The preferred `hint` metadata.
    pub hint: Option<String>,
    /// The request header that overrides the hint.
    pub hint_header: HeaderName,
    /// How calls are split between groups of instances, if they are.
    pub split: Option<SplitPolicy>,
    /// The instances that get no calls.
    pub excluded: Exclusions,
    /// Passive ejection, unless it is switched off.
    pub ejection: Option<EjectionPolicy>,
}

/// When an instance that keeps failing is taken out of service, and for how long.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct EjectionPolicy {
    /// The failures in a row that eject.
    pub failures: u32,
    /// The first ejection's length; each further one is twice as long.
    pub time: Duration,
    /// The longest ejection.
    pub max_time: Duration,
    /// Whether the user set any of this, in which case the adaptive rule obeys it too.
    pub stated: bool,
}

impl BalancingPolicy {
    /// Says what `split.by` and `exclude` name that none of `instances` has.
    pub(crate) fn unmatched<'a>(
        &self,
        instances: impl Iterator<Item = &'a Instance> + Clone,
    ) -> Vec<String> {
        if instances.clone().next().is_none() {
            return Vec::new();
        }
        let is_missing = |by: &&String| !instances.clone().any(|it| it.metadata.contains_key(*by));
        let by = self.split.as_ref().map(|split| &split.by).filter(is_missing);
        let by = by.map(|by| format!("No instance has the metadata {by:?}, so nothing is split"));
        let entries = self.excluded.unmatched(instances).into_iter();
        by.into_iter()
            .chain(entries.map(|it| format!("The exclusion {it:?} names no instance")))
            .collect()
    }

    pub(super) fn new(settings: &ServiceSettings) -> Result<Self, InvalidSetting> {
        let hint_header = settings.hint_header.as_deref().unwrap_or("x-sc-lb-hint");
        let max_active = within("instance_max_active", settings.instance_max_active, 1..=u32::MAX)?;
        Ok(Self {
            rule: settings.rule.unwrap_or_default(),
            hash_on: settings.hash_on.clone().unwrap_or_default(),
            sticky_cookie: settings.sticky_cookie.as_deref().unwrap_or("sc-lb-instance-id").into(),
            instance_max_active: max_active.unwrap_or(u32::MAX),
            zone: settings.zone.clone(),
            hint: settings.hint.clone(),
            hint_header: HeaderName::try_from(hint_header)
                .map_err(|_| InvalidSetting::new("hint_header", "is not a header name"))?,
            split: SplitPolicy::new(settings)?,
            excluded: Exclusions::new(settings)?,
            ejection: EjectionPolicy::new(settings)?,
        })
    }
}

impl EjectionPolicy {
    fn new(settings: &ServiceSettings) -> Result<Option<Self>, InvalidSetting> {
        let failures = within("ejection_failures", settings.ejection_failures, 1..=u32::MAX)?;
        let (time, max_time) = (settings.ejection_time, settings.ejection_max_time);
        Ok((settings.ejection != Some(false)).then(|| Self {
            failures: failures.unwrap_or(3),
            time: time.unwrap_or(Duration::from_secs(1)),
            max_time: max_time.unwrap_or(Duration::from_secs(30).max(time.unwrap_or_default())),
            stated: failures.is_some() || time.is_some() || max_time.is_some(),
        }))
    }
}
