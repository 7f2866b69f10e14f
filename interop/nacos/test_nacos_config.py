"""`riband check --fetch` reads its configuration from a real Nacos server."""

import json
import subprocess
from urllib.parse import urlencode

import pytest
from harness import free_port, riband, wait_until
from registries import properties, request
from test_nacos import PASSWORD, nacos

FORM = {"Content-Type": "application/x-www-form-urlencoded"}
PUBLISHED = [
    ("", "DEFAULT_GROUP", "shop.yml", "ribbon.ReadTimeout: 9"),
    ("dev", "SHARED", "all.properties", "ribbon.MaxAutoRetries=1\nribbon.ConnectTimeout=1"),
    ("dev", "DEFAULT_GROUP", "shop.yml", "# 超时\nribbon: {ConnectTimeout: 2, ReadTimeout: 2}"),
    ("dev", "DEFAULT_GROUP", "shop-prod.yml", "ribbon.ReadTimeout: 3"),
]


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    port = free_port()
    base = f"http://127.0.0.1:{port}/nacos/v1"
    with nacos(port, tmp_path_factory.mktemp("nacos")):
        login = f"{base}/auth/users/login?{urlencode({'username': 'admin', 'password': PASSWORD})}"
        token = json.loads(wait_until(lambda: request("POST", login), "a login"))["accessToken"]
        for item in PUBLISHED:
            fields = dict(zip(["tenant", "group", "dataId", "content"], item, strict=True))
            query = urlencode(fields | {"accessToken": token})
            request("POST", f"{base}/cs/configs?{query}", headers=FORM)
        yield port


def check(folder, port, imports=None, **keys):
    keys = {"server-addr": f"127.0.0.1:{port}", "username": "admin", "password": PASSWORD} | keys
    settings = {f"spring.cloud.nacos.config.{key}": value for key, value in keys.items()}
    settings |= {"spring.application.name": "shop", "spring.profiles.active": "prod"}
    if imports:
        settings["spring.config.import"] = imports
    command = [riband(), "check", "--config", properties(folder, settings), "--fetch", "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=False, timeout=60).stdout)


def test_bootstrap_keys_stack_shared_plain_and_profile_data_ids(tmp_path, port):
    shared = {"shared-configs[0].data-id": "all.properties", "shared-configs[0].group": "SHARED"}
    report = check(tmp_path, port, namespace="dev", **shared, **{"file-extension": "yml"})
    default = report["services"]["default"]
    fields = ["retries_same_instance", "connect_timeout_ms", "read_timeout_ms"]
    assert [default[field] for field in fields] == [1, 2, 3]
    assert default["origins"]["read_timeout_ms"]["source"] == "Nacos: DEFAULT_GROUP/shop-prod.yml"


def test_an_import_reads_the_public_namespace(tmp_path, port):
    report = check(tmp_path, port, "nacos:shop.yml?refresh=true", namespace="public")
    assert report["services"]["default"]["read_timeout_ms"] == 9


def test_a_missing_data_id_is_an_error_unless_optional(tmp_path, port):
    [error] = check(tmp_path, port, "nacos:absent.yml")["errors"]
    assert "has no DEFAULT_GROUP/absent.yml" in error
    report = check(tmp_path, port, "optional:nacos:absent.yml")
    assert not report["errors"] and "absent.yml" in report["warnings"][0]


def test_a_wrong_password_is_reported_and_not_shown(tmp_path, port):
    report = check(tmp_path, port, "nacos:shop.yml", password="hunter2")
    assert "403" in report["errors"][0] and "hunter2" not in json.dumps(report)
