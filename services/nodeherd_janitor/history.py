"""The janitor's part in history: the jobs that it dealt with, and putting one back on request."""

import time
from collections.abc import Iterable, Sequence

import redis

from nodeherd.model.actions import Outcome
from nodeherd.model.errors import NotFound, Refused
from nodeherd.model.history import Entry, Kind, Topic
from nodeherd.model.replays import Replay, ReplayOutcome
from nodeherd.operations.replay import once
from nodeherd.store.history import History, new_id
from nodeherd.store.requests import Request
from nodeherd_janitor import cluster
from nodeherd_janitor.decide.fates import Fate
from nodeherd_janitor.report import JobLine, Report
from nodeherd_janitor.resque.archive import replay_archived
from nodeherd_janitor.servers import unavailable
from nodeherd_janitor.sweep import Janitor

_VERBS = {Fate.REQUEUE: "requeue", Fate.ARCHIVE: "archive", Fate.GIVE_UP: "give up on"}
# A flood of requeues must not push everything else out of history. The log has them all.
_MOST_REQUEUES_LISTED = 20


def record_jobs(history: History, report: Report, lines: Iterable[JobLine], dry_run: bool) -> None:
    if report.held_back and not dry_run:
        return
    settled = [line for line in lines if line.outcome in _VERBS]
    replayable = [line for line in settled if line.id]
    others = [line for line in settled if not line.id]
    for line in replayable + others[:_MOST_REQUEUES_LISTED]:
        given_up = line.outcome is Fate.GIVE_UP and not dry_run
        history.add(
            Entry(
                line.id or new_id("swept"),
                Kind.ACTION,
                time.time(),
                f"{_VERBS[line.outcome]} a {line.job_class} job of queue {line.queue}",
                Outcome.DRY_RUN if dry_run else Outcome.FAILED if given_up else Outcome.DONE,
                line.message,
                "janitor",
                Topic.JOB_GIVEN_UP if given_up else None,
            )
        )


def replay_job(history: History, janitors: Sequence[Janitor], request: Request) -> Replay:
    entry = Entry(request.subject, Kind.ACTION, time.time(), "a Resque job")

    def put_back() -> Replay:
        message = _requeue(janitors, entry.id)
        summary = f"replay {entry.id}"
        history.add(
            Entry(
                new_id("asked"), Kind.ACTION, entry.at, summary, Outcome.DONE, message, request.by
            )
        )
        return Replay(entry.id, entry.kind, ReplayOutcome.DONE, message)

    return once(history, entry, request.by, put_back)


def _requeue(janitors: Sequence[Janitor], job_id: str) -> str:
    first = janitors[0]
    if first.dry_run:
        raise Refused("this is a dry run, which requeues nothing")
    if pause := cluster.read_pause(first.api, first.own_namespace, time.time()):
        raise Refused(f"the janitor is {pause}")
    problem = f"{job_id} is not in the archive: it has been replayed, or has expired"
    for janitor in janitors:
        try:
            job = replay_archived(janitor.client, janitor.keys, job_id)
        except NotFound:
            continue
        except redis.RedisError as error:
            # Trying again is safe even if the write landed: it took the job out of the archive.
            problem = str(unavailable(error))
        else:
            return f"put a {job.job_class} job back on queue {job.queue}"
    raise Refused(problem)
