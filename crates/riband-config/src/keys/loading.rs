//! Spring's general keys, most of which the loader reads before any others.

use super::{Family, combined, sets, unsupported};
use crate::value::Kind;

pub(super) const SENTINEL: &str = "riband does not read Sentinel's rules; set \
    riband.default.breaker.* and riband.default.max-concurrent-calls";

const TEXTS: Kind = Kind::List(&Kind::Text);
const DATA_IDS: Kind =
    Kind::Tables(|| &[("data-id", Kind::Text), ("group", Kind::Text), ("refresh", Kind::Flag)]);

pub(super) fn spring() -> Family {
    let text = |key, meaning| combined(key, Kind::Text, meaning);
    let rows = vec![
        sets("application.name", "registration.name").lenient(),
        combined("profiles.active", TEXTS, "The active profiles, unless the user names some."),
        combined("profiles.include", TEXTS, "Further active profiles."),
        combined("profiles.default", TEXTS, "The profiles when none is active."),
        combined("profiles.group", Kind::Map(&Kind::Text), "The profiles that come with one."),
        combined("config.activate.on-profile", TEXTS, "The profiles this document is for."),
        combined("profiles", TEXTS, "Its older name."),
        text("config.activate.on-cloud-platform", "`kubernetes`: this document is for pods."),
        combined("config.import", TEXTS, "Further files and remote sources."),
        combined("cloud.config.enabled", Kind::Flag, "`false` leaves the Config Server unread."),
        combined("cloud.config.uri", TEXTS, "The servers. Defaults to `http://localhost:8888`."),
        text("cloud.config.name", "The application. Defaults to `spring.application.name`."),
        text("cloud.config.profile", "The profiles to ask for. Defaults to the active ones."),
        text("cloud.config.label", "The branch or tag to ask for, or several to try in turn."),
        combined("cloud.config.send-all-labels", Kind::Flag, "Asks for all labels at once."),
        combined("cloud.config.headers", Kind::Map(&Kind::Secret), "Sent with each request."),
        combined("cloud.config.discovery.enabled", Kind::Flag, "Finds it through the registry."),
        text("cloud.config.discovery.service-id", "Its name there. Defaults to `configserver`."),
        unsupported(
            "cloud.config.tls",
            "riband trusts the system's authorities; see SSL_CERT_FILE",
        ),
        text("cloud.config.username", "The user for Basic authentication. Defaults to `user`."),
        combined("cloud.config.password", Kind::Secret, "That user's password."),
        combined("cloud.config.token", Kind::Secret, "Sent as `X-Config-Token`."),
        combined("cloud.config.fail-fast", Kind::Flag, "Makes even an optional server required."),
        combined("cloud.nacos.config.enabled", Kind::Flag, "`false` leaves Nacos unread."),
        combined("cloud.nacos.config.server-addr", TEXTS, "The servers, if not the shared ones."),
        text("cloud.nacos.config.context-path", "The servers' path. Defaults to `/nacos`."),
        text("cloud.nacos.config.username", "The user, if not the shared one."),
        combined("cloud.nacos.config.password", Kind::Secret, "That user's password."),
        text("cloud.nacos.config.namespace", "The namespace's id."),
        text("cloud.nacos.config.group", "The group. Defaults to `DEFAULT_GROUP`."),
        text("cloud.nacos.config.prefix", "The start of the application's data ids."),
        text("cloud.nacos.config.name", "The same. Defaults to `spring.application.name`."),
        text("cloud.nacos.config.file-extension", "Their format. Defaults to `properties`."),
        text("cloud.nacos.config.preference", "`remote`: imports beat local profile files."),
        combined("cloud.nacos.config.refresh-enabled", Kind::Flag, "`false` ignores changes."),
        combined("cloud.nacos.config.refreshable-dataids", TEXTS, "Shared data ids to follow."),
        text("cloud.nacos.namespace", "The namespace of imports, unless `config` names one."),
        text("cloud.nacos.group", "Their group, likewise."),
        text("cloud.nacos.file-extension", "Their format, likewise."),
        unsupported("cloud.nacos.config.endpoint", "list the servers in server-addr"),
        unsupported(
            "cloud.nacos.config.access-key",
            "riband logs in with a username and password only",
        ),
        combined("cloud.nacos.config.shared-configs", DATA_IDS, "Weaker data ids."),
        combined("cloud.nacos.config.shared-dataids", DATA_IDS, "Its older name."),
        combined("cloud.nacos.config.extension-configs", DATA_IDS, "Beat the shared ones."),
        combined("cloud.nacos.config.ext-config", DATA_IDS, "Its older name."),
        unsupported("cloud.sentinel", SENTINEL),
    ];
    Family::new("Profiles, imports and remote configuration", &["spring"], rows)
}
