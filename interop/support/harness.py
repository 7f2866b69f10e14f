"""Starts, awaits and stops the servers that interop tests talk to."""

import http.client
import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")


def riband() -> str:
    """The binary under test."""
    return os.environ["RIBAND"]


def free_port() -> int:
    """A loopback port that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(check: Callable[[], T | None], what: str, seconds: float = 60) -> T:
    """Returns the first truthy result of `check`. An OSError counts as "not yet"."""
    deadline = time.monotonic() + seconds
    cause = None
    while time.monotonic() < deadline:
        try:
            if result := check():
                return result
        except OSError as error:
            cause = error
        time.sleep(0.02)
    raise TimeoutError(f"waited {seconds} s for {what}") from cause


def is_listening(port: int) -> bool:
    """Whether a loopback port accepts connections."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def call(port: int, name: str, method: str = "GET", path: str = "/") -> tuple[int, str]:
    """Calls `name` through the sidecar on `port`, and returns the status and the body."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    try:
        connection.request(method, path, headers={"Host": name})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@contextmanager
def server(
    command: Sequence[str | Path],
    port: int,
    log: Path,
    env: Mapping[str, str] | None = None,
    seconds: float = 60,
) -> Iterator[subprocess.Popen[bytes]]:
    """Runs `command` in the folder of `log`, from when `port` listens to the end of the block."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command,
            cwd=log.parent,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

    def ready() -> bool:
        if process.poll() is not None:
            raise RuntimeError(f"{command[0]} exited:\n{log.read_text(errors='replace')[-4000:]}")
        return is_listening(port)

    try:
        wait_until(ready, f"{command[0]} to listen on {port}", seconds)
        yield process
    finally:
        process.terminate()
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
