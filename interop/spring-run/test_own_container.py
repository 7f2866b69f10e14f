"""Gateway beside `riband proxy --spring`, with the variables from `riband run --print-env`."""

import os
import subprocess

import pytest
from estate import APPS, Application, java
from harness import free_port, riband, server


@pytest.fixture(scope="module")
def app(registry, hello_service, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own-container")
    running, sidecar_port = Application(free_port(), folder / "gateway.log"), free_port()
    (folder / "application.properties").write_text(
        (APPS / "gateway/src/main/resources/application.properties").read_text()
        + f"riband.services.hello-service.listen=127.0.1.1:{free_port()}\n"
        # Spring asks Eureka first, so nothing has ever called this port.
        + "spring.cloud.discovery.client.simple.instances.hello-service[0].uri=http://127.0.0.1:1\n"
        + "riband.sidecar.allowed-hosts=shop.example\n"
        + "riband.sidecar.allowed-origins=*\n"
    )
    env = {"EUREKA_PORT": str(registry)}
    command = java("gateway", running.port)
    print_env = [riband(), "run", "--print-env", "--", *command]
    printed = subprocess.check_output(print_env, cwd=folder, env=os.environ | env, text=True)
    variables = dict(line.split("=", 1) for line in printed.splitlines())
    sidecar = [riband(), "proxy", "--spring", "--listen", str(sidecar_port)]
    with (
        server(sidecar, sidecar_port, folder / "sidecar.log", env),
        server(command, running.port, running.log, env | variables, seconds=240),
    ):
        yield running


def test_a_browsers_request_goes_through_riband_with_its_host(app, hello):
    browser = {"Host": "shop.example", "Origin": "https://other.example"}
    assert app.ask("/gateway/own-container", **browser) == "ok"
    [headers] = hello.headers_of("/own-container")
    assert "riband" in headers["via"]
    assert headers["host"] == "shop.example"


def test_attempts_equal_the_plan_and_then_the_fallback_answers(app, hello):
    hello.hanging = {0, 1, 2}
    assert app.ask("/gateway/own-container-hung") == "fallback"
    assert len(hello.headers_of("/own-container-hung")) == 3


def test_a_strangers_control_header_repeats_no_post(app, hello):
    hello.hanging = {0, 1, 2}
    with pytest.raises(OSError, match="405"):
        app.ask("/gateway/own-container-pay", "POST", **{"riband-idempotent": "true"})
    assert len(hello.headers_of("/own-container-pay")) == 1
