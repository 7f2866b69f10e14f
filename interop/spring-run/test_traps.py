"""What must not change for an application, and a rolling restart of the programs that it calls."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from estate import application, await_listed, java, service
from eureka_server import settings
from harness import free_port, riband, server, wait_until
from registries import properties, steady_load

PROGRAM = """
import sys, http.server as h
class Routes(h.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", str(len(sys.argv[1])))
        self.end_headers()
        self.wfile.write(sys.argv[1].encode())
    do_POST = do_GET
h.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Routes).serve_forever()
"""


@pytest.fixture(scope="module")
def services(registry):
    sizes = {"slow-service": 3, "written-with-https": 1, "other-service": 1}
    with ExitStack() as stack:
        yield {it: stack.enter_context(service(registry, it, size)) for it, size in sizes.items()}


@pytest.fixture(scope="module")
def app(registry, hello_service, services, tmp_path_factory):
    # With 300 more names, Spring's properties no longer fit into one variable.
    folder = tmp_path_factory.mktemp("traps")
    many = "".join(f"riband.services.unused-{it}.hint=none\n" for it in range(300))
    # Spring asks Eureka first, so nothing has ever called this port.
    stale = "spring.cloud.discovery.client.simple.instances.{}[0].uri=http://127.0.0.1:1\n"
    stale = stale.format("other-service") + stale.format("written-with-https")
    named = "riband.services.rolling.hint=none\n"
    (folder / "application.properties").write_text(many + stale + named)
    with application("loadbalancer", registry, folder) as running:
        yield running


def test_a_cookie_stays_with_its_service(app, services, hello):
    app.ask("/service/other-service/login")
    for _ in range(10):
        app.ask("/service/other-service/session")
        app.ask("/service/hello-service/session")
    assert {it["cookie"] for it in services["other-service"].headers_of("/session")} == {
        "session=1"
    }
    assert {it["cookie"] for it in hello.headers_of("/session")} == {None}
    assert all("riband" in it["via"] for it in hello.headers_of("/session"))


def test_five_calls_to_each_instance_can_still_be_in_flight(app, services):
    services["slow-service"].barrier = threading.Barrier(15, timeout=15)
    with ThreadPoolExecutor(15) as threads:
        assert set(threads.map(app.ask, ["/service/slow-service/wait"] * 15)) == {"ok"}
    assert "riband" in services["slow-service"].headers_of("/wait")[0]["via"]


def test_a_feign_clients_longer_timeout_is_not_cut_short(registry, hello, tmp_path):
    """The default is 1 s, and the `contextId` is only in a class. curl stands in for the JVM."""
    hello.barrier = threading.Barrier(2, timeout=15)
    curl = 'curl -fsS "$RIBAND_URL_HELLO_SERVICE/$0"'
    calls = f"{curl}-first & sleep 2; {curl}-second; wait"
    own_timeout = "--spring.cloud.openfeign.client.config.helloAgain.read-timeout=9000"
    command = ["sh", "-c", calls, "context-id", *java("loadbalancer", 0), own_timeout]
    env = os.environ | {"EUREKA_PORT": str(registry)}
    subprocess.run([riband(), "run", "--", *command], cwd=tmp_path, env=env, check=True)
    assert len(hello.headers_of("/context-id-first")) == 1


def test_ribbon_still_retries_after_its_default_timeout(registry, tmp_path):
    """No key gives riband a read timeout, but it has taken over the retrying of statuses."""
    with (
        service(registry, "untimed-service", 2) as untimed,
        application("ribbon", registry, tmp_path, "--ribbon.retryableStatusCodes=502") as app,
    ):
        untimed.hanging = {0, 1}
        assert app.ask("/untimed-service/hung") == "fallback"
        assert ["riband" in it["via"] for it in untimed.headers_of("/hung")] == [True, True]


def test_feigns_retryer_still_fires_where_riband_does_not_retry(registry, hello, tmp_path):
    """The profile has the `Retryer`, which makes five attempts. Only riband is told the profile."""
    options = ("--profile", "feign-retryer")
    with application("loadbalancer", registry, tmp_path, options=options) as app:
        hello.hanging = {0, 1, 2}
        assert app.ask("/feign/retryer") == "fallback"
        assert ["riband" in it["via"] for it in hello.headers_of("/retryer")] == [True] * 5
        with pytest.raises(OSError, match="500"):
            app.ask("/service/hello-service/pay-without-retries", "POST")
        assert len(hello.headers_of("/pay-without-retries")) == 1


def test_feigns_retryer_fires_in_a_zuul_application_too(registry, hello, tmp_path):
    arguments = (
        "--spring.cloud.loadbalancer.retry.enabled=false",
        "--feign.client.config.default.retryer=feign.Retryer$Default",
        "--feign.hystrix.enabled=false",
    )
    with application("ribbon", registry, tmp_path, *arguments) as app:
        hello.hanging = {0, 1, 2}
        with pytest.raises(OSError, match="500"):
            app.ask("/feign/zuul-retryer")
        assert ["riband" in it["via"] for it in hello.headers_of("/zuul-retryer")] == [True] * 5


def test_a_name_written_with_https_is_left_to_spring(app, services):
    assert app.ask("/https/plain") == "ok"
    assert services["written-with-https"].headers_of("/plain")[0]["via"] is None
    assert "leaving written-with-https to Spring" in app.log.read_text()


def test_a_service_that_appears_later_is_left_to_spring(app, registry):
    with service(registry, "late-service", 1) as late:
        wait_until(lambda: app.ask("/service/late-service/first"), "Spring to find the service")
        assert late.headers_of("/first")[0]["via"] is None


@pytest.mark.parametrize("name", ["rolling", "rolling-behind-spring"])
def test_a_rolling_restart_fails_no_call(app, registry, tmp_path, name):
    """The caller has riband for the first name, and only Spring's own balancer for the second."""
    config = properties(
        tmp_path, settings(registry, name) | {"riband.registration.drain-time": "5s"}
    )
    with ExitStack() as stack:

        def start():
            port = free_port()
            run = [riband(), "run", "--config", config, "--register", str(port), "--"]
            command = [*run, sys.executable, "-c", PROGRAM, str(port)]
            process = stack.enter_context(server(command, port, tmp_path / f"{port}.log"))
            await_listed(registry, name, port)
            return process, str(port)

        old = [start() for _ in range(2)]
        path = f"/service/{name}/work"
        wait_until(lambda: app.ask(path), "a first answer")
        with steady_load(name, lambda method: (200, app.ask(path, method))) as answers:
            for process, _ in old:
                process.terminate()
                assert process.wait(60) == 128 + signal.SIGTERM
                _, port = start()
                wait_until(lambda port=port: answers[port], "calls to the new instance")
