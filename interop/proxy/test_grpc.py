"""grpcio's client, through the sidecar, against grpcio's server. Messages are plain bytes."""

import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest


class Instance:
    def __init__(self, name):
        self.name = name
        self.abandoned = threading.Event()
        self.server = grpc.server(ThreadPoolExecutor(4))
        methods = {
            "Name": grpc.unary_unary_rpc_method_handler(self.tell_name),
            "Refuse": grpc.unary_unary_rpc_method_handler(self.refuse),
            "Wait": grpc.unary_unary_rpc_method_handler(self.wait),
            "Shout": grpc.stream_stream_rpc_method_handler(self.shout),
        }
        self.server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("T", methods)])
        self.address = f"127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def tell_name(self, request, context):
        context.set_trailing_metadata(
            [("size", str(len(request))), ("left", str(context.time_remaining()))]
        )
        return self.name

    def refuse(self, request, context):
        context.abort(grpc.StatusCode.NOT_FOUND, "no such order: 100% sure")

    def wait(self, request, context):
        context.add_callback(self.abandoned.set)
        self.abandoned.wait(30)
        return b""

    def shout(self, requests, context):
        return (request.upper() for request in requests)


@pytest.fixture
def instances():
    instances = [Instance(b"A"), Instance(b"B")]
    yield instances
    for instance in instances:
        instance.server.stop(0).wait()


@pytest.fixture
def channel(instances, sidecar):
    proxy = sidecar([instance.address for instance in instances])
    with grpc.insecure_channel(proxy.address, [("grpc.default_authority", "hello")]) as channel:
        yield channel


def failure_of(channel, method, seconds=10):
    with pytest.raises(grpc.RpcError) as failure:
        channel.unary_unary(method)(b"", timeout=seconds)
    return failure.value


def test_calls_on_one_channel_are_balanced_and_survive_an_instance(instances, channel):
    name = channel.unary_unary("/T/Name")
    assert {name(b"", timeout=10) for _ in range(40)} == {b"A", b"B"}
    instances[0].server.stop(1).wait()
    assert {name(b"", timeout=10) for _ in range(40)} == {b"B"}

    instances[1].server.stop(1).wait()
    failure = failure_of(channel, "/T/Name")
    assert failure.code() == grpc.StatusCode.UNAVAILABLE
    assert "did not run" in failure.details()


def test_trailers_statuses_and_deadlines_pass(channel):
    _, call = channel.unary_unary("/T/Name").with_call(bytes(3_000_000), timeout=20)
    trailers = dict(call.trailing_metadata())
    assert trailers["size"] == "3000000"
    assert 1 < float(trailers["left"]) <= 20.5

    failure = failure_of(channel, "/T/Refuse")
    assert failure.code() == grpc.StatusCode.NOT_FOUND
    assert failure.details() == "no such order: 100% sure"


def test_a_deadline_ends_the_call_on_the_instance_too(instances, channel):
    assert failure_of(channel, "/T/Wait", 0.5).code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert any(instance.abandoned.wait(2) for instance in instances)


def test_both_sides_stream_in_turn(channel):
    words = queue.Queue()
    replies = channel.stream_stream("/T/Shout")(iter(words.get, None), timeout=20)
    for word in [b"one", b"two", b"x" * 2_000_000]:
        words.put(word)
        assert next(replies) == word.upper()
    words.put(None)
    assert list(replies) == []
    assert replies.code() == grpc.StatusCode.OK
