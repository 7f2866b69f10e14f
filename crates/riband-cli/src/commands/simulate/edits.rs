//! Turns a change to the settings into edits of the user's own keys, and reads the result back.
//!
//! What is simulated is the configuration as it would be after those edits.

use riband_config::{Draft, Origin};
use riband_core::settings::ServiceSettings;

use super::changes::{Action, Change};

/// Removing a key can uncover a weaker one that sets the same thing. This is how many times that is
/// followed.
const MAX_LAYERS: usize = 16;

/// A change, as the user would make it.
pub(super) struct Edit {
    pub(super) change: Change,
    /// What to do, in the user's own spelling of the keys.
    pub(super) instruction: String,
    /// The keys to edit. There are none if a key is to be added.
    pub(super) origins: Vec<Origin>,
    /// The service's settings afterwards.
    pub(super) settings: ServiceSettings,
}

impl Edit {
    /// `None` if the change cannot be made without also changing something else.
    pub(super) fn new(change: Change, service: &str, draft: &Draft) -> Option<Self> {
        let editor = Editor { change: &change, service };
        let (instruction, origins, settings) = match &change.action {
            Action::Remove => editor.remove(draft.clone())?,
            Action::Set(value) => {
                editor.replace(draft.clone(), value).or_else(|| editor.add(draft.clone(), value))?
            }
        };
        Some(Self { change, instruction, origins, settings })
    }
}

struct Editor<'a> {
    change: &'a Change,
    service: &'a str,
}

/// The instruction, the keys that it edits, and the service's settings afterwards.
type Edited = (String, Vec<Origin>, ServiceSettings);

impl Editor<'_> {
    /// The service's settings, and the keys that decide those that the change is about.
    fn read(&self, draft: &Draft) -> Option<(ServiceSettings, Vec<Origin>)> {
        let (settings, origins) = draft.read()?;
        let deciding = self.change.keys.iter().filter_map(|key| origins.get(self.service, key));
        let mut deciding: Vec<_> = deciding.cloned().collect();
        deciding.dedup();
        Some((settings.effective(self.service), deciding))
    }

    /// The service's settings, if the change has been made in them.
    fn read_if_changed(&self, draft: &Draft) -> Option<ServiceSettings> {
        Some(self.read(draft)?.0).filter(|settings| self.change.is_made_in(settings))
    }

    /// Removes the deciding keys, then any weaker ones that say the same.
    fn remove(&self, mut draft: Draft) -> Option<Edited> {
        let (before, _) = self.read(&draft)?;
        let mut removed = Vec::<Origin>::new();
        for _ in 0..MAX_LAYERS {
            let (settings, deciding) = self.read(&draft)?;
            if self.change.is_made_in(&settings) {
                let keys: Vec<_> = removed.iter().map(|origin| origin.key.as_str()).collect();
                let instruction = format!("Remove {}", keys.join(" and "));
                // A key that only implies the setting may also set a timeout or the instances. Then
                // it must stay.
                let essentials = |of: &ServiceSettings| {
                    (super::defaults_with_timeouts_of(of), of.instances.clone())
                };
                return (essentials(&settings) == essentials(&before)).then_some((
                    instruction,
                    removed,
                    settings,
                ));
            }
            deciding.iter().for_each(|origin| draft.remove(origin));
            removed.extend(deciding);
        }
        None
    }

    /// Gives the deciding key the value. That fails if the key only implies the setting, as any of
    /// Hystrix's implies a breaker.
    fn replace(&self, mut draft: Draft, value: &str) -> Option<Edited> {
        let origin = self.read(&draft)?.1.pop()?;
        draft.replace(&origin, value);
        Some((format!("Set {}={value}", origin.key), vec![origin], self.read_if_changed(&draft)?))
    }

    /// Adds riband's own key, which beats those of other libraries.
    fn add(&self, mut draft: Draft, value: &str) -> Option<Edited> {
        let (service, key) = (self.service, self.change.keys[0]);
        let key = match service {
            "default" => format!("riband.default.{key}"),
            _ if service.contains('.') => format!("riband.services[{service}].{key}"),
            _ => format!("riband.services.{service}.{key}"),
        };
        draft.add(&key, value);
        Some((format!("Set {key}={value}"), Vec::new(), self.read_if_changed(&draft)?))
    }
}
