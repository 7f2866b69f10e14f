from contextlib import contextmanager

import pytest
from harness import free_port, server, wait_until
from registries import (
    REGISTRATION,
    follows_health,
    instances,
    listing,
    outlasts_outage,
    ports,
    properties,
    report_delays,
    request,
    rolling_restart,
    watch,
)

PORT = free_port()
TOKEN = "test-root"


@contextmanager
def consul(port, folder):
    acl = f'acl{{enabled=true default_policy="deny" tokens{{master="{TOKEN}" agent="{TOKEN}"}}}}'
    command = ["consul", "agent", "-dev", "-bind=127.0.0.1", "-client=127.0.0.1", "-node=test"]
    command += [f"-http-port={port}", f"-server-port={free_port()}"]
    command += [f"-serf-lan-port={free_port()}", "-serf-wan-port=-1", "-grpc-port=-1"]
    command += ["-dns-port=-1", "-hcl=disable_update_check=true", "-hcl=connect{enabled=false}"]
    with server([*command, f"-hcl={acl}"], port, folder / "consul.log") as process:
        wait_until(lambda: "serfHealth" in api("GET", "health/node/test", port=port), "a leader")
        yield process


@pytest.fixture(scope="module", autouse=True)
def registry(tmp_path_factory):
    with consul(PORT, tmp_path_factory.mktemp("consul")):
        yield


def api(method, path, body=None, port=PORT):
    return request(method, f"http://127.0.0.1:{port}/v1/{path}", body, {"X-Consul-Token": TOKEN})


def register(name, port, **more):
    api("PUT", "agent/service/register", {"Name": name, "ID": f"{name}{port}", "Port": port} | more)


def config(folder, name="app", port=PORT, token=TOKEN, more=None):
    spring = {
        "spring.application.name": name,
        "spring.cloud.consul.host": "127.0.0.1",
        "spring.cloud.consul.port": port,
        "spring.cloud.consul.discovery.acl-token": token,
    }
    return properties(folder, spring | REGISTRATION | (more or {}))


def test_tags_checks_weights_and_metadata(tmp_path):
    weights = {"Passing": 5, "Warning": 1}
    register("Tagged", 1, Tags=["blue"], Meta={"zone": "a", "api_token": "x"}, Weights=weights)
    register("Tagged", 2, Tags=["green"])
    register("Tagged", 3, Tags=["blue"], Check={"TTL": "1h"})
    blue = config(tmp_path, more={"spring.cloud.consul.discovery.default-query-tag": "blue"})
    wait_until(lambda: ports(listing(config(tmp_path), "tagged")) == [1, 2], "the passing ones")
    [only] = listing(blue, "tagged")["instances"]
    assert (only["host"], only["weight"], only["zone"]) == ("127.0.0.1", 5, "a")
    assert only["metadata"]["api_token"] == "***"
    assert 'the nearest is "tagged"' in instances(blue, "taged").stderr


def test_down_is_obeyed_at_once_and_gone_after_the_grace(tmp_path):
    register("fading", 1)
    file = config(tmp_path, more={"riband.discovery.empty-grace": "1s"})
    wait_until(lambda: ports(listing(file, "fading")), "the instance")
    with watch(file, "fading") as until:
        until(ports)
        api("PUT", "agent/service/maintenance/fading1?enable=true")
        assert until(lambda found: not ports(found))["state"] == "current"
        api("PUT", "agent/service/maintenance/fading1?enable=false")
        until(ports)
        api("PUT", "agent/service/deregister/fading1")
        assert ports(until(lambda found: found["state"] == "held")) == [1]
        assert ports(until(lambda found: found["state"] == "absent")) == []


def test_a_wrong_token_is_reported_and_not_shown(tmp_path):
    file = config(tmp_path, token="hunter2", more={"riband.discovery.first-load-wait": "2s"})
    result = instances(file, "any")
    assert "403" in result.stderr and "hunter2" not in result.stderr


def test_each_change_is_pushed(tmp_path):
    file = config(tmp_path, more={"riband.services.moving.source": "consul"})
    report_delays("consul", lambda port: register("moving", port, ID="one"), file, "moving")


def test_the_sidecar_follows_its_applications_health(tmp_path):
    follows_health(config(tmp_path, "moody"), "moody")


def test_a_rolling_restart_fails_no_call(tmp_path):
    rolling_restart(config(tmp_path, "rolling"), "rolling")


def test_an_agent_that_restarts_empty_fails_no_call(tmp_path):
    port = free_port()
    outlasts_outage(lambda: consul(port, tmp_path), config(tmp_path, port=port), "app", seconds=2)
