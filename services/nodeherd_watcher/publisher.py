"""Moves the mirror's differences to the stream, with checkpoints and the freshness beat."""

import time
from collections.abc import Callable, Iterator

import structlog

from nodeherd.store.epoch import EpochEnded
from nodeherd.store.events import EventWriter
from nodeherd_watcher.cloud_poller import CloudPoller
from nodeherd_watcher.mirror import Mirror
from nodeherd_watcher.planner_alarm import PlannerAlarm

log = structlog.get_logger()

BEAT_EVERY = 1.0
FLUSH_EVERY = 0.05
# This many changes in quick succession go out one by one, before batching begins.
BURST = 5
_PODS_LOGGED = 5


class Publisher:
    def __init__(
        self,
        writer: EventWriter,
        mirror: Mirror,
        alarm: PlannerAlarm,
        poller: CloudPoller | None,
        *,
        watches_alive: Callable[[], bool],
        has_epoch: bool,
    ) -> None:
        self._writer = writer
        self._mirror = mirror
        self._alarm = alarm
        self._poller = poller
        self._watches_alive = watches_alive
        self._has_epoch = has_epoch
        self._interrupted = True
        self._checkpoint: Iterator[None] | None = None
        self._fresh_at = 0.0
        # On the monotonic clock.
        self._beat_at = 0.0
        self._flush_at = 0.0

    def step(self) -> None:
        """Waits for work, for one beat at most, and does it. Call it once every list is read."""
        try:
            if self._interrupted:
                self._resume()
            self._interrupted = True
            self._wait()
            caught_up = self._flush()
            self._alarm.ring_if_due(time.monotonic())
            self._advance_checkpoint(to_the_end=not caught_up)
            self._interrupted = False
        except EpochEnded as error:
            log.warning("starting a new epoch", cause=str(error))
            self._has_epoch = False

    def _resume(self) -> None:
        """At the start, after a failure and in each new epoch, assume that nobody was told."""
        self._checkpoint = None
        if self._has_epoch:
            self._writer.beat(None)
        else:
            self._start_epoch()
        if self._poller:
            self._poller.poll_once_settled()
        self._alarm.wake_all()

    def _start_epoch(self) -> None:
        now, alive = time.time(), self._watches_alive()
        while not self._mirror.take().complete:
            pass
        if alive:
            self._fresh_at = now
        start = self._writer.start_epoch(self._mirror.published, time.time(), self._fresh_at)
        self._has_epoch = True
        log.info("started an epoch", epoch=start.epoch)

    def _wait(self) -> None:
        idle = min(self._beat_at, self._alarm.due_at) - time.monotonic()
        if self._mirror.wait(0 if self._checkpoint else idle):
            delay = self._flush_at - time.monotonic()
            if delay > 0:
                time.sleep(delay)

    def _flush(self) -> bool:
        # Read before taking the batch, so that the beat vouches only for what was published.
        now, beat_due = time.time(), time.monotonic() >= self._beat_at
        alive = beat_due and self._watches_alive()
        batch = self._mirror.take()
        if not batch.is_empty:
            position = self._writer.append(batch.change, now)
            self._alarm.published(batch, time.monotonic())
            if batch.complete:
                earliest = time.monotonic() - (BURST - 1) * FLUSH_EVERY
                self._flush_at = max(self._flush_at, earliest) + FLUSH_EVERY
            if self._poller:
                self._poller.notice_machines(batch.new_provider_ids)
            if pods := batch.newly_unschedulable:
                log.info(
                    "pods are unschedulable",
                    decision=str(position),
                    count=len(pods),
                    pods=pods[:_PODS_LOGGED],
                )
        if beat_due and batch.complete:
            self._beat(now if alive else None)
        return batch.complete

    def _beat(self, fresh_at: float | None) -> None:
        self._writer.beat(fresh_at)
        self._fresh_at = fresh_at or self._fresh_at
        self._beat_at = time.monotonic() + BEAT_EVERY

    def _advance_checkpoint(self, *, to_the_end: bool) -> None:
        """One part at a time lets changes flow, but a flood of them would fill the stream first."""
        if self._checkpoint is None and self._writer.checkpoint_due:
            self._checkpoint = self._writer.checkpoint_in_steps(self._mirror.published)
        for _ in self._checkpoint or ():
            if not to_the_end:
                return
        self._checkpoint = None
