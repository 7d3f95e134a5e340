"""Ways to reach Resque's Redis."""

import json
from contextlib import ExitStack

import pytest

from nodeherd.model.selectors import parse_selector, selects
from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd_janitor.servers import Server
from tests.support.redis_servers import self_signed, start_sentinel
from tests.support.resque import add_worker, failure, job, queued


def test_several_servers_with_sentinel_tls_a_password_and_no_hello(
    start_redis, run_sweep, tmp_path
):
    pem = self_signed(tmp_path / "redis.pem")
    with ExitStack() as stack:
        tls_port, sentinel_port = reserve_port(stack), reserve_port(stack)
        tls = ["--tls-port", str(tls_port), "--tls-cert-file", pem, "--tls-key-file", pem]
        old = ["--rename-command", "HELLO", "", "--requirepass", "hunter2@"]
        server = start_redis(*tls, "--tls-auth-clients", "no", *old)
        monitor = [
            f"sentinel monitor jobs {HOST} {server.port} 1",
            "sentinel auth-pass jobs hunter2@",
        ]
        start_sentinel(stack, tmp_path, f"port {sentinel_port}", *monitor)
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
