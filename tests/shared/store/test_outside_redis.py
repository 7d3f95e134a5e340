"""The store, the queues and Flower on a Redis with TLS or Sentinel."""

import os
from contextlib import ExitStack, suppress

import kombu.pools
import pytest
import urllib3

from nodeherd.model.errors import BadInput, Unavailable
from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.flags import load_settings
from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app, waker
from nodeherd.store.store import Store, redis_errors
from nodeherd_cli.supervisor import NODEHERD
from tests.support.redis_servers import self_signed, start_sentinel
from tests.support.waiting import wait_for

PASSWORD, IN_URL = "hunter2@/;", "hunter2%40%2F;"
QUEUE = "nodeherd:lab:celery:planner-grow"


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


def write(url):
    store = Store.connect(url, "lab")
    with redis_errors():
        store.redis.set("written", "yes")
    return store


def wake(url):
    # Its pools outlive an app, and would lend this one the TLS settings of the last.
    kombu.pools.reset()
    with celery_app(ServiceSettings("lab", url)) as app:
        app.conf.broker_transport_options["max_retries"] = 0
        waker(app)(Wakeup(Task.TICK, "grow"))


def start_service(stack, folder, url, *words):
    env = os.environ | {"NODEHERD_REDIS_URL": url, "NODEHERD_CLUSTER_NAME": "lab"}
    command = [*NODEHERD, "run", *words, f"--address={HOST}:0"]
    child = Child(words[0], command, env=env, log=folder / f"{words[0]}.log")
    stack.callback(child.kill)
    return child


def tls_settings(port, pem):
    files = [f"tls-{kind}-file {pem}" for kind in ("cert", "key", "ca-cert")]
    return [f"tls-port {port}", *files, "tls-auth-clients no", "tls-replication yes"]


def as_arguments(settings):
    return [word for setting in settings for word in f"--{setting}".split()]


@pytest.mark.parametrize("sentinel", [False, True])
def test_a_self_signed_certificate_is_refused_unless_its_ca_is_given(
    sentinel, start_redis, stack, tmp_path
):
    pem, port, flower_port = self_signed(tmp_path / "pem"), reserve_port(stack), reserve_port(stack)
    start_redis(*as_arguments(tls_settings(port, pem)), "--requirepass", PASSWORD)
    url = f"rediss://:{IN_URL}@{HOST}:{port}/2"
    if sentinel:
        monitor = [f"sentinel monitor main {HOST} {port} 1", f"sentinel auth-pass main {PASSWORD}"]
        port = reserve_port(stack)
        start_sentinel(stack, tmp_path, "port 0", *tls_settings(port, pem), *monitor)
        url = f"rediss+sentinel://:{IN_URL}@{HOST}:{port}/main/2"
    trusting = f"{url}?ssl_ca_certs={pem}"

    # The certificate names the address, and not `localhost`.
    for doubtful in (url, trusting.replace(HOST, "localhost")):
        for use in (write, wake):
            with pytest.raises(Unavailable, match="CERTIFICATE_VERIFY_FAILED") as refusal:
                use(doubtful)
            assert "hunter2" not in str(refusal.value)

    wake(trusting)
    assert write(trusting).redis.llen(QUEUE) == 1

    def queues():
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://{HOST}:{flower_port}/broker", timeout=30)

    flower = start_service(
        stack, tmp_path, trusting, "flower", f"--flower-address={HOST}:{flower_port}"
    )
    flower.wait_until(queues)
    assert "planner-grow" in queues().data.decode()


def test_the_store_and_a_worker_follow_a_failover(start_redis, stack, tmp_path):
    login = ["--requirepass", PASSWORD, "--masterauth", PASSWORD]
    master = start_redis(*login, "--repl-diskless-sync-delay", "0")
    start_redis(*login, "--replicaof", HOST, str(master.port))
    direct = write(f"redis://:{IN_URL}@{HOST}:{master.port}/0").redis
    wait_for(lambda: direct.wait(1, 200), "the replica")
    port, silent_port = reserve_port(stack), reserve_port(stack)
    start_sentinel(
        stack,
        tmp_path,
        f"port {port}",
        "requirepass watchword",
        f"sentinel monitor main {HOST} {master.port} 1",
        f"sentinel auth-pass main {PASSWORD}",
        "sentinel down-after-milliseconds main 1500",
        "sentinel failover-timeout main 5000",
    )
    sentinels = f"{HOST}:{silent_port},{HOST}:{port}"
    url = f"redis+sentinel://:{IN_URL}@{sentinels}/main?sentinel-password=watchword"
    store = Store.connect(url, "lab")
    planner = start_service(stack, tmp_path, url, "planner", "--scope=grow")

    def takes_a_task():
        wake(url)
        planner.wait_until(lambda: not store.redis.llen(QUEUE))

    def has_a_master():
        with suppress(Unavailable), redis_errors():
            return store.redis.ping()

    takes_a_task()
    wait_for(lambda: "+slave" in (tmp_path / "sentinel.log").read_text(), "Sentinel to look")
    master.kill()
    wait_for(has_a_master, "the failover")
    assert store.redis.get("written") == b"yes"
    takes_a_task()
    assert "hunter2" not in planner.log.read_text()


@pytest.mark.parametrize(
    ("url", "named"),
    [
        ("http://:hunter2@127.0.0.1", "expected redis"),
        ("redis://:hunter2/x@127.0.0.1", "percent-encoded"),
        ("redis://:hunter2@127.0.0.1,127.0.0.2", "sentinel"),
        ("redis+sentinel://:hunter2@127.0.0.1", "MASTER"),
        ("redis://:hunter2@127.0.0.1?ssl_ca_certs=ca.pem", "needs a rediss://"),
        ("rediss://:hunter2@127.0.0.1?ssl_ca_certs=missing.pem", "no file missing.pem"),
    ],
)
def test_a_bad_url_is_named_without_its_password(url, named):
    with pytest.raises(BadInput, match=f"--redis-url: .*{named}") as error:
        Store.connect(load_settings(ServiceSettings, {"redis_url": [url]}, {}).redis_url, "lab")
    assert "hunter2" not in str(error.value)
