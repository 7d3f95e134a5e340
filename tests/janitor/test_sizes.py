"""Large records and floods. The benchmarks time the same cases at full size."""

import time
import tracemalloc

import pytest

from nodeherd.store.jobs import read_jobs_started
from nodeherd_janitor import sweep as sweeping
from nodeherd_janitor.resque.archive import replay_archived
from nodeherd_janitor.resque.keys import Keys
from nodeherd_janitor.resque.reader import Reader
from nodeherd_janitor.resque.step import Outcome, Step
from tests.janitor.test_service import sweeper_for
from tests.support.resque import add_worker, dump, failure, job, queued

MB = 10**6
KEYS = Keys("resque")


def large(number, size=MB):
    return job(number, "x" * size)


def test_jobs_that_were_given_up_on_do_not_starve_an_older_one(resque, sweep):
    resque.rpush("resque:failed", *(failure(large(number)) for number in range(17)))
    assert sweep("--max-requeues=0")["counts"]["givenUp"] == 17
    resque.lpush("resque:failed", failure(job("small"), age=60))
    report = sweep()
    assert (queued(resque), report["counts"]["keptInFailed"]) == ([job("small")], 17)
    assert report["notes"] == []


def test_only_changes_count_towards_the_most_that_a_sweep_makes(resque, sweep, monkeypatch):
    monkeypatch.setattr(sweeping, "_MOST_CHANGES", 2)
    resque.set("resque:queue:broken", "a string")
    resque.set("resque:nodeherd:uses-retry:Retried", 1)
    staying = [failure(job(number), queue="broken") for number in range(3)]
    staying += [failure(job(number, job_class="Retried")) for number in range(3)]
    resque.rpush("resque:failed", *(failure(job(number)) for number in range(3)), *staying)
    add_worker(resque, "dead", job("stranded"), silent=400)

    assert sweep()["notes"] == ["more dirty exits wait for the next sweep"]
    assert queued(resque) == [job(1), job(2), job("stranded")]
    assert sweep()["notes"] == []
    assert (queued(resque)[3:], resque.lrange("resque:failed", 0, -1)) == ([job(0)], staying)


def test_batches_neither_double_a_job_nor_charge_it_to_an_equal_one(resque, sweep, monkeypatch):
    monkeypatch.setattr(sweeping, "_BATCH_RECORDS", 1)
    twice = failure(job("twice"), add_worker(resque, "dead", job("twice"), silent=400))
    resque.rpush("resque:failed", twice, *[failure(job())] * 6)
    sweep()
    sweep()
    assert queued(resque) == [job()] * 6 + [job("twice")]
    assert not resque.exists("resque:failed", "resque:workers")


def test_a_page_is_bounded_in_bytes_however_suddenly_records_grow(resque):
    records = [*map(large, range(6)), *map(job, range(700))]
    resque.rpush("resque:failed", *records)
    pages = list(Reader(resque, KEYS).pages("failed"))
    assert [entry for page in pages for entry in page] == [*enumerate(records)][::-1]
    assert max(sum(len(record) for _, record in page) for page in pages) < 2.1 * MB


def test_every_record_of_a_long_list_is_read_and_can_be_taken(resque):
    records = [b"%d" % number for number in range(34_001)]
    resque.rpush("resque:failed", *records)
    pages = Reader(resque, KEYS).pages("failed")
    assert [entry for page in pages for entry in page] == [*enumerate(records)][::-1]
    for moved_by, outcome in ((1001, Outcome.CHANGED), (901, Outcome.DONE)):
        step = Step()
        step.take("resque:failed", b"16500", 16_500 + moved_by)
        assert step.run(resque) is outcome
    assert resque.lindex("resque:failed", 16_500) == b"16501"


def test_a_sweep_holds_few_payloads_at_once(resque, sweep, monkeypatch):
    monkeypatch.setattr(sweeping, "_BATCH_BYTES", MB // 5)
    payloads = [large(number, MB // 10) for number in range(200)]
    for number in range(50):
        add_worker(resque, f"live-{number}", payloads[number], silent=5)
        add_worker(resque, f"gone-{number}", payloads[50 + number], silent=400)
        resque.rpush("resque:failed", failure(payloads[100 + number]))
        resque.rpush("resque:failed", failure(payloads[150 + number], exception="KeyError"))
    # The first sweep of a process also imports the command.
    sweep("--resque-namespace=empty")
    tracemalloc.start()
    try:
        sweep()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sorted(queued(resque)) == sorted(payloads[50:150])
    # Each of the four kinds alone is 5 MB.
    assert peak < 4.5 * MB


def test_a_record_past_the_limit_is_reported_and_left_until_the_limit_is_raised(resque, sweep):
    worker = add_worker(resque, "dead", large(1, 3 * 2**20), silent=400)
    resque.rpush("resque:failed", failure(large(2, 3 * 2**20)))
    before = dump(resque)
    resque.lpush("resque:failed", failure(job("small")))

    message = "at 3Mi, it is over --max-record-size"
    assert sweep()["unreadable"] == [
        {"where": f"worker {worker}", "message": message},
        {"where": "resque:failed[1]", "message": message},
    ]
    assert queued(resque) == [job("small")]
    assert {key: value for key, value in dump(resque).items() if key in before} == before
    assert sweep("--max-record-size=4Mi")["counts"]["requeued"] == 2


def test_a_job_past_the_usual_limit_can_be_replayed(resque, sweep):
    resque.rpush("resque:failed", failure(large(1, 3 * MB)))
    (line,) = sweep("--max-record-size=4Mi", "--max-requeues=0")["jobs"]
    replay_archived(resque, KEYS, line["id"])
    assert (queued(resque), resque.llen("resque:failed")) == ([large(1, 3 * MB)], 0)


def test_drains_wait_for_a_job_past_the_limit(resque, redis_url, store, pods, control_plane):
    pods.add("busy")
    add_worker(resque, "busy", large(1, 3 * MB), running=800)
    sweeper_for(redis_url, pods, control_plane, store).publish_jobs()
    now = time.time()
    expected = {f"{pods.namespace}/busy": pytest.approx(now - 800, abs=100)}
    assert read_jobs_started(store, now) == expected


@pytest.mark.parametrize("size", ["lots", "0", "2Gi"])
def test_a_bad_limit_is_refused(size, run_sweep, redis_url):
    result = run_sweep("--resque-url", redis_url, f"--max-record-size={size}")
    assert (result.exit_code, "--max-record-size" in result.output) == (2, True)
