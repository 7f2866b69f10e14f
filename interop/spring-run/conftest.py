from collections.abc import Iterator

import pytest
from estate import Service, service
from eureka_server import eureka
from harness import free_port


@pytest.fixture(scope="session")
def registry(tmp_path_factory: pytest.TempPathFactory) -> Iterator[int]:
    """The port of a Eureka server."""
    port = free_port()
    with eureka(port, tmp_path_factory.mktemp("eureka")):
        yield port


@pytest.fixture(scope="session")
def hello_service(registry: int) -> Iterator[Service]:
    """Three instances, registered before any application starts."""
    with service(registry, "hello-service", 3) as running:
        yield running


@pytest.fixture
def hello(hello_service: Service) -> Iterator[Service]:
    """The same, healthy again after each test."""
    yield hello_service
    hello_service.hanging.clear()
    hello_service.barrier = None
