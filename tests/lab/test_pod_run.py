import msgspec
import pytest

from nodeherd_lab.kubelet import script
from nodeherd_lab.kubelet.objects import BoundPod
from nodeherd_lab.kubelet.pod_run import PodRun


def pod(annotations=None, grace=None, policy="Always"):
    metadata = {"annotations": annotations or {}, "deletionGracePeriodSeconds": grace}
    spec = {"nodeName": "n", "restartPolicy": policy, "containers": [{"name": "main"}]}
    return msgspec.convert({"metadata": metadata, "spec": spec, "status": {}}, BoundPod)


def container(run):
    return run.status()["containerStatuses"][0]


@pytest.mark.parametrize(
    ("stop_after", "policy", "stops_at", "exit_code"),
    [
        ("0s", "Always", 100, 0),
        ("5s", "Always", 105, 0),
        ("5s", "Never", 105, 143),
        ("1h", "Always", 130, 137),
        ("never", "Always", 130, 137),
        ("soon", "Always", 100, 0),
    ],
)
def test_a_deleted_pod_stops_within_its_grace(stop_after, policy, stops_at, exit_code):
    annotations = {script.STOP_AFTER: stop_after}
    run, deleted = PodRun(pod(annotations, policy=policy), 0), pod(annotations, 30, policy)
    for now in range(100, stops_at):
        run.advance(deleted, now)
        assert run.running
    run.advance(deleted, stops_at)
    assert container(run)["state"]["terminated"]["exitCode"] == exit_code
    assert not run.ready


@pytest.mark.parametrize(
    ("policy", "exit_code", "phase", "restarts"),
    [
        ("Never", "0", "Succeeded", 0),
        ("Never", "1", "Failed", 0),
        ("OnFailure", "0", "Succeeded", 0),
        ("OnFailure", "1", "Running", 1),
        ("Always", "0", "Running", 1),
    ],
)
def test_the_restart_policy_decides_what_follows_an_exit(policy, exit_code, phase, restarts):
    task = pod({script.RUN_FOR: "10s", script.EXIT_CODE: exit_code}, policy=policy)
    run = PodRun(task, 0)
    assert run.next_change == 10
    run.advance(task, 10)
    assert (run.status()["phase"], container(run)["restartCount"]) == (phase, restarts)


def test_readiness_follows_the_annotation():
    run = PodRun(pod({script.READY: "false"}), 0)
    assert (run.running, run.ready, container(run)["ready"]) == (True, False, False)
    run.advance(pod(), 5)
    assert (run.ready, container(run)["ready"]) == (True, True)
