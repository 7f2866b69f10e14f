"""A real Prometheus scrapes a sidecar whose fleet has been through faults."""

import json
import re
import subprocess
import time
import urllib.parse
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from fleet import fleet, listed, sidecar
from harness import free_port, server, wait_until

HERE = Path(__file__).parent
DEPLOY = HERE.parents[1] / "deploy" / "grafana"
SETTINGS = """
hello.ribbon.ReadTimeout=1000
riband.services.hello.rule=round-robin
riband.services.hello.breaker.enabled=true
riband.services.listed.source=file
riband.discovery.file=instances.json
"""


def break_things(proxy, instances, await_scrape):
    """Makes calls while one instance answers 503 and then another hangs. Counts their statuses."""

    def call(number):
        return proxy.call("hello", "POST" if number % 2 else "GET")

    statuses = Counter()
    for faults in [(200, 200, 200), (503, 200, 200), (200, None, 200)]:
        for instance, status in zip(instances, faults, strict=True):
            instance.status = status
        with ThreadPoolExecutor(16) as callers:
            statuses.update(callers.map(call, range(200)))
        # A rate needs a sample from before the counter rose.
        await_scrape()
    return statuses


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("prometheus"), free_port()
    (folder / "instances.json").write_text("{}")

    def query(expression):
        url = f"http://127.0.0.1:{port}/api/v1/query?query={urllib.parse.quote(expression)}"
        with urllib.request.urlopen(url) as response:
            return json.load(response)["data"]["result"]

    def await_scrape():
        now = time.time()
        wait_until(lambda: query(f"timestamp(up) > {now}"), "a scrape after the last call")

    with fleet(3) as instances, sidecar(folder, listed("hello", instances) + SETTINGS) as proxy:
        config = {
            "global": {"scrape_interval": "200ms"},
            "rule_files": [str(DEPLOY / "alerts.yml")],
            "scrape_configs": [
                {"job_name": "riband", "static_configs": [{"targets": [proxy.admin]}]}
            ],
        }
        (folder / "prometheus.yml").write_text(json.dumps(config))
        command = ["prometheus", f"--web.listen-address=127.0.0.1:{port}"]
        with server(command, port, folder / "prometheus.log"):
            wait_until(lambda: query("up == 1"), "the first scrape")
            statuses = break_things(proxy, instances, await_scrape)
            yield SimpleNamespace(query=query, proxy=proxy, instances=instances, statuses=statuses)


def by_outcome(run, selector):
    series = run.query(f"{selector} > 0")
    return {one["metric"]["outcome"]: int(one["value"][1]) for one in series}


def scrape(run):
    with urllib.request.urlopen(f"http://{run.proxy.admin}/metrics") as response:
        return response.read()


def test_promtool_accepts_the_metrics(run):
    subprocess.run(["promtool", "check", "metrics"], input=scrape(run), check=True)


def test_attempts_equal_what_each_instance_saw(run):
    outcomes = {200: "2xx", 503: "5xx", None: "read_timeout"}
    for instance in run.instances:
        seen = {outcomes[status]: count for status, count in instance.seen().items()}
        print(instance.address, seen)
        assert by_outcome(run, f'riband_attempts_total{{address="{instance.address}"}}') == seen
    assert run.instances[0].seen()[503] and run.instances[1].seen()[None]


def test_calls_equal_what_the_callers_saw(run):
    outcomes = {200: "2xx", 503: "5xx", 504: "timeout"}
    seen = {outcomes[status]: count for status, count in run.statuses.items()}
    print(seen)
    assert by_outcome(run, 'riband_calls_total{service="hello"}') == seen

    def total(name):
        return int(run.query(f"sum({name})")[0]["value"][1])

    requests = sum(len(instance.requests) for instance in run.instances)
    assert total("riband_retries_total") == requests - run.statuses.total() > 0
    assert total("riband_failed_calls_total") == run.statuses.total() - run.statuses[200] > 0


def test_every_panel_of_the_dashboard_has_data(run):
    panels = json.loads((DEPLOY / "dashboard.json").read_text())["panels"]
    targets = [target for panel in panels for target in panel.get("targets", [])]
    assert targets
    for target in targets:
        expression = target["expr"].replace("$service", "hello").replace("$__rate_interval", "1m")
        assert run.query(expression), expression


def test_the_alerts_fire_and_name_only_metrics_that_exist(run):
    subprocess.run(["promtool", "test", "rules", HERE / "alerts.test.yml"], check=True)
    for name in re.findall(r"riband_\w+", (DEPLOY / "alerts.yml").read_text()):
        assert run.query(name), name
