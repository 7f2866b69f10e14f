"""Plain callers reach nginx over TLS and mutual TLS."""

import pytest
from peers import curl, output

TRUST = "riband.services.hello.tls.ca-file={}/authority.pem"
NAME = "riband.services.hello.host=hello.test"
IDENTITY = [
    "riband.services.hello.tls.cert-file={}/caller.pem",
    "riband.services.hello.tls.key-file={}/caller.key",
]


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")

    def issue(name, *options):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"]
        files = ["-keyout", folder / f"{name}.key", "-out", folder / f"{name}.pem"]
        output("openssl", "req", "-x509", "-subj", f"/CN={name}", *key, *files, *options)

    issue("authority")
    signed = ["-CA", folder / "authority.pem", "-CAkey", folder / "authority.key"]
    signed += ["-addext", "basicConstraints=CA:FALSE"]
    issue("server", *signed, "-addext", "subjectAltName=DNS:hello.test")
    issue("caller", *signed)
    return folder


@pytest.fixture
def call(keys, nginx, sidecar):
    """What curl gets from an nginx with `verify` as its `ssl_verify_client`."""

    def through_a_sidecar(verify, *settings):
        directives = f"""
            ssl_certificate {keys}/server.pem;
            ssl_certificate_key {keys}/server.key;
            ssl_client_certificate {keys}/authority.pem;
            ssl_verify_client {verify};
            location / {{ return 200 "$server_protocol $ssl_server_name $host $ssl_client_s_dn"; }}
        """
        instance = nginx(directives, listen="ssl")
        proxy = sidecar([f"https://{instance.address}"], *(line.format(keys) for line in settings))
        return curl("--include", "--proxy", proxy.url, "http://hello/").decode()

    return through_a_sidecar


@pytest.mark.parametrize(("protocol", "seen"), [("http1", "HTTP/1.1"), ("auto", "HTTP/2.0")])
def test_host_and_server_name_agree(call, protocol, seen):
    response = call("off", TRUST, NAME, f"riband.default.protocol={protocol}")
    assert response.endswith(f"{seen} hello.test hello.test ")


@pytest.mark.parametrize("settings", [[TRUST], [NAME]], ids=["wrong name", "unknown authority"])
def test_an_unverified_instance_gets_nothing(call, settings):
    response = call("off", *settings)
    assert response.startswith("HTTP/1.1 502")
    assert "error=tls_" in response and "riband-may-have-run: false" in response


def test_the_client_certificate_is_shown(call):
    assert call("on", TRUST, NAME, *IDENTITY).endswith("CN=caller")
    assert "No required SSL certificate" in call("on", TRUST, NAME)
