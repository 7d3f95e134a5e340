"""A model of kube-scheduler: the planner's own filters, and then the default scores."""

from itertools import groupby
from random import Random

import numpy as np
from msgspec.structs import replace

from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.records import Record
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_simulator.objects import Objects
from nodeherd_simulator.scores import Scorer

_NO_ROOM = "no node has room"


class Scheduler:
    """Tries a pod when it is new, and again whenever a node opens or a pod leaves one."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._has_new_pods = False
        self._room_has_opened = False
        self._dice = Random(0)
        objects.listeners.append(self._note)

    def schedule(self) -> None:
        retry, due = self._room_has_opened, self._room_has_opened or self._has_new_pods
        self._room_has_opened = self._has_new_pods = False
        if due and (queue := self._queue()):
            for pod in _Cycle(self._objects, self._dice).run(queue, retry):
                self._objects.put(pod)

    def _queue(self) -> list[Pod]:
        """By priority, and then by age. A node's DaemonSet pods are taken to win their race."""
        snapshot = self._objects.snapshot
        waiting = (pod for pod in snapshot.unsorted_pods_on("") if pod.deleted_at is None)
        return sorted(
            waiting,
            key=lambda pod: (
                not pod.daemon,
                -snapshot.shape_of(pod).priority,
                pod.created_at,
                pod.uid,
            ),
        )

    def _note(self, old: Record | None, new: Record | None) -> None:
        if isinstance(new, Node):
            self._room_has_opened |= not isinstance(old, Node) or _has_opened(old, new)
        elif isinstance(new, Pod):
            self._has_new_pods |= old is None
        elif isinstance(old, Pod):
            self._room_has_opened |= bool(old.node or old.nominated_node)


def _has_opened(old: Node, new: Node) -> bool:
    lifted = any(taint.repels and taint not in new.taints for taint in old.taints)
    return lifted or old.cordoned > new.cordoned


class _Cycle:
    """One pass over the queue."""

    def __init__(self, objects: Objects, dice: Random) -> None:
        self._snapshot = objects.snapshot
        self._now = objects.clock()
        self._dice = dice
        self._simulation = Simulation(objects.snapshot)
        self._rows = objects.snapshot.indexes.table.rows
        self._scorer = Scorer(objects.snapshot)
        # Keys of the shapes that fit nowhere, until room that was reserved is given up.
        self._hopeless: set[str] = set()

    def run(self, queue: list[Pod], retry: bool) -> list[Pod]:
        """The pods that it has tried, as they now are."""
        tried = []
        for _, equals in groupby(queue, lambda p: (p.daemon, self._snapshot.shape_of(p).priority)):
            # A nomination reserves room against pods of the same priority or a lower one.
            pods = list(equals)
            for pod in pods:
                self._reserve(pod, +1)
            tried += [self._try(pod) for pod in pods if retry or pod.unschedulable is None]
        return tried

    def _reserve(self, pod: Pod, count: int) -> None:
        if (row := self._rows.get(pod.nominated_node)) is not None:
            self._simulation.place(self._snapshot.shape_of(pod), row, count)

    def _try(self, pod: Pod) -> Pod:
        """A pod that fits nowhere loses its nomination, as it does when preemption fails."""
        self._reserve(pod, -1)
        row = self._choose(pod)
        if pod.nominated_node and row != self._rows.get(pod.nominated_node):
            self._hopeless.clear()
        if row is None:
            return replace(pod, unschedulable=_NO_ROOM, nominated_node="")
        self._simulation.place(self._snapshot.shape_of(pod), row)
        self._scorer.count(pod, row)
        return replace(
            pod,
            node=self._simulation.node(row).key,
            running=True,
            ready=True,
            started_at=self._now,
            unschedulable=None,
            nominated_node="",
            pinned_node="",
        )

    def _choose(self, pod: Pod) -> int | None:
        simulation, shape = self._simulation, self._snapshot.shape_of(pod)
        row = self._rows.get(pod.pinned_node or pod.nominated_node)
        if row is not None and simulation.room_on(shape, row):
            return row
        if pod.pinned_node or shape.key in self._hopeless:
            return None
        feasible = np.flatnonzero(simulation.accepts(shape))
        if not len(feasible):
            if simulation.is_simple(shape):
                self._hopeless.add(shape.key)
            return None
        if len(feasible) > 1:
            scores = self._scorer.score(pod, feasible)
            feasible = feasible[scores == scores.max()]
        return int(feasible[self._dice.randrange(len(feasible))])
