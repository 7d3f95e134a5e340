"""Against a real Prometheus, which scrapes a stand-in for Cluster Autoscaler's metrics page."""

import time
from contextlib import ExitStack

import pytest
import yaml

from nodeherd.model.cycling import OutsideAutoscaler
from nodeherd.model.policy.cycling import ObserverPolicy
from nodeherd.model.records import Records
from nodeherd.outside_autoscaler import judge
from nodeherd.runtime.ports import reserve_port
from nodeherd.runtime.processes import Child
from nodeherd_lab.servers import find
from nodeherd_watcher.cycling import PrometheusPoller
from nodeherd_watcher.mirror import Mirror
from tests.support.endpoints import serve_endpoints
from tests.support.waiting import wait_for


def start_prometheus(stack, directory, port, target):
    scrape = {"job_name": "ca", "static_configs": [{"targets": [f"127.0.0.1:{target}"]}]}
    config = directory / "prometheus.yaml"
    config.write_text(
        yaml.dump({"global": {"scrape_interval": "200ms"}, "scrape_configs": [scrape]})
    )
    flags = {
        "config.file": config,
        "storage.tsdb.path": directory / "data",
        "web.listen-address": f"127.0.0.1:{port}",
    }
    command = [str(find("prometheus")), *(f"--{name}={to}" for name, to in flags.items())]
    stack.callback(Child("prometheus", command, log=directory / "log").kill)


def test_only_an_old_or_unreadable_value_holds_observers_up(tmp_path):
    values = []

    def metrics(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", "text/plain; version=0.0.4")
        handler.end_headers()
        for replica, value in enumerate(values):
            labels = f'activity="scaleDown",replica="{replica}"'
            handler.wfile.write(f"cluster_autoscaler_last_activity{{{labels}}} {value}\n".encode())

    with ExitStack() as stack:
        port, mirror = reserve_port(stack), Mirror(Records())
        address = f"http://127.0.0.1:{port}"
        policy = ObserverPolicy(prometheus_address=address, prometheus_scrape_interval=600)

        def busy():
            PrometheusPoller(mirror, policy).step()
            mirror.take()
            return mirror.published[OutsideAutoscaler]["prometheus"].busy

        assert busy() == "", "unreachable"
        autoscaler = stack.enter_context(serve_endpoints({"/metrics": metrics}))
        start_prometheus(stack, tmp_path, port, autoscaler.port)
        wait_for(lambda: autoscaler.calls, "the first scrape")
        assert busy() == "", "empty"

        values[:] = [time.time() - 601]
        wait_for(lambda: "is scaling up" in busy(), "an old value to block")
        values.append(time.time())
        wait_for(lambda: busy() == "", "a fresh replica to outrank the old one")
        values[:] = ["NaN"]
        wait_for(lambda: "unreadable" in busy(), "an unreadable value to block")


@pytest.mark.parametrize(
    "reply",
    [b"<html>", b'{"data": {"result": [{"value": [1, "soon"]}]}}', b'{"data": {}}', b"\xff"],
)
def test_a_reply_that_is_not_prometheuss_blocks(reply):
    assert "unreadable" in judge(reply, 40)
