"""Every client that the manual names, on both stacks."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException

import pytest
from estate import application


@dataclass
class Stack:
    name: str
    clients: list[str]
    attempts: int
    posts_at: str
    arguments: tuple[str, ...] = ()
    by_script: bool = False
    preserves_host: bool = False


STACKS = [
    # Two attempts on each of two instances, which only the profile's file in the jar says.
    Stack(
        "loadbalancer",
        ["feign", "feign-context-id", "rest-template", "capitals", "rest-client", "web-client"],
        4,
        "service/hello-service",
        ("--spring.profiles.active=retrying",),
    ),
    # riband's default plan.
    Stack("gateway", ["gateway"], 3, "gateway", by_script=True, preserves_host=True),
    # MaxAutoRetries=1 and MaxAutoRetriesNextServer=2.
    Stack("ribbon", ["feign", "rest-template", "through-zuul"], 6, "post", preserves_host=True),
]


@pytest.fixture(scope="module", params=STACKS, ids=lambda stack: stack.name)
def stack(request):
    return request.param


@pytest.fixture(scope="module")
def app(stack, registry, hello_service, tmp_path_factory):
    folder = tmp_path_factory.mktemp(stack.name)
    with application(
        stack.name, registry, folder, *stack.arguments, by_script=stack.by_script
    ) as running:
        yield running


def ask_all(app, stack, label, times=1):
    """Calls with every client at once. Returns each call's path at the service, and its answer."""
    calls = [
        (client, f"/{label}-{stack.name}-{client}-{number}")
        for client in stack.clients
        for number in range(times)
    ]
    with ThreadPoolExecutor(len(stack.clients)) as threads:
        answers = threads.map(lambda call: app.ask(f"/{call[0]}{call[1]}"), calls)
        return {path: answer for (_, path), answer in zip(calls, answers, strict=True)}


def test_each_client_calls_through_riband(app, stack, hello):
    for path, answer in ask_all(app, stack, "healthy").items():
        assert answer == "ok", path
        assert "riband" in hello.headers_of(path)[0].get("via", ""), path


def test_a_browsers_origin_may_be_passed_on(app, stack, hello):
    headers = {"Origin": "https://shop.example", "Sec-Fetch-Site": "cross-site"}
    assert app.ask(f"/{stack.clients[-1]}/from-a-page", **headers) == "ok"


def test_the_host_is_the_instances_unless_a_gateway_preserves_its_callers(app, stack, hello):
    path = f"/host-{stack.name}"
    assert app.ask(f"/{stack.clients[-1]}{path}", Host="shop.example") == "ok"
    host = hello.headers_of(path)[0]["host"].split(":")[0]
    assert host == ("shop.example" if stack.preserves_host else "127.0.0.1")


def test_a_post_that_outlasts_the_timeout_fails_and_is_sent_once(app, stack, hello):
    """`OkToRetryOnAllOperations` is a leftover on LoadBalancer. On Ribbon it is read, but
    RestTemplate has no timeout there, so Java would never repeat this POST."""
    hello.hanging = {0, 1, 2}
    path = f"/pay-{stack.name}"
    with pytest.raises(OSError, match="405|500"):
        app.ask(f"/{stack.posts_at}{path}", "POST")
    assert len(hello.headers_of(path)) == 1


def test_a_body_that_is_cut_off_never_passes_for_whole(app, stack, hello):
    # Zuul ends its own response cleanly whatever happens to the body.
    for client in set(stack.clients) - {"through-zuul"}:
        # Gateway has passed the head on by then, so all it can do is break the connection.
        allowed_errors = (HTTPException, ConnectionError) if client == "gateway" else ()
        with suppress(*allowed_errors):
            assert app.ask(f"/{client}/cut-off") == "fallback", client


def test_a_hung_instance_fails_no_get(app, stack, hello):
    # riband soon avoids a hung instance, so each of them takes a turn.
    for number in range(3):
        hello.hanging = {number}
        answers = ask_all(app, stack, f"hung-{number}", times=4)
        assert set(answers.values()) == {"ok"}, answers
    assert any(
        len(hello.headers_of(path)) > 1 for _, path, _ in hello.requests if stack.name in path
    )


def test_attempts_equal_the_plan_and_then_javas_fallback_answers(app, stack, hello):
    hello.hanging = {0, 1, 2}
    answers = ask_all(app, stack, "all-hung")
    outcomes = {path: (answer, len(hello.headers_of(path))) for path, answer in answers.items()}
    assert outcomes == dict.fromkeys(answers, ("fallback", stack.attempts))
    assert "is set lower than the combination" not in app.log.read_text()
