"""Services in a real Eureka, and Java applications that call them under `riband run`."""

import shlex
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from eureka_server import LOGIN, QUICK_JVM
from harness import free_port, riband, server, wait_until
from registries import request

APPS = Path(__file__).parent / "apps"


@dataclass
class Service:
    """What a service's instances share: their orders, and a record of every request."""

    hanging: set[int] = field(default_factory=set)
    """The numbers of the instances that answer nothing."""
    barrier: threading.Barrier | None = None
    """Holds each answer until this many requests are in flight."""
    requests: list[tuple[int, str, Message]] = field(default_factory=list)

    def headers_of(self, path: str) -> list[Message]:
        """The headers of each attempt at `path`."""
        return [headers for _, seen, headers in self.requests if seen == path]


class Instance(ThreadingHTTPServer):
    request_queue_size = 128
    service: Service
    number: int


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Instance

    def do_GET(self) -> None:
        service = self.server.service
        service.requests.append((self.server.number, self.path, self.headers))
        with suppress(ConnectionError):
            if self.server.number in service.hanging:
                self.close_connection = True
                self.rfile.read()
                return
            if self.path.startswith("/cut-off"):
                self.close_connection = True
                self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\no")
                return
            if service.barrier:
                service.barrier.wait()
            cookie = b"set-cookie: session=1; Path=/\r\n" if self.path == "/login" else b""
            self.wfile.write(b"HTTP/1.1 200 OK\r\n%scontent-length: 2\r\n\r\nok" % cookie)

    do_POST = do_GET

    def log_message(self, *_: Any, **__: Any) -> None:
        pass


def register(eureka: int, name: str, port: int) -> None:
    """Lists an instance, with a lease that outlasts the tests."""
    instance = {
        "instanceId": f"{name}:{port}",
        "app": name.upper(),
        "vipAddress": name,
        "hostName": "127.0.0.1",
        "ipAddr": "127.0.0.1",
        "status": "UP",
        "port": {"$": port, "@enabled": "true"},
        "leaseInfo": {"durationInSecs": 3600},
        "dataCenterInfo": {
            "@class": "com.netflix.appinfo.InstanceInfo$DefaultDataCenterInfo",
            "name": "MyOwn",
        },
    }
    request("POST", f"http://127.0.0.1:{eureka}/eureka/apps/{name}", {"instance": instance}, LOGIN)


def await_listed(eureka: int, name: str, port: int) -> None:
    """Waits until callers of Eureka are told of an instance."""
    url = f"http://127.0.0.1:{eureka}/eureka/apps/"
    wait_until(lambda: f'"$":{port},' in request("GET", url, headers=LOGIN), f"{name} in Eureka")


@contextmanager
def service(eureka: int, name: str, size: int) -> Iterator[Service]:
    """That many registered instances."""
    shared = Service()
    with ExitStack() as stack:
        for number in range(size):
            instance = stack.enter_context(Instance(("127.0.0.1", 0), Handler))
            instance.service, instance.number = shared, number
            threading.Thread(target=instance.serve_forever, args=(0.05,), daemon=True).start()
            stack.callback(instance.shutdown)
            register(eureka, name, instance.server_port)
        await_listed(eureka, name, instance.server_port)
        yield shared


@dataclass
class Application:
    port: int
    log: Path

    def ask(self, path: str, method: str = "GET", **headers: str) -> str:
        """The body of its answer. An error status raises OSError."""
        url = f"http://127.0.0.1:{self.port}{path}"
        return request(method, url, headers={"Accept": "*/*", **headers})


def java(name: str, port: int) -> list[str]:
    """The command that starts one of the applications."""
    jar = APPS / name / "target" / f"{name}.jar"
    return ["java", *QUICK_JVM, "-jar", str(jar), f"--server.port={port}"]


@contextmanager
def application(
    name: str,
    eureka: int,
    folder: Path,
    *arguments: str,
    by_script: bool = False,
    options: tuple[str, ...] = (),
) -> Iterator[Application]:
    """An application under `riband run`, in a folder that holds no configuration."""
    running = Application(free_port(), folder / f"{name}.log")
    command = java(name, running.port)
    if by_script:
        script = folder / "entrypoint.sh"
        script.write_text(f'#!/bin/sh\nset -e\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)
        command = [str(script)]
    command = [riband(), "run", *options, "--", *command, *arguments]
    with server(command, running.port, running.log, {"EUREKA_PORT": str(eureka)}, seconds=240):
        yield running
