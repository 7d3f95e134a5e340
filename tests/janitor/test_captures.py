"""Redis as real workers left it."""

import pytest

from tests.support.resque import CASES, capture, dump, load

NAMES = sorted(path.stem for path in CASES.glob("*.json"))


@pytest.mark.parametrize("situation", ["pods without status", "running pods"])
@pytest.mark.parametrize("name", NAMES)
def test_a_capture_gives_its_result_and_then_stays_as_it_is(name, situation, resque, pods, sweep):
    case = capture(name)
    namespace = "shop:production" if name == "custom_namespace" else "resque"
    node = "" if situation == "pods without status" else pods.node()
    for pod in case["live_pods"]:
        pods.add(pod, on=node)
    load(resque, case["keys"])
    before = dump(resque)

    foretold = sweep("--resque-namespace", namespace, "--dry-run")
    assert dump(resque) == before
    report = sweep("--resque-namespace", namespace)
    after = dump(resque)

    assert report["counts"] == foretold["counts"]
    assert report["unreadable"] == []
    _check(case["expect"], before, after, namespace)
    sweep("--resque-namespace", namespace)
    assert dump(resque) == after


def _check(expected, before, after, namespace):
    known = {*after[f"{namespace}:workers"], *after.get(f"{namespace}:workers:heartbeat", ())}
    assert sorted(worker.decode() for worker in known) == sorted(expected["workers_kept"])

    queues = {key: jobs for key, jobs in after.items() if key.startswith(f"{namespace}:queue:")}
    added = {key: sorted(jobs[len(before.get(key, ())) :]) for key, jobs in queues.items()}
    assert {key: jobs for key, jobs in added.items() if jobs} == {
        key: sorted(map(str.encode, jobs)) for key, jobs in expected["requeued"].items()
    }
    failed = [key for key in before if key.endswith("failed") and ":stat:" not in key]
    assert sum(len(after.get(key, ())) for key in failed) == expected["failed_left"]

    # No key names a worker that has gone, and the other workers' keys are untouched.
    alive = [":".join(worker.split(":")[:2]) for worker in expected["workers_kept"]]
    of_workers = (
        f"{namespace}:worker:",
        *(f"{namespace}:stat:{n}:" for n in ("processed", "failed")),
    )
    for key in filter(lambda key: key.startswith(of_workers), before):
        requeued = key.removeprefix(f"{namespace}:worker:") in expected["workers_kept"] and any(
            job.encode() in before[key] for jobs in expected["requeued"].values() for job in jobs
        )
        stays = any(name in key for name in alive) and not requeued
        assert after.get(key) == (before[key] if stays else None), key
    for counter in (f"{namespace}:stat:processed", f"{namespace}:stat:failed"):
        assert after.get(counter) == before.get(counter)
    assert all(
        key.startswith(f"{namespace}:nodeherd:") for key in after.keys() - before - queues.keys()
    )
