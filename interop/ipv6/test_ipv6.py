"""IPv6 instances on a host with IPv6 switched off. The host is a network namespace of its own."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

from fleet import fleet, sidecar

CALLS = 300


def test_calls_avoid_the_instances_that_the_host_cannot_reach(tmp_path):
    namespace = ["unshare", "--user", "--map-root-user", "--net"]
    set_up = 'ip link set lo up && echo 1 > /proc/sys/net/ipv6/conf/lo/disable_ipv6 && exec "$@"'
    command = [*namespace, "sh", "-c", set_up, "sh", sys.executable, __file__, tmp_path]
    subprocess.run(command, check=True, timeout=120)


def call_in_namespace(folder):
    with fleet(1) as [instance]:
        properties = (
            f"hello.ribbon.listOfServers=[::1]:8001,[::1]:8002,{instance.address}\n"
            "hello.ribbon.MaxAutoRetriesNextServer=1\n"
        )
        with sidecar(folder, properties) as proxy:
            statuses = Counter(proxy.call("hello") for _ in range(CALLS))
    print(statuses)
    # Until it has learnt which instances fail, a call may try both of those.
    assert statuses[200] >= CALLS - 10


if __name__ == "__main__":
    call_in_namespace(Path(sys.argv[1]))
