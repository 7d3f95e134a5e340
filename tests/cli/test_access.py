"""From a laptop, through the real API server. A stand-in on loopback plays the kubelet."""

import asyncio
import base64
import ssl
import threading
import time
import uuid
from contextlib import suppress

import pytest
import redis
from tornado import httpserver, iostream, netutil, tcpclient, web, websocket

from nodeherd.kube.api import KubeApi
from nodeherd.kube.port_forward import forwarded_port
from nodeherd.model.history import Entry, Kind
from nodeherd.model.keys import WATCHER_LEASE
from nodeherd.runtime.ports import HOST
from nodeherd.runtime.processes import Child
from nodeherd.store.history import History
from nodeherd.store.store import Store
from nodeherd_cli.supervisor import NODEHERD
from tests.support.commands import Commands
from tests.support.published import run_nodeherd
from tests.support.redis_servers import self_signed
from tests.support.rivals import hold_lease
from tests.support.routes import ROUTES

PASSWORD = "p@ss/word#1"
LABELS = {"app.kubernetes.io/name": "nodeherd", "app.kubernetes.io/component": "redis"}


class PortForward(websocket.WebSocketHandler):
    """The kubelet's protocol: a data and an error channel, each of which first names the port."""

    def initialize(self, redis_port):
        self._redis_port = redis_port

    def select_subprotocol(self, _offered):
        return "v4.channel.k8s.io"

    async def open(self):
        assert self.get_argument("port") == "6379"
        self._redis = await tcpclient.TCPClient().connect(HOST, self._redis_port)
        for channel in (b"\0", b"\1"):
            await self.write_message(channel + (6379).to_bytes(2, "little"), binary=True)
        self._pump = asyncio.create_task(self._pass_replies_on())

    async def on_message(self, message):
        await self._redis.write(message[1:])

    def on_close(self):
        self._redis.close()

    async def _pass_replies_on(self):
        with suppress(iostream.StreamClosedError, websocket.WebSocketClosedError):
            while True:
                data = await self._redis.read_bytes(2**15, partial=True)
                await self.write_message(b"\0" + data, binary=True)


@pytest.fixture
def redis_server(start_redis):
    return start_redis("--requirepass", PASSWORD)


@pytest.fixture
def kubelet_port(redis_server, tmp_path):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(self_signed(tmp_path / "kubelet.pem"))
    sockets, stop = netutil.bind_sockets(0, HOST), threading.Event()

    async def serve():
        routes = [(r"/portForward/.+/redis-0", PortForward, {"redis_port": redis_server.port})]
        server = httpserver.HTTPServer(web.Application(routes), ssl_options=tls)
        server.add_sockets(sockets)
        await asyncio.to_thread(stop.wait)
        server.stop()

    thread = threading.Thread(target=asyncio.run, args=(serve(),))
    thread.start()
    yield sockets[0].getsockname()[1]
    stop.set()
    thread.join()


@pytest.fixture
def namespace(control_plane, kubelet_port):
    api, name = control_plane.api, f"install-{uuid.uuid4().hex[:8]}"
    within = f"/api/v1/namespaces/{name}"
    api.request("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    kubelet = {
        "addresses": [{"type": "InternalIP", "address": HOST}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
    }
    api.request("POST", "/api/v1/nodes", {"metadata": {"name": name}, "status": kubelet})
    data = {"password": base64.b64encode(PASSWORD.encode()).decode()}
    api.request("POST", f"{within}/secrets", {"metadata": {"name": "redis"}, "data": data})
    container = {
        "name": "redis",
        "image": "redis",
        "ports": [{"name": "db", "containerPort": 6379}],
    }
    pod = {"nodeName": name, "containers": [container]}
    api.request(
        "POST", f"{within}/pods", {"metadata": {"name": "redis-0", "labels": LABELS}, "spec": pod}
    )
    set_phase(api, name, "Running")
    notes = {"nodeherd/password-secret": "redis/password", "nodeherd/cluster-name": "prod"}
    service = {
        "metadata": {"name": "redis", "labels": LABELS, "annotations": notes},
        "spec": {"selector": LABELS, "ports": [{"port": 80, "targetPort": "db"}]},
    }
    api.request("POST", f"{within}/services", service)
    yield name
    for path in (f"{within}/services/redis", f"{within}/pods/redis-0", f"/api/v1/nodes/{name}"):
        api.request("DELETE", path, {"gracePeriodSeconds": 0})


@pytest.fixture
def laptop(control_plane):
    return Commands({"KUBECONFIG": str(control_plane.kubeconfig)})


def set_phase(api, namespace, phase):
    api.patch(f"/api/v1/namespaces/{namespace}/pods/redis-0/status", {"status": {"phase": phase}})


def test_a_kubeconfig_is_enough(laptop, namespace, redis_server):
    store = Store.connect(redis_server.url.replace("//", "//:p%40ss%2Fword%231@"), "prod")
    for number in range(300):
        History(store).add(Entry(f"e{number}", Kind.TASK, time.time(), "long " * 200))

    assert laptop.json("pause", "janitor")["configMap"] == f"{namespace}/nodeherd-pauses"
    status = laptop.json("status")
    assert (status["cluster"], status["pauses"][0]["activity"]) == ("prod", "janitor")
    history = laptop.json("history")
    assert (len(history), history[0]["summary"]) == (301, "pause janitor")
    assert PASSWORD not in "".join(laptop.printed)


def test_plan_finds_the_charts_nodeherd_by_itself(laptop, namespace, redis_server, control_plane):
    store = Store.connect(redis_server.url.replace("//", "//:p%40ss%2Fword%231@"), "prod")
    uid = control_plane.api.get(f"/api/v1/nodes/{namespace}")["metadata"]["uid"]
    run_nodeherd(store, {namespace: uid})
    assert "big" in [one["group"] for one in laptop.json("plan")["groups"]]
    set_phase(control_plane.api, namespace, "Pending")
    assert "running nodeherd are left out: Redis is unavailable" in laptop.text("plan")


@pytest.mark.parametrize("route", ROUTES)
def test_lists_watches_and_port_forwards_take_the_route_that_kubectl_would(
    route, control_plane, namespace, tmp_path, monkeypatch
):
    with route(control_plane, tmp_path, monkeypatch) as kubeconfig:
        api, pods = KubeApi(kubeconfig), f"/api/v1/namespaces/{namespace}/pods"
        assert len(api.items(pods)) == 1
        watch = api.lines(pods, {"watch": "true", "resourceVersion": "0"}, 10)
        assert b"redis-0" in next(watch)
        watch.close()
        with (
            forwarded_port(api, namespace, "redis-0", 6379) as port,
            redis.Redis(HOST, port, password=PASSWORD) as client,
        ):
            assert client.ping()


def test_without_its_redis_only_pause_and_resume_work(laptop, namespace, control_plane):
    set_phase(control_plane.api, namespace, "Failed")
    assert "no running pod" in laptop.text("status", status=1)
    paused = laptop.text("pause", "--group", "gpu", "--for", "1h", "--reason", "\x1b[2J[red]")
    assert "everything in gpu" in paused
    assert "\\x1b[2J[red]" in paused
    assert "missing from history" in paused
    assert laptop.json("resume")["pauses"] == []


def test_without_the_chart_a_pause_goes_where_the_watcher_leads(start_lab):
    lab = start_lab([])
    laptop = Commands({"KUBECONFIG": str(lab.kubeconfig)})
    assert laptop.json("pause")["configMap"] == "kube-system/nodeherd-pauses"
    hold_lease(lab.api, "default", "watcher-0", seconds=600, name=WATCHER_LEASE)
    assert laptop.json("pause")["configMap"] == "default/nodeherd-pauses"
    hold_lease(lab.api, "kube-public", "watcher-1", seconds=600, name=WATCHER_LEASE)
    assert "default and kube-public" in laptop.text("pause", status=2)


def test_a_cluster_without_the_chart_asks_for_the_url(laptop):
    assert "give --redis-url" in laptop.text("status", status=1)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("why pod/a/b/c", "expected pod/NAMESPACE/NAME"),
        ("replay", "give either an id"),
        ("replay x --since 1h", "go with --failed"),
        ("replay --failed --max-nodes-total 3", "is for one plan"),
        ("history --since yesterday", "not a duration"),
        ("pause --for 0s", "not longer than 0s"),
        ("pause scaledown", "scale-down"),
        ("status --redis-url http://:secret@host", "expected redis"),
    ],
)
def test_a_slip_is_named_before_anything_is_called(arguments, words):
    said = Commands({}).text(*arguments.split(), status=2)
    assert words in said
    assert "secret" not in said


def test_a_message_cannot_move_the_cursor_or_fill_the_screen():
    said = Commands({}).text("status", "--\x1b[2J\n" + "x" * 100_000, status=2)
    assert said.startswith("nodeherd: --\\x1b[2J\\nxx")
    assert said.endswith("xx: no such flag\n")
    assert len(said) < 1000


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pause sc", "scale-down"), ("status --red", "--redis-url"), ("hi", "history")],
)
def test_the_shell_completes(typed, offered):
    env = {"_NODEHERD_COMPLETE": "bash_complete", "COMP_WORDS": f"nodeherd {typed}"}
    assert offered in Commands(env | {"COMP_CWORD": str(len(typed.split()))}).text()


def test_watching_goes_on_through_an_outage(start_redis, tmp_path):
    server, log = start_redis(), tmp_path / "watch.log"
    watch = Child("watch", [*NODEHERD, "status", "--watch", f"--redis-url={server.url}"], log=log)
    try:
        watch.wait_until(lambda: "Cluster default" in log.read_text())
        server.kill()
        watch.wait_until(lambda: "Redis is unavailable" in log.read_text())
        server.start()
        watch.wait_until(lambda: "Cluster" in log.read_text().rpartition("unavailable")[2])
    finally:
        watch.stop()
    assert watch.process.returncode == 0
