import hashlib
import json
import re
from bisect import bisect_left
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from nodeherd.kube.hosts import read_host
from nodeherd_janitor.resque import records
from nodeherd_janitor.resque.records import Unreadable
from nodeherd_janitor.resque.resque_retry import counter_names
from nodeherd_janitor.resque.times import parse_time
from tests.support.fuzzing import odd_text
from tests.support.resque import failure, job

INSTANT = datetime(2026, 12, 25, 11, 3, 49, tzinfo=UTC).timestamp()
HOUR = 3600
TIMES = ["2026-12-25T11:03:49+05:30", "Fri Dec 25 11:03:49 UTC 2026", "1798196629.5"]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | odd_text("a", "\\ud800"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("text", "before", "after"),
    [
        ("2026-12-25T11:03:49Z", 0, 0),
        ("2026-12-25T11:03:49.871Z", 0, 0),
        ("2026-12-25T16:33:49+05:30", 0, 0),
        ("2026-12-25 03:03:49 -0800", 0, 0),
        ("2026/12/25 11:03:49 UTC", 0, 0),
        ("2026/12/25 06:03:49 EST", 0, 0),
        ("2026/12/25 14:03:49 +03", 0, 0),
        ("2026/12/25 05:03:49 CST", 14 * HOUR, 0),
        ("2026/12/25 11:03:49", 14 * HOUR, 12 * HOUR),
        ("Fri Dec 25 2026 12:03:49 GMT+0100 (Mitteleuropäische Normalzeit)", 0, 0),
        ("Fri Dec 25 11:03:49 UTC 2026", 0, 0),
        ("1798196629", 1, 0),
    ],
)
def test_a_time_is_read_with_its_doubt(text, before, after):
    moment = parse_time(text)
    assert (moment.earliest, moment.latest) == (INSTANT - before, INSTANT + after)


@pytest.mark.parametrize("text", ["", "soon", "2026-13-45T11:03:49Z", "0000-01-01 00:00:00", "12"])
def test_other_text_is_no_time(text):
    assert parse_time(text) is None


@given(st.sampled_from(TIMES), st.integers(0, 40), st.integers(0, 4), odd_text(*"0129:+- Z"))
@example("2026-12-25T11:03:49+05:30", 20, 2, "99")
def test_a_damaged_time_is_refused_or_has_a_zone_that_could_be(time, place, cut, inserted):
    text = time[:place] + inserted + time[place + cut :]
    if moment := parse_time(text):
        assert 0 <= moment.latest - moment.earliest <= 26 * HOUR
        assert (
            not text.startswith("2026-12-25T11:03:49") or abs(moment.latest - INSTANT) < 20 * HOUR
        )


@given(
    st.text("aw01.-", min_size=1),
    st.sampled_from(["1", "4242", "1+2"]),
    st.lists(st.text("aé*: ", min_size=1) | st.just("a:started"), min_size=1, max_size=3),
)
def test_a_worker_id_splits_at_its_first_two_colons(host, pid, queues):
    parsed = records.parse_worker_id(f"{host}:{pid}:{','.join(queues)}".encode())
    assert (parsed.host, parsed.name, parsed.queues) == (host, f"{host}:{pid}", tuple(queues))


@given(st.binary(max_size=8), st.binary(max_size=8))
def test_a_worker_id_is_kept_exactly_or_refused(host, queues):
    raw = host + b":1:" + queues
    with suppress(Unreadable):
        assert records.parse_worker_id(raw).text.encode() == raw


@given(VALUES, st.booleans(), st.sampled_from([(",", ":"), (", ", ": ")]))
@example("cut in an emoji \ud83d", True, (",", ":"))
def test_a_payload_survives_byte_for_byte(value, escaped, separators):
    content = {"args": [value], "class": "A", "payload": {}}
    text = json.dumps(content, ensure_ascii=escaped, separators=separators)
    payload = text.encode(errors="backslashreplace")
    raw = b'{"payload": %s ,"queue":"q","run_at":"1798196629"}' % payload
    record = records.parse_in_flight("h:1:q", raw)
    failed = records.failure_record(record, "Resque::DirtyExit", "", INSTANT)
    again = records.parse_failure("failed", 0, failed, records.parse_failure_head(failed))
    assert record.job.payload == again.job.payload == payload
    assert again.is_outcome_of(record.run)


@given(st.permutations(["queue", "run_at", "payload"]), st.sampled_from(TIMES[1:]), VALUES)
def test_a_runs_start_is_read_from_the_ends_of_its_record(order, time, value):
    decoy = {"run_at": "2001-01-01T00:00:00Z"}
    payload = decoy | {"class": "A", "args": [value, "x" * 300], "last": decoy}
    members = {"queue": '{a}"b', "run_at": time, "payload": payload}
    raw = json.dumps({name: members[name] for name in order}).encode()
    assert records.parse_run_at(raw[:200], raw[-200:]) == parse_time(time)


def test_a_class_too_long_to_report_is_refused():
    with pytest.raises(Unreadable, match="over 1000 characters"):
        records.parse_job("q", job(job_class="A" * 1001))


def read_every_way(raw):
    for read in (
        lambda: counter_names(records.parse_in_flight("h:1:q", raw).job),
        lambda: records.parse_failure("failed", 0, raw, records.parse_failure_head(raw)),
        lambda: records.parse_ping(raw),
        lambda: records.ping_author("h:1", raw).encode(),
    ):
        try:
            read()
        except Unreadable as error:
            yield str(error)


WHOLE = failure(job("hunter2"), run_at="2026-12-25T11:03:49Z", time=INSTANT, queues="q")


@given(st.integers(0, len(WHOLE)), st.integers(0, 9), st.binary(max_size=4))
@example(WHOLE.index(b'"hunter2'), 0, b"[" * 100_000)
@example(WHOLE.index(b'"hunter2'), 0, b"[" * 600 + b"]" * 600 + b",")
@example(WHOLE.index(b'"hunter2'), 0, b"9" * 5000 + b",")
@example(WHOLE.index(b"default"), 0, b"\xff")
def test_a_damaged_record_is_read_or_refused_without_its_content(place, cut, inserted):
    complaints = read_every_way(WHOLE[:place] + inserted + WHOLE[place + cut :])
    assert not any("hunter2" in complaint for complaint in complaints)


@pytest.mark.parametrize("member", [b'"args":', b'"queues":', b'"backtrace":'])
def test_no_depth_of_nesting_overflows_the_stack(member):
    """Each decoder gives up at a depth of its own, and what one passes on another may not take."""

    def refusals(depth):
        raw = re.sub(member + rb'(\[.*?\]|"q")', member + b"[" * depth + b"]" * depth, WHOLE)
        return len(list(read_every_way(raw)))

    # The search ends at each depth where a reader begins to refuse, and an overflow would be there.
    depths = range(1, 2_000_000)
    assert all(bisect_left(depths, count, key=refusals) < len(depths) for count in range(1, 5))


@given(st.sampled_from(sorted(json.loads(WHOLE))), VALUES)
def test_a_member_of_any_type_is_read_or_refused(member, value):
    complaints = read_every_way(json.dumps(json.loads(WHOLE) | {member: value}).encode())
    assert not any("hunter2" in complaint for complaint in complaints)


@pytest.mark.parametrize(
    ("arguments", "joined"),
    [
        ((1, "a b", None, [2.5, True]), "1-a b--2.5-true"),
        (({"id": [1, None]},), '{"id"=>[1, nil]}'),
        (({"id": "é"},), '{"id" => "é"}'),
    ],
)
def test_a_retry_counter_is_named_as_ruby_would(arguments, joined):
    name = f"resque-retry:SlowJob:{hashlib.sha1(joined.encode()).hexdigest()}"
    assert name in counter_names(records.parse_job("q", job(*arguments)))


@pytest.mark.parametrize(
    ("name", "spec", "hostname"),
    [
        ("w" * 62 + "-x1", {}, "w" * 62),
        ("w", {"hostname": "other"}, "other"),
        ("w", {"hostnameOverride": "a.b"}, "a.b"),
        ("w", {"subdomain": "jobs", "setHostnameAsFQDN": True}, "w.jobs.shop.svc"),
        ("w", {"hostNetwork": True, "nodeName": "ip-1.ec2.internal"}, "ip-1"),
    ],
)
def test_a_pod_is_known_by_its_hostname(name, spec, hostname):
    pod = {"metadata": {"name": name, "namespace": "shop"}, "spec": spec}
    assert hostname in read_host(json.dumps(pod).encode()).hostnames
