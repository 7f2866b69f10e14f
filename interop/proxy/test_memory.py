"""The sidecar's memory under a large body and under many connections. `-s` prints the figures."""

import http.client
import random
import resource
import socket
import threading
import time
import zlib
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

BLOCK = random.Random(1).randbytes(1 << 20)
BLOCKS = 1024
SIZE = BLOCKS * len(BLOCK)
CONNECTIONS = 10_000


def kilobytes(proxy, field):
    status = Path(f"/proc/{proxy.process.pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0])


def gigabyte():
    """No two blocks are alike, so their order shows in the checksum."""
    return (number.to_bytes(4, "big") + BLOCK[4:] for number in range(BLOCKS))


def checksum(blocks):
    total = 0
    for block in blocks:
        total = zlib.crc32(block, total)
    return total


def read_gigabyte(stream):
    """Starts late, so that the sidecar has to hold the sender back."""
    time.sleep(1)
    return (stream.read(len(BLOCK)) for _ in range(BLOCKS))


class Exchange(BaseHTTPRequestHandler):
    """Takes a gigabyte, and answers with its checksum and a gigabyte."""

    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        received = checksum(read_gigabyte(self.rfile))
        self.send_response_only(200)
        self.send_header("checksum", str(received))
        self.send_header("content-length", str(SIZE))
        self.end_headers()
        self.wfile.writelines(gigabyte())


@pytest.fixture
def exchange():
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_gigabyte_goes_up_and_down_intact_in_10_mb(exchange, sidecar):
    """Only growth counts: a debug build's own code takes over twice a release build's memory."""
    proxy = sidecar([exchange])
    at_rest = kilobytes(proxy, "VmRSS")
    caller = http.client.HTTPConnection(proxy.address, timeout=60)
    caller.request("PUT", "/", gigabyte(), {"host": "hello", "content-length": str(SIZE)})
    response = caller.getresponse()
    assert checksum(read_gigabyte(response)) == int(response.headers["checksum"])
    assert int(response.headers["checksum"]) == checksum(gigabyte())
    growth = kilobytes(proxy, "VmHWM") - at_rest
    print(f"at rest: {at_rest} KB; at the peak: {growth} KB more")
    assert growth < 10_000


def test_10_000_idle_connections_cost_under_20_kb_each(nginx, sidecar):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert most >= 1.5 * CONNECTIONS, "raise the hard limit on open files"
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    proxy = sidecar([nginx("location / { return 204; }").address])

    def call_on(streams):
        for stream in streams:
            stream.sendall(b"GET / HTTP/1.1\r\nHost: hello\r\n\r\n")
        for stream in streams:
            assert stream.recv(4096).startswith(b"HTTP/1.1 204")

    with ExitStack() as opened:

        def connect():
            return opened.enter_context(socket.create_connection(("127.0.0.1", proxy.port), 30))

        at_rest, batches = kilobytes(proxy, "VmRSS"), []
        for _ in range(CONNECTIONS // 100):
            batches.append([connect() for _ in range(100)])
            call_on(batches[-1])
        # A thread gives its free memory back after a whole idle interval of two seconds.
        time.sleep(6)
        each = (kilobytes(proxy, "VmRSS") - at_rest) / CONNECTIONS
        print(f"at rest: {at_rest} KB; each idle connection: {each:.1f} KB")
        assert each < 20
        for batch in batches:
            call_on(batch)
