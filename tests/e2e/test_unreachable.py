import os
from contextlib import ExitStack

import pytest
import urllib3

from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child
from nodeherd_cli.supervisor import NODEHERD
from tests.support.waiting import wait_for


def readiness(address):
    try:
        reply = urllib3.request("GET", f"http://{address}/ready", retries=False)
    except urllib3.exceptions.HTTPError:
        return ""
    return f"{reply.status} {reply.data.decode()}"


@pytest.mark.parametrize("service", ["planner --scope=grow", "actuator"])
def test_a_worker_names_a_missing_redis_once_and_recovers(
    service, control_plane, start_redis, tmp_path
):
    redis, log = start_redis(), tmp_path / "log"
    redis.kill()
    with ExitStack() as stack:
        address = f"{HOST}:{reserve_port(stack)}"
        flags = [f"--redis-url={redis.url}", f"--address={address}", "--nodes=0:1:general"]
        environment = os.environ | {"KUBECONFIG": str(control_plane.kubeconfig)}
        child = Child(
            service, [*NODEHERD, "run", *service.split(), *flags], env=environment, log=log
        )
        stack.callback(child.kill)

        wait_for(lambda: "Redis is unavailable" in readiness(address), "the cause in /ready")
        assert readiness(address).startswith("503")
        redis.start()
        wait_for(lambda: "redis" not in readiness(address).lower(), "Redis to be found")
        wait_for(lambda: "worker" not in readiness(address), "the worker to start")

        child.process.terminate()
        assert child.process.wait(timeout=60) == 0
    assert log.read_text().count("Redis is unavailable") == 1
    assert "Traceback" not in log.read_text()
