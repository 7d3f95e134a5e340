"""One moment of a trace, as a cluster with no nodes in which that moment's pods are pending."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from nodeherd.files import check_standard_input, name_of
from nodeherd.groups_file import read_groups
from nodeherd.model.durations import format_duration
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.records import Records
from nodeherd_cli.snapshots.lasting import add_lasting_objects
from nodeherd_cli.snapshots.reading import Reading
from nodeherd_simulator.scenario import make_scenario, read_trace
from nodeherd_simulator.trace import Trace, TracePod


def read_moment(
    path: Path, groups: Path, files: Sequence[Path], at: float | None
) -> tuple[Reading, list[Shape]]:
    """With no `at`, the average moment. Also gives the shapes of all of the trace's pods."""
    check_standard_input(path, groups, *files)
    node_groups, trace = read_groups(groups), read_trace(path)
    add_lasting_objects(trace, files)
    scenario = make_scenario(trace, node_groups, name_of(groups), 0.0, trace.length or 1.0)
    shapes = list({pod.shape.key: pod.shape for pod in trace.pods}.values())
    reading = Reading(records=Records([*trace.objects, *scenario.groups, *shapes]))
    reading.warnings += trace.warnings
    if at is None:
        pods = list(_average_moment(trace))
        reading.notes.append("This is for the trace's average moment. --at picks another.")
    else:
        pods = [pod for pod in trace.pods if pod.start <= at < pod.end]
        if at > trace.length:
            reading.warnings.append(
                f"The trace's last event is at {format_duration(trace.length)}."
            )
    for pod in pods:
        key = f"{pod.shape.namespace}/{pod.name.removeprefix(pod.shape.namespace + '/')}"
        reading.records[Pod][key] = replace(pod.template, key=key, uid=key, shape=pod.shape.key)
    return reading, shapes


def _average_moment(trace: Trace) -> Iterator[TracePod]:
    """Of each size, as many pods as there are on average over time."""
    length = trace.length or 1.0
    owed = 0.5
    for pod in sorted(
        trace.pods, key=lambda one: (sorted(one.shape.requests.items()), one.shape.key)
    ):
        # What rounding leaves of one size goes to the next, which is much like it.
        owed += max(min(pod.end, length) - pod.start, 0) / length
        if math.floor(owed):
            owed -= 1
            yield pod
