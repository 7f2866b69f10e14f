"""The simulator says that Ribbon's usual properties repeat POSTs under a hang. A sidecar agrees."""

import json
import random
import statistics
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from fleet import fleet, listed, sidecar
from harness import riband

PROPERTIES = """
spring.cloud.loadbalancer.retry.enabled=true
hystrix.command.default.execution.isolation.thread.timeoutInMilliseconds=10000
hello-service.ribbon.ConnectTimeout=250
hello-service.ribbon.ReadTimeout=1000
hello-service.ribbon.OkToRetryOnAllOperations=true
hello-service.ribbon.MaxAutoRetriesNextServer=2
hello-service.ribbon.MaxAutoRetries=1
"""
RATE = 100
# Round robin sends enough POSTs to the hung instance for two counts to be compared.
IN_TURN = "ribbon.NFLoadBalancerRuleClassName=com.netflix.loadbalancer.RoundRobinRule"


def simulated(folder, scenario, seed):
    options = ["--json", "--scenario", scenario, "--rate", str(RATE), "--duration", "10s"]
    command = [riband(), "simulate", *options, "--seed", str(seed)]
    report = json.loads(subprocess.check_output(command, cwd=folder))
    return report["scenarios"][0]["yours"]["repeated_writes"]


def measured(proxy, instances, hung, until):
    """For 10 s a tenth of calls are POSTs. From 3 s on, `hung` instances hang for a while."""
    dice, due, start = random.Random(1), 0.0, time.monotonic()
    with ThreadPoolExecutor(300) as callers:
        while due < 10:
            due += dice.expovariate(RATE)
            time.sleep(max(0, start + due - time.monotonic()))
            for instance in instances[:hung]:
                instance.status = None if 3 <= due < until else 200
            method = "POST" if dice.random() < 0.1 else "GET"
            callers.submit(proxy.call, "hello-service", method, f"/items/{int(due * 1e6)}")
    requests = [request for instance in instances for request in instance.requests]
    runs = Counter(path for method, path, _ in requests if method == "POST")
    return sum(count > 1 for count in runs.values())


@pytest.mark.parametrize(
    ("scenario", "hung", "until", "rule"), [("all-hang", 3, 5, ""), ("hang", 1, 8, IN_TURN)]
)
def test_a_real_run_repeats_about_as_many(tmp_path, scenario, hung, until, rule):
    with fleet(3) as instances:
        for instance in instances:
            instance.delay = 0.01
        with sidecar(tmp_path, listed("hello-service", instances) + PROPERTIES + rule) as proxy:
            real = measured(proxy, instances, hung, until)
    counts = [simulated(tmp_path, scenario, seed) for seed in range(1, 11)]
    print(f"{scenario}: {real} repeated POSTs over real sockets, {counts} simulated")
    mean = statistics.mean(counts)
    assert real > 0
    # Counts of chance events stray by about their square root.
    assert abs(real - mean) <= 3 * mean**0.5
