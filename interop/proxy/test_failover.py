"""curl keeps calling while one of three nginx instances is killed."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import wait_until
from peers import curl

CALLS = 400

# A call is written down as it arrives and answered a little later, so the kill finds calls that
# have run and have no answer yet.
DIRECTIVES = """
    location /orders/ {
        auth_request /arrived;
        proxy_method GET;
        proxy_pass http://127.0.0.1:OWN_PORT/paced/;
    }
    location = /arrived { internal; log_subrequest on; access_log arrivals arrival; return 204; }
    location /paced/ { limit_req zone=paced burst=1000; empty_gif; }
"""


def arrivals(instance):
    lines = (instance.folder / "arrivals").read_text().splitlines()
    return [tuple(line.split()[:2]) for line in lines]


def load(proxy, *options):
    """Each call's status, by its path."""
    printed = curl(
        *["--proxy", proxy.url, "--parallel", "--parallel-immediate", "--parallel-max", "12"],
        *["--output", "/dev/null", "--write-out", "%{url} %{http_code}\n", *options],
        f"http://hello/orders/[1-{CALLS}]",
    )
    return dict(line.removeprefix("http://hello").split() for line in printed.decode().splitlines())


def test_no_get_fails_and_no_post_arrives_twice(nginx, sidecar):
    instances = [nginx(DIRECTIVES) for _ in range(3)]
    proxy = sidecar([instance.address for instance in instances])
    with ThreadPoolExecutor() as threads:
        loads = [threads.submit(load, proxy), threads.submit(load, proxy, "--data", "order")]
        wait_until(lambda: len(arrivals(instances[0])) > 60, "load on the instance")
        instances[0].process.kill()
        gets, posts = (running.result() for running in loads)

    arrived = Counter(call for instance in instances for call in arrivals(instance))
    repeated = Counter(method for (method, _), times in arrived.items() if times > 1)
    print(f"GET {Counter(gets.values())}, POST {Counter(posts.values())}, sent again {repeated}")
    assert Counter(gets.values()) == {"200": CALLS}
    assert repeated["POST"] == 0
    assert all(arrived["POST", path] == 1 for path, status in posts.items() if status == "200")

    lost = [status for status in posts.values() if status != "200"]
    assert len(posts) == CALLS and set(lost) <= {"502"} and len(lost) <= 12
    assert lost or repeated["GET"], "the kill met no call in flight"
