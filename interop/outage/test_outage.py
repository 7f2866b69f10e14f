from eureka_server import eureka, settings
from harness import free_port
from registries import outlasts_outage, properties


def test_no_call_fails_while_eureka_is_dead_for_a_minute(tmp_path):
    port = free_port()
    config = properties(tmp_path, settings(port, "orders"))
    outlasts_outage(lambda: eureka(port, tmp_path), config, "orders", seconds=60)
