"""Everyday clients, through the sidecar, against nginx."""

import gzip
import json
import random
import subprocess
from pathlib import Path

import httpx
import pytest
import requests
from peers import curl, output

CONTENT = random.Random(1).randbytes(3_000_000)
TEXT = "hello " * 1000
DIRECTIVES = """
    gzip on;
    gzip_proxied any;
    gzip_types text/plain;
    location /echo { return 200 "$request_method $request_uri $content_length"; }
    location /old { absolute_redirect off; return 302 /text; }
    location /copy {
        client_body_temp_path uploads;
        client_body_in_file_only on;
        proxy_pass_request_body off;
        proxy_set_header content-length "";
        proxy_pass http://127.0.0.1:OWN_PORT/echo;
    }
    location /small { client_max_body_size 1k; }
"""


def uploads(instance):
    return [file.read_bytes() for file in (instance.folder / "uploads").iterdir()]


@pytest.fixture
def files(nginx):
    instance = nginx(DIRECTIVES)
    (instance.folder / "files/large").write_bytes(CONTENT)
    (instance.folder / "files/text").write_text(TEXT)
    return instance


@pytest.fixture
def proxy(files, sidecar):
    return sidecar([files.address], "riband.sidecar.path-routing=true")


@pytest.mark.parametrize(
    "version", ["--http1.0", "--http1.1", "--http2", "--http2-prior-knowledge"]
)
def test_curl_downloads_and_uploads(files, proxy, version):
    options = [version, "--fail", "--connect-to", f"hello:80:{proxy.address}"]
    assert curl(*options, "http://hello/large") == CONTENT
    curl(*options, "--upload-file", files.folder / "files/large", "http://hello/copy")
    assert uploads(files) == [CONTENT]


def test_curl_gets_ranges_encodings_and_redirects_as_nginx_gave_them(proxy):
    def get(path, *options):
        return curl("--proxy", proxy.url, *options, f"http://hello{path}")

    assert get("/large", "--range", "10-19") == CONTENT[10:20]
    assert gzip.decompress(get("/text", "-H", "Accept-Encoding: gzip")).decode() == TEXT
    assert b"content-length: 3000000" in get("/large", "--head")
    assert b"location: /text" in get("/old", "--include")
    assert get("/old", "--location").decode() == TEXT
    assert get("/echo/a%2Fb?q=1+2&p=%7C") == b"GET /echo/a%2Fb?q=1+2&p=%7C "


def test_curl_sends_no_body_that_nginx_refuses_in_advance(files, proxy):
    upload = ["--upload-file", files.folder / "files/large", "--expect100-timeout", "10"]
    report = ["--output", "/dev/null", "--write-out", "%{http_code} %{size_upload}"]
    assert curl("--proxy", proxy.url, *upload, *report, "http://hello/small") == b"413 0"


def test_curl_cannot_tunnel(proxy):
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        curl("--proxy", proxy.url, "https://hello/")
    assert refusal.value.returncode == 56


def test_nghttp_multiplexes(proxy):
    printed = output("nghttp", "--multiply=5", "-H", ":authority: hello", f"{proxy.url}/large")
    assert len(printed) == 5 * len(CONTENT)
    assert output("nghttp", "-H", ":authority: hello", f"{proxy.url}/large") == CONTENT


@pytest.mark.parametrize("to_instance", ["http1", "http2"])
@pytest.mark.parametrize("from_caller", [[], ["--h1"]], ids=["http2", "http1"])
def test_h2load_loses_no_call(files, sidecar, from_caller, to_instance):
    # nginx ends a connection after 1,000 requests, so this crosses several closes and GOAWAYs.
    proxy = sidecar([files.address], f"riband.default.protocol={to_instance}")
    load = ["--requests=5000", "--clients=4", "--max-concurrent-streams=16"]
    printed = output("h2load", *from_caller, *load, "-H", ":authority: hello", f"{proxy.url}/text")
    assert b"5000 succeeded, 0 failed" in printed
    assert b"5000 2xx" in printed


@pytest.mark.parametrize("client", [requests.Session, httpx.Client], ids=["requests", "httpx"])
def test_python_clients_need_only_http_proxy(files, proxy, monkeypatch, client):
    monkeypatch.setenv("HTTP_PROXY", proxy.url)
    body = "data" if client is requests.Session else "content"
    with client() as session:
        assert session.get("http://hello/large").content == CONTENT
        assert session.get("http://hello/text").text == TEXT
        assert session.post("http://hello/echo", **{body: b"four"}).text == "POST /echo 4"

        pieces = iter([CONTENT[:1000], CONTENT[1000:]])
        assert session.put("http://hello/copy", **{body: pieces}).status_code == 200
        assert uploads(files) == [CONTENT]
        assert session.put("http://hello/small", **{body: CONTENT * 5}).status_code == 413

        unknown = session.get("http://helo/")
        assert unknown.status_code == 404
        assert unknown.headers["proxy-status"] == "riband; error=destination_not_found"


def test_node_fetch_routes_by_path(files, proxy):
    printed = output("node", Path(__file__).with_name("fetch.mjs"), f"{proxy.url}/hello")
    assert json.loads(printed) == {"text": TEXT, "posted": "POST /echo?a=1 4"}
    assert uploads(files) == [b"one two"]
