//! Writes values into the settings, and remembers where each came from.

use std::collections::BTreeMap;
use std::rc::Rc;

use riband_core::ServiceName;
use riband_core::settings::{CallSettings, ServiceSettings, Settings};

use super::Level;
use crate::diagnostic::{Diagnostic, quoted};
use crate::entry::Entry;
use crate::fields::{CALL_FIELDS, Target};
use crate::value::{Flag, Headers, Instances, Node, Reader, Scalar, Text, Url};

/// The settings while they are being built. The first value that a key is given wins, so callers go
/// from the strongest source to the weakest.
pub(crate) struct Binder<'a> {
    pub(crate) reader: Reader<'a>,
    pub(crate) settings: Settings,
    /// The keys that are decided, each with the value that set it. With `None`, the key stays unset
    /// and weaker families cannot set it.
    pub(crate) settled: BTreeMap<(Level, &'static str), Option<Node>>,
    /// Each service's name as it was written, for registries in which case matters. `None` once a
    /// file has written it in lower case.
    spellings: BTreeMap<ServiceName, Option<Node>>,
    /// Values for keys that nothing else turns out to set.
    deferred: Vec<(Level, &'static str, Node)>,
}

impl<'a> Binder<'a> {
    pub(crate) fn new(reader: Reader<'a>) -> Self {
        Self {
            reader,
            settings: Settings::default(),
            settled: BTreeMap::new(),
            spellings: BTreeMap::new(),
            deferred: Vec::new(),
        }
    }

    /// The level that a name in a key stands for. Naming a service configures it.
    pub(crate) fn level_named(&mut self, name: &str, entry: &Rc<Entry>) -> Option<Level> {
        if name.eq_ignore_ascii_case("default") {
            return Some(Level::Default);
        }
        let Ok(service) = name.parse::<ServiceName>() else {
            let message = format!("{} names no service, and has no effect", quoted(entry));
            let help = if name.contains('#') {
                "riband cannot tell which calls a Java method makes; use the service's name, or \
                 riband.services.<name>.routes for some of its paths"
            } else {
                "a service's name has only letters, digits, `-`, `_` and `.`"
            };
            self.reader
                .report(Diagnostic::warning("not-a-service", message).at_key(entry).help(help));
            return None;
        };
        self.settings.services.entry(service.clone()).or_default();
        if name != service.as_str() {
            let spelling = || Some(Node::leaf(entry).derive(name));
            self.spellings.entry(service.clone()).or_insert_with(spelling);
        } else if !entry.source.text.is_empty() {
            self.spellings.insert(service.clone(), None);
        }
        Some(Level::Service(service))
    }

    pub(crate) fn is_settled(&self, level: &Level, key: &'static str) -> bool {
        self.settled.contains_key(&(level.clone(), key))
    }

    /// Sets one of our keys, unless something stronger has. Tells whether the key is now settled.
    pub(crate) fn set(&mut self, level: &Level, key: &'static str, node: &Node) -> bool {
        let target = Target::of(key);
        let level = if let Target::Global(_) = target { &Level::Default } else { level };
        if self.is_settled(level, key) {
            return true;
        }
        let settings = &mut self.settings;
        let (is_set, is_refused) = self.reader.detect_errors(|reader| match target {
            Target::Call(field) => (field.read)(&mut layer(settings, level).call, node, reader),
            Target::Service(field) => (field.read)(layer(settings, level), node, reader),
            Target::Global(field) => (field.read)(settings, node, reader),
        });
        if is_set || is_refused {
            self.settled.insert((level.clone(), key), is_set.then(|| node.clone()));
        }
        is_set || is_refused
    }

    /// Sets `headers` or, if something stronger has, adds those that it lacks.
    pub(crate) fn add_headers(&mut self, level: &Level, node: &Node) {
        if !self.is_settled(level, "headers") {
            self.set(level, "headers", node);
        } else if let Some(weaker) = self.reader.read::<Headers>(Some(node)) {
            let own = layer(&mut self.settings, level);
            own.headers = own.clone().or(&ServiceSettings::new().headers(weaker)).headers;
        }
    }

    /// Sets a key to a value that the user did not write, but that follows from `cause`. Reports
    /// give `cause` as its origin.
    pub(crate) fn imply(&mut self, level: &Level, key: &'static str, cause: &Node, value: &str) {
        self.set(level, key, &cause.derive(value));
    }

    /// Like [`imply`](Self::imply), but applies only if in the end nothing has set the key, at this
    /// level or the default one.
    pub(crate) fn imply_if_unset(
        &mut self,
        level: &Level,
        key: &'static str,
        cause: &Node,
        value: &str,
    ) {
        self.deferred.push((level.clone(), key, cause.derive(value)));
    }

    /// Sets a key to the `stated` value, or else to `default`, which is the Java library's.
    pub(crate) fn set_or(
        &mut self,
        level: &Level,
        key: &'static str,
        stated: Option<&Node>,
        cause: &Node,
        default: &str,
    ) {
        if !stated.is_some_and(|node| self.set(level, key, node)) {
            self.imply(level, key, cause, default);
        }
    }

    pub(crate) fn set_leniently(&mut self, level: &Level, key: &'static str, node: &Node) {
        self.leniently(level, key, |binder| _ = binder.set(level, key, node));
    }

    /// Runs `set`. If the value is unusable, no error is reported and a weaker family may still set
    /// the key.
    pub(crate) fn leniently(
        &mut self,
        level: &Level,
        key: &'static str,
        set: impl FnOnce(&mut Self),
    ) {
        let reported = self.reader.diagnostics.len();
        let was_settled = self.is_settled(level, key);
        set(self);
        self.reader.diagnostics.truncate(reported);
        if !was_settled && self.origin(level, key).is_none() {
            self.settled.remove(&(level.clone(), key));
        }
    }

    /// Stops weaker families from setting a key.
    pub(crate) fn leave_unset(&mut self, level: &Level, key: &'static str) {
        self.settled.entry((level.clone(), key)).or_insert(None);
    }

    /// Takes back what was set for one of a call's keys, so that a weaker family can set it.
    pub(crate) fn unset_call_key(&mut self, level: &Level, key: &'static str) {
        self.settled.remove(&(level.clone(), key));
        let mut call = CallSettings::new();
        for field in CALL_FIELDS {
            if let Some(Some(node)) = self.settled.get(&(level.clone(), field.key)) {
                self.reader.quietly(|reader| (field.read)(&mut call, node, reader));
            }
        }
        layer(&mut self.settings, level).call = call;
    }

    /// Takes back an [`imply_if_unset`](Self::imply_if_unset).
    pub(crate) fn cancel_deferred(&mut self, level: &Level, key: &'static str) {
        self.deferred.retain(|(at, implied, _)| (at, *implied) != (level, key));
    }

    /// Sends all of a level's calls to one URL.
    pub(crate) fn set_url(&mut self, level: &Level, node: &Node) {
        if self.is_settled(level, "instances") {
            return;
        }
        let text = self.reader.read::<Text>(Some(node));
        let Some(text) = text.filter(|text| !text.is_empty()) else { return };
        match Url::<80>::parse(&text) {
            Err(expected) => self.reader.unusable(node, &expected),
            Ok(url) => {
                self.imply(level, "instances", node, &text);
                self.imply(level, "base-path", node, &url.path);
            }
        }
    }

    /// The entry that set a key at exactly this level.
    pub(crate) fn origin(&self, level: &Level, key: &'static str) -> Option<&Rc<Entry>> {
        Some(&self.settled.get(&(level.clone(), key))?.as_ref()?.entry)
    }

    /// The entry that set a key for this level, at it or by default.
    pub(crate) fn effective_origin(&self, level: &Level, key: &'static str) -> Option<&Rc<Entry>> {
        self.origin(level, key).or_else(|| self.origin(&Level::Default, key))
    }

    /// An entry that gives this level Ribbon's retry plan.
    pub(crate) fn ribbon_count(&self, level: &Level) -> Option<Rc<Entry>> {
        let counts = ["retry.next-instance", "retry.same-instance"];
        counts.into_iter().find_map(|key| self.effective_origin(level, key)).cloned()
    }

    /// The key of Spring's that switches this level's retries off, if one does.
    pub(crate) fn retries_switched_off_by(&mut self, level: &Level) -> Option<Rc<Entry>> {
        let switch = self.effective_origin(level, "retry.enabled").filter(|it| !it.is_native())?;
        let switch = Node::leaf(switch);
        let is_on = self.reader.quietly(|reader| reader.read::<Flag>(Some(&switch)))?;
        (!is_on).then_some(switch.entry)
    }

    /// Warns that riband obeys a key which a Java application may ignore.
    pub(crate) fn ignored_in_java(&mut self, node: &Node, why: &str) {
        let message =
            format!("riband obeys {}, but Java applications may not", quoted(&node.entry));
        self.reader.report(
            Diagnostic::warning("ignored-in-java", message).at_known_key(&node.entry).note(why),
        );
    }

    /// Warns that `loser` has no effect because of `winner`.
    pub(crate) fn overridden(&mut self, loser: &Entry, winner: &Entry, why: &str) {
        let message = format!("{} has no effect beside {}", quoted(loser), quoted(winner));
        self.reader
            .report(Diagnostic::warning("overridden", message).at_known_key(loser).note(why));
    }

    /// Warns that riband does not follow a key, and says what to do `instead`.
    pub(crate) fn unsupported(&mut self, entry: &Entry, instead: &str) {
        let message = format!("riband does not follow {}", quoted(entry));
        self.reader
            .report(Diagnostic::warning("not-followed", message).at_key(entry).help(instead));
    }

    pub(crate) fn unsupported_feature(&mut self, entry: &Entry, feature: &str, instead: &str) {
        let message = format!("riband does not read {feature}, which {} selects", quoted(entry));
        self.reader
            .report(Diagnostic::warning("not-followed", message).at_key(entry).help(instead));
    }

    /// Settles what depends on all families.
    pub(crate) fn finish(&mut self) {
        for (level, key, node) in std::mem::take(&mut self.deferred) {
            if self.effective_origin(&level, key).is_none() {
                self.set(&level, key, &node);
            }
        }
        for (service, spelling) in std::mem::take(&mut self.spellings) {
            if let Some(spelling) = spelling {
                self.set(&Level::Service(service), "source-name", &spelling);
            }
        }
        for level in self.levels() {
            self.secure_listed_instances(&level);
        }
    }

    /// The default level and every service.
    pub(crate) fn levels(&self) -> Vec<Level> {
        let services = self.settings.services.keys().cloned().map(Level::Service);
        std::iter::once(Level::Default).chain(services).collect()
    }

    /// Reads a static list again, now that `secure` can give its bare addresses their scheme.
    fn secure_listed_instances(&mut self, level: &Level) {
        let default = self.settings.default.secure;
        let own = layer(&mut self.settings, level).secure;
        let Some(secure) = own.or(default) else { return };
        let list_at = |level: &Level| self.settled.get(&(level.clone(), "instances"))?.as_ref();
        let inherited = || list_at(&Level::Default).filter(|_| secure != default.unwrap_or(false));
        if let Some(list) = list_at(level).or_else(inherited) {
            let instances = self.reader.quietly(|reader| Instances::read_as(list, secure, reader));
            layer(&mut self.settings, level).instances = instances;
        }
    }
}

fn layer<'s>(settings: &'s mut Settings, level: &Level) -> &'s mut ServiceSettings {
    match level {
        Level::Service(name) => settings.services.entry(name.clone()).or_default(),
        Level::Default | Level::Config(_) => &mut settings.default,
    }
}
