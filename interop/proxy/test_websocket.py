"""The websockets package's client, through the sidecar, against its server."""

import random
import socket
import threading
import time

import pytest
from websockets.exceptions import ConnectionClosedError
from websockets.sync.client import connect
from websockets.sync.server import serve


def echo(connection):
    for message in connection:
        if message == "leave":
            connection.close(4000, "as asked")
        else:
            connection.send(message)


@pytest.fixture
def instance():
    with serve(echo, "127.0.0.1", 0, subprotocols=["chat"], max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.socket.getsockname()[1]}"


def open_through(proxy):
    stream = socket.create_connection(("127.0.0.1", proxy.port))
    return connect("ws://hello/room", sock=stream, subprotocols=["chat"], max_size=None)


def test_messages_pings_and_the_close_pass(instance, sidecar):
    with open_through(sidecar([instance], "hello.ribbon.ReadTimeout=1000")) as websocket:
        assert websocket.subprotocol == "chat"
        for message in ["hello", random.Random(1).randbytes(2_000_000)]:
            websocket.send(message)
            assert websocket.recv(10) == message
        time.sleep(1.5)  # The read timeout is for HTTP, not for tunnels.
        assert websocket.ping().wait(10)
        websocket.send("leave")
        with pytest.raises(ConnectionClosedError, match="4000.*as asked"):
            websocket.recv(10)


def test_a_tunnel_outlasts_a_sigterm_but_not_its_idle_timeout(instance, sidecar):
    proxy = sidecar([instance], "riband.sidecar.idle-timeout=1s")
    with open_through(proxy) as websocket:
        proxy.process.terminate()
        for _ in range(10):
            websocket.send("still here")
            assert websocket.recv(10) == "still here"
            time.sleep(0.25)
        with pytest.raises(ConnectionClosedError):
            websocket.recv(10)
    assert proxy.process.wait(10) == 0
