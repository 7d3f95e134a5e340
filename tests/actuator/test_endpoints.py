"""Only loopback servers of the tests' own are called. Other addresses are judged as text."""

import ssl
import time
from contextlib import suppress

import pytest
import trustme

from nodeherd.model.cycling_faults import endpoint_for
from nodeherd.model.cycling_spec import Call, HealthCheck, Tls
from nodeherd.model.errors import Refused
from nodeherd_actuator.check_settings import CheckSettings
from nodeherd_actuator.endpoints import LARGEST_BODY, Endpoints, tls_context
from tests.support.endpoints import serve_endpoints


def check(server, path, settings=None, scheme="http", **fields):
    asked = HealthCheck(f"{scheme}://{{{{ .NodeIP }}}}:{server.port}{path}", "1m", **fields)
    return Endpoints(CheckSettings(**settings or {})).check(asked, "127.0.0.1")


def test_a_check_passes_by_its_status_and_its_pattern():
    with serve_endpoints({"/": (200, "status: Ready"), "/busy": (503, "secret")}) as server:
        assert check(server, "/", regex_match="Ready$") == ""
        assert check(server, "/busy", valid_status_codes=(503,)) == ""
        assert "no match for '^Ready'" in check(server, "/", regex_match="^Ready")
        assert check(server, "/busy?token=secret") == f"127.0.0.1:{server.port}/busy answered 503"


def test_no_redirect_is_followed():
    with serve_endpoints({"/": (302, ""), "/elsewhere": (200, "")}) as server:
        assert check(server, "/").endswith("answered 302")
    assert server.calls == ["GET /"]


def test_only_the_start_of_a_body_is_read_whatever_the_pattern():
    with serve_endpoints({"/": (200, "a" * LARGEST_BODY + "b")}) as server:
        assert check(server, "/", regex_match="(a+)+b").endswith("in its first MiB")


def test_a_reply_that_trickles_for_ever_is_cut_off():
    def trickle(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        with suppress(OSError):
            while handler.wfile.write(b"."):
                time.sleep(0.02)

    with serve_endpoints({"/": trickle}) as server:
        assert check(server, "/", {"health_check_timeout": 0.3}).endswith("timed out")


def test_a_host_outside_the_allow_list_is_never_called():
    with serve_endpoints({"/": (200, "")}) as server:
        with pytest.raises(Refused, match="--health-check-allowed-hosts"):
            check(server, "/", {"health_check_allowed_hosts": ("*.svc",)})
        assert server.calls == []
        assert check(server, "/", {"health_check_allowed_hosts": ("127.0.0.0/8",)}) == ""


def test_vetting_refuses_as_a_call_would_and_makes_none():
    with serve_endpoints({"/": (200, "")}) as server:
        call = Call("", f"http://{{{{ .NodeIP }}}}:{server.port}/")
        Endpoints().vet(call, "127.0.0.1")
        with pytest.raises(Refused, match="--health-check-allowed-hosts"):
            Endpoints(CheckSettings(health_check_allowed_hosts=("*.svc",))).vet(call, "127.0.0.1")
    assert server.calls == []


@pytest.mark.parametrize(
    "address", ["169.254.7.7", "fe80::7", "fe80::7%eth0", "::ffff:169.254.7.7", "fd00:ec2::7"]
)
def test_link_local_addresses_are_refused_even_when_allowed(address):
    assert "link-local" in CheckSettings(health_check_allowed_hosts=("*",)).refusal("a", address)


@pytest.mark.parametrize(
    ("host", "address", "allowed"),
    [
        ("Agent.Shop.svc", "192.0.2.1", True),
        ("agent.svc.example", "192.0.2.1", False),
        ("any", "198.51.100.7", True),
        ("198.51.100.7.example", "192.0.2.1", False),
    ],
)
def test_the_allow_list_takes_names_and_ranges(host, address, allowed):
    settings = CheckSettings(health_check_allowed_hosts=("*.svc", "198.51.100.0/24"))
    assert (settings.refusal(host, address) == "") == allowed


@pytest.mark.parametrize("text", ["hunter2", "-----BEGIN hunter2", "-----BEGIN hunter2 é"])
def test_only_pem_text_is_read_from_the_environment_and_none_is_repeated(monkeypatch, text):
    monkeypatch.setenv("SOME_PASSWORD", text)
    with pytest.raises(Refused) as refusal:
        tls_context(Tls("SOME_PASSWORD"))
    assert "hunter2" not in str(refusal.value)


def test_both_sides_of_tls_are_verified(monkeypatch):
    authority = trustme.CA()
    client, context = authority.issue_cert("actuator"), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    blobs = (authority.cert_pem, client.cert_chain_pems[0], client.private_key_pem)
    for name, blob in zip(("CA", "CRT", "KEY"), blobs, strict=True):
        monkeypatch.setenv(name, blob.bytes().decode())
    with serve_endpoints({"/": (200, "")}, context) as server:
        assert check(server, "/", scheme="https", tls=Tls("CA", "CRT", "KEY")) == ""
        assert check(server, "/", scheme="https", tls=Tls("CA"))
        assert "CERTIFICATE_VERIFY_FAILED" in check(server, "/", scheme="https")
    assert server.calls == ["GET /"]


@pytest.mark.parametrize("template", ["http://{{.NodeIP}}:80/", "http://[{{ .NodeIP }}]:80/"])
def test_an_ipv6_node_gets_its_brackets(template):
    assert endpoint_for(template, "::1") == "http://[::1]:80/"
