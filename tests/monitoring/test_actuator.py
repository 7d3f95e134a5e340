import os
import sys
import time
from contextlib import ExitStack

from nodeherd.model.wakeups import Task, Wakeup
from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child
from nodeherd.runtime.settings import ServiceSettings
from nodeherd.runtime.tasks import celery_app, waker
from nodeherd.store.progress import Progress, report_progress
from nodeherd_lab.aws.endpoint import AwsEndpoint
from nodeherd_lab.cloud_server import serve
from nodeherd_lab.faults import ALWAYS
from tests.support.prometheus import fetch, samples_at, status_at, total
from tests.support.records import group
from tests.support.waiting import wait_for

# The real command, with a second where it would wait minutes.
IMPATIENT = """
from nodeherd.runtime import consumption, workers
from nodeherd_cli.main import main
consumption.STUCK_AFTER, workers._PROBE_EVERY = 1.0, 0.1
main()
"""


def test_a_dry_actuator_shows_a_lost_cloud_and_a_queue_that_it_has_stopped_serving(
    control_plane, redis_url, store, tmp_path
):
    aws = AwsEndpoint([group("general")], time.time, 1.0)
    app = celery_app(ServiceSettings("lab", redis_url))
    with ExitStack() as stack:
        address = f"{HOST}:{reserve_port(stack)}"
        command = [sys.executable, "-c", IMPATIENT, "run", "actuator", "--dry-run"]
        command += ["--nodes=0:1:general", "--cluster-name=lab", f"--address={address}"]
        environment = os.environ | {
            "AWS_ENDPOINT_URL": stack.enter_context(serve(aws)),
            "KUBECONFIG": str(control_plane.kubeconfig),
            "NODEHERD_REDIS_URL": redis_url,
        }
        stack.callback(Child("actuator", command, env=environment, log=tmp_path / "log").kill)
        wait_for(lambda: app.control.ping(limit=1), "the worker")
        wait_for(lambda: status_at(address, "/ready") == 200, "it to be ready")
        prefixes = {sample.name.partition("_")[0] for sample in samples_at(address)}
        assert prefixes <= {"nodeherd", "process", "python"}
        calls = len(aws.model.calls)

        app.control.cancel_consumer("actuator", reply=True, limit=1, timeout=60)

        def is_stalled():
            waker(app)(Wakeup(Task.STEP, "a-1"))
            return b"work waits" in fetch(address, "/health-check").data

        wait_for(is_stalled, "the health check to fail")
        assert total(samples_at(address), "nodeherd_queue_depth", queue="actuator")
        app.control.add_consumer("actuator")
        wait_for(lambda: status_at(address, "/health-check") == 200, "the queue to be served")
        assert len(aws.model.calls) == calls

        aws.model.faults.fail("DescribeAutoScalingGroups", "Internal", "Down.", 500, times=ALWAYS)
        report_progress(store, Progress("watcher", "w", "1", time.time(), problems=("cloud: no",)))
        wait_for(lambda: b"cloud: AWS is unavailable" in fetch(address, "/ready").data, "the cause")
        assert status_at(address, "/health-check") == 200
        aws.model.faults.clear()
        wait_for(lambda: status_at(address, "/ready") == 200, "the cloud to be found")
