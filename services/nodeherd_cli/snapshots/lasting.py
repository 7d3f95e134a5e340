"""`nodeherd simulate -f`: objects that last throughout a run."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from nodeherd.kube.pod_budgets import read_spec
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.records import Listed
from nodeherd_cli.render.text import counted
from nodeherd_cli.snapshots.additions import add_workloads
from nodeherd_cli.snapshots.documents import read_files
from nodeherd_cli.snapshots.reading import Reading
from nodeherd_simulator.trace import Trace, TracePod, template_of


def add_lasting_objects(trace: Trace, paths: Sequence[Path]) -> None:
    """One of them replaces a recording's object of the same name."""
    reading = Reading()
    files = read_files(paths, trace.warnings)
    reading.take_files(files, ["ConfigMap"])
    add_workloads(reading, files, trace.began_at)
    trace.warnings += reading.warnings
    records = reading.records
    for file in files:
        # Reading them has found any fault already.
        trace.budgets |= map(read_spec, file.objects.get("PodDisruptionBudget", ()))
        if file.objects.get("Node"):
            trace.warnings.append(f"{file.name}: Nodes are left out. They come from --groups.")
    added = [record for record in records if not isinstance(record, Listed | Pod | Shape)]
    by_name = {(type(record), record.key): record for record in [*trace.objects, *added]}
    trace.objects = list(by_name.values())
    for pod in records[Pod].values():
        if pod.owner and pod.owner.kind in ("Deployment", "Rollout"):
            pod = replace(pod, owner=Owner("ReplicaSet", pod.owner.name))
        trace.pods.append(TracePod(pod.key, template_of(pod), records[Shape][pod.shape]))
    if records[Pod]:
        pods = counted(len(records[Pod]), "pod")
        trace.warnings.append(f"The workloads of -f add {pods} to the trace, for the whole run.")
