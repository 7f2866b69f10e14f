//! The static lists in simple discovery that Spring passes over, because it asks the registry first.

use riband::ServiceName;
use riband_config::Loaded;

/// The services that have such a list.
#[derive(Clone, Default)]
pub(crate) struct UnusedLists(pub(crate) Vec<ServiceName>);

impl UnusedLists {
    pub(crate) fn find(loaded: &Loaded, is_registered: impl Fn(&ServiceName) -> bool) -> Self {
        Self(lists_after_registry(loaded).filter(|name| is_registered(name)).cloned().collect())
    }

    /// Whether the registry has to be asked at all.
    pub(crate) fn are_possible(loaded: &Loaded) -> bool {
        lists_after_registry(loaded).next().is_some()
    }

    /// Removes those that are still Spring's. A reload may have brought riband's own key.
    pub(crate) fn remove_from(&self, loaded: &mut Loaded) {
        for name in &Self::find(loaded, |name| self.0.contains(name)).0 {
            let Some(service) = loaded.settings.services.get_mut(name) else { continue };
            service.instances = None;
        }
    }
}

fn lists_after_registry(loaded: &Loaded) -> impl Iterator<Item = &ServiceName> {
    let order = loaded.spring.get("spring.cloud.discovery.client.simple.order");
    let are_asked_first = order.is_some_and(|it| it.starts_with('-'));
    loaded.settings.services.keys().filter(move |name| {
        let origin = loaded.origins.get(name.as_str(), "instances");
        !are_asked_first && origin.is_some_and(|it| it.key.to_lowercase().starts_with("spring"))
    })
}
