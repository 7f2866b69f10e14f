"""Fixtures that start nginx and the sidecar."""

import itertools
import os
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import free_port, riband, server

NGINX = """
daemon off;
master_process off;
user root root; # Only a root nginx reads this, and its default group may not exist.
pid nginx.pid;
events {{ worker_connections 1024; }}
http {{
    access_log off;
    client_max_body_size 0;
    log_format arrival '$request';
    limit_req_zone $server_port zone=paced:64k rate=50r/s;
    server {{
        listen 127.0.0.1:{port} {listen};
        http2 on;
        root files;
        {directives}
    }}
}}
"""


@dataclass
class Running:
    """A server process, its port and its folder."""

    process: subprocess.Popen
    port: int
    folder: Path

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    @property
    def url(self):
        return f"http://{self.address}"


@pytest.fixture(autouse=True)
def no_ambient_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def launch(tmp_path):
    """Starts `command(port, folder)` in a folder of its own, until the end of the test."""
    numbers = itertools.count()
    with ExitStack() as running:

        def start(command):
            port, folder = free_port(), tmp_path / f"server-{next(numbers)}"
            folder.mkdir()
            process = running.enter_context(server(command(port, folder), port, folder / "log"))
            return Running(process, port, folder)

        yield start


@pytest.fixture
def nginx(launch):
    """Starts an nginx that serves its `files` folder, with `directives` in its server block."""

    def start(directives="", listen=""):
        def command(port, folder):
            (folder / "var/tmp/nginx").mkdir(parents=True)
            (folder / "files").mkdir()
            own = directives.replace("OWN_PORT", str(port))
            (folder / "conf").write_text(NGINX.format(port=port, listen=listen, directives=own))
            return ["nginx", "-p", folder, "-e", "stderr", "-c", "conf"]

        return launch(command)

    return start


@pytest.fixture
def sidecar(launch):
    """Starts a sidecar whose service `hello` has these instances, with further `settings`."""

    def start(instances, *settings):
        def command(port, folder):
            lines = [f"hello.ribbon.listOfServers={','.join(instances)}", *settings, ""]
            (folder / "application.properties").write_text("\n".join(lines))
            return [riband(), "proxy", "--config", "application.properties", "--listen", str(port)]

        return launch(command)

    return start
