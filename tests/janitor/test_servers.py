"""Ways to reach Resque's Redis."""

import datetime
import ipaddress
import json
from contextlib import ExitStack

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nodeherd.model.selectors import parse_selector, selects
from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child
from nodeherd_janitor.servers import Server
from nodeherd_lab.servers import find
from tests.support.resque import add_worker, failure, job, queued
from tests.support.waiting import wait_for


def self_signed(path):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=redis")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(HOST))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)
    return str(path)


def test_several_servers_with_sentinel_tls_a_password_and_no_hello(
    start_redis, run_sweep, tmp_path
):
    pem = self_signed(tmp_path / "redis.pem")
    with ExitStack() as stack:
        tls_port, sentinel_port = reserve_port(stack), reserve_port(stack)
        tls = ["--tls-port", str(tls_port), "--tls-cert-file", pem, "--tls-key-file", pem]
        old = ["--rename-command", "HELLO", "", "--requirepass", "hunter2@"]
        server = start_redis(*tls, "--tls-auth-clients", "no", *old)
        config = tmp_path / "sentinel.conf"
        config.write_text(
            f"bind {HOST}\nport {sentinel_port}\nsentinel monitor jobs {HOST} {server.port} 1\n"
            "sentinel auth-pass jobs hunter2@\n"
        )
        command = [str(find("redis-server")), str(config), "--sentinel"]
        stack.callback(Child("sentinel", command, log=tmp_path / "log").kill)
        wait_for(lambda: "+monitor" in (tmp_path / "log").read_text(), "Sentinel")
        urls = [
            f"redis+sentinel://:hunter2%40@{HOST}:{sentinel_port}/jobs/1",
            f"rediss://:hunter2%40@{HOST}:{tls_port}/2?ssl_ca_certs={pem}&namespace=a:b",
            f"rediss://:hunter2%40@{HOST}:{tls_port}/3",
            f"redis://:hunter2@{HOST}:{server.port}/4",
            f"redis+sentinel://:hunter2@{HOST}:{sentinel_port}/other",
        ]
        first, second = (stack.enter_context(Server.parse(url, {}).connect()) for url in urls[:2])
        add_worker(first, "gone", job("hunter2"), silent=400)
        second.rpush("a:b:failed", failure(job("hunter2")), b'{"hunter2')

        result = run_sweep(*(f"--resque-url={url}" for url in reversed(urls)))
        assert queued(first) == second.lrange("a:b:queue:default", 0, -1) == [job("hunter2")]
    assert result.exit_code == 1
    assert "CERTIFICATE_VERIFY_FAILED" in result.stderr
    assert "password" in result.stderr
    assert "no Sentinel named a master" in result.stderr
    assert "a:b:failed[1]" in result.stdout
    assert "hunter2" not in result.output


def test_worker_cleaners_variables_work(resque, shared_redis, control_plane, pods, run_sweep):
    pods.add("in", labels={"role": "worker"})
    pods.add("out")
    for name, queue in (("in", "default"), ("out", "default"), ("gone", "mail")):
        add_worker(resque, name, job(name), silent=None, queue=queue)
    result = run_sweep(
        "-ojson",
        KUBECONFIG=None,
        KUBE_CONFIG=str(control_plane.kubeconfig),
        REDIS_HOST=HOST,
        REDIS_PORT=f"tcp://{HOST}:{shared_redis.port}",
        LABEL_SELECTOR="role=worker",
        BLACKLISTED_QUEUES="sms, mail,",
    )
    assert json.loads(result.stdout)["servers"][0]["counts"]["workersKept"] == 2
    assert queued(resque) == [job("out")]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ([], "--resque-url"),
        (["--resque-url=http://:hunter2@127.0.0.1"], "--resque-url"),
        (["--resque-url=redis://:hunter2/x@127.0.0.1"], "percent-encoded"),
        (["--resque-url=redis://:1?hunter2=@127.0.0.1"], "--resque-url"),
        (["--resque-url=redis://127.0.0.1:9?hunter2=1"], "pod-selector"),
        (["--resque-url=redis+sentinel://:hunter2@127.0.0.1"], "MASTER"),
        (["--resque-url=redis://:hunter2@127.0.0.1:9"] * 2, "twice"),
        (["--resque-url=rediss://:hunter2@127.0.0.1:9?ssl_ca_certs=missing.pem"], "missing.pem"),
        (["--pod-selector=a in b", "--job-rule=mail"], "--job-rule"),
    ],
)
def test_bad_settings_are_named_without_the_password(flags, named, run_sweep):
    result = run_sweep(*flags)
    assert (result.exit_code, named in result.stderr, "hunter2" in result.output) == (
        2,
        True,
        False,
    )


@pytest.mark.parametrize(
    ("text", "selected"),
    [
        ("", True),
        ("a=1, b == 2", True),
        ("a!=1", False),
        ("a in (0, 1),b notin (3),!c", True),
        ("a,c", False),
        ("b>1", True),
    ],
)
def test_a_selector_is_read_as_kubectl_reads_it(text, selected):
    assert selects(parse_selector(text), {"a": "1", "b": "2"}) is selected
