//! Our keys under `riband.default` and `riband.services.<name>`.
//!
//! A key's meaning and default are the documentation of its field.

use riband_core::settings::ServiceSettings;

use super::Field;
use super::routes::Routes;
use crate::value::*;

pub(crate) const SERVICE_FIELDS: &[Field<ServiceSettings>] = fields!(ServiceSettings, |own| own, {
    "instances" => instances: Instances,
    "source" => source: SourceName,
    "source-name" => source_name: Text,
    "source-port" => source_port: Port,
    "secure" => secure: Flag,
    "zone" => zone: Text,
    "metadata" => metadata: Metadata,
    "hint" => hint: Text,
    "hint-header" => hint_header: Header,
    "split.by" => split_by: Text,
    "split.percent" => split_percent: Map<Percent>,
    "split.header" => split_header: Header,
    "exclude" => exclude: List<ExcludedInstance>,
    "subset-size" => subset_size: Positive,
    "health-check.enabled" => health_check: Flag,
    "health-check.path" => health_check_path: UrlPath,
    "health-check.port" => health_check_port: Port,
    "health-check.interval" => health_check_interval: Interval,
    "health-check.delay" => health_check_delay: Time,

    "rule" => rule: Rule,
    "hash-on" => hash_on: HashOn,
    "sticky.cookie" => sticky_cookie: Header,
    "sticky.set-cookie" => sticky_set_cookie: Flag,
    "instance-max-active" => instance_max_active: Positive,
    "ejection.enabled" => ejection: Flag,
    "ejection.failures" => ejection_failures: Positive,
    "ejection.time" => ejection_time: Time,
    "ejection.max-time" => ejection_max_time: Time,
    "failure.pointer" => failure_pointer: Text,
    "failure.values" => failure_values: List<Text>,

    "breaker.scope" => breaker_scope: BreakerScopeName,

    "max-concurrent-calls" => max_concurrent_calls: Positive,
    "overload-control.enabled" => overload_control: Flag,
    "retry.budget.enabled" => retry_budget: Flag,
    "retry.budget.percent" => retry_budget_percent: Decimal<0, 10_000>,
    "retry.budget.floor" => retry_budget_floor: Count,

    "listen" => listen: ListenOn,
    "headers" => headers: Headers,
    "inherit-headers" => inherit_headers: Flag,
    "inherit-hooks" => inherit_hooks: Flag,
    "base-path" => base_path: UrlPath,
    "host" => host: Text,
    "protocol" => protocol: HttpVersion,
    "tls.ca-file" => tls_ca_file: File,
    "tls.cert-file" => tls_cert_file: File,
    "tls.key-file" => tls_key_file: File,
    "pool.max-connections" => pool_max_connections: Positive,
    "pool.idle-timeout" => pool_idle_timeout: Time,
    "pool.max-age" => pool_max_age: Time,
    "tcp-keepalive" => tcp_keepalive: Time,
    "follow-redirects" => follow_redirects: Flag,
    "use-proxy" => use_proxy: Flag,
    "decompress" => decompress: Flag,
    "max-decompressed-bytes" => max_decompressed_bytes: Count,
    "user-agent" => user_agent: Text,
    "propagate-deadline" => propagate_deadline: Flag,

    "routes" => routes: Routes,
});
