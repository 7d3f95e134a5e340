"""Puts together all that a plan is made from: the cluster, its groups, and what is added."""

from dataclasses import dataclass
from pathlib import Path

from nodeherd.files import check_standard_input
from nodeherd.groups_file import read_groups
from nodeherd.model.errors import BadInput
from nodeherd.model.groups import Group
from nodeherd.model.nodes import Node
from nodeherd.runtime.settings import KubeSettings
from nodeherd_cli.render.text import counted, some
from nodeherd_cli.snapshots.additions import add_workloads
from nodeherd_cli.snapshots.autoscaler import Bounds, with_bounds
from nodeherd_cli.snapshots.documents import read_files
from nodeherd_cli.snapshots.files import read_snapshot, warn_of_missing_kinds
from nodeherd_cli.snapshots.inferred_groups import infer_groups
from nodeherd_cli.snapshots.reading import Reading
from nodeherd_cli.snapshots.typos import near_misses


@dataclass(frozen=True)
class Sources:
    # With none, the live cluster is read.
    files: tuple[Path, ...]
    groups: Path | None
    add: tuple[Path, ...]
    kube: KubeSettings
    namespace: str
    # Otherwise budgets, volumes and another autoscaler's policy do not matter.
    for_a_plan: bool = True


def gather(sources: Sources, now: float) -> Reading:
    check_standard_input(*sources.files, sources.groups, *sources.add)
    # The small files come first, so that a typo in one is reported at once.
    groups = None if sources.groups is None else read_groups(sources.groups)
    warnings: list[str] = []
    manifests = read_files(sources.add, warnings)

    bounds: dict[str, Bounds] = {}
    if sources.files:
        reading = read_snapshot(sources.files, may_be_blank=bool(manifests))
    else:
        reading, bounds = _read_live(sources, wants_bounds=groups is None)
    reading.warnings += warnings
    if reading.recorded:
        if sources.groups or sources.add:
            raise BadInput("an exported plan is a whole input: give it without --groups and --add")
        return reading

    for group in _inferred(reading, bounds) if groups is None else groups:
        reading.records[Group][group.key] = group
    reading.warnings += near_misses(groups or (), reading.records[Node].values())
    if sources.files and sources.for_a_plan:
        warn_of_missing_kinds(reading)
    if manifests and not add_workloads(reading, manifests, now):
        reading.warnings.append("The manifests of --add would create no pods.")
    for kind, name in sorted(reading.admission.missing):
        reading.warnings.append(f"The {kind} {name} is not in the input, so it changes no pod.")
    return reading


def _read_live(sources: Sources, wants_bounds: bool) -> tuple[Reading, dict[str, Bounds]]:
    # Imported late: reading files needs no HTTP client.
    from nodeherd.kube.api import KubeApi
    from nodeherd_cli.snapshots.live import LiveCluster

    cluster = LiveCluster(KubeApi(sources.kube.kubeconfig, sources.kube.context), sources.namespace)
    cluster.read()
    reading = cluster.reading
    if sources.for_a_plan and (autoscaler := cluster.autoscaler):
        reading.inherited_flags = autoscaler.policy_texts(reading.warnings)
        taken = [
            f"--{field.replace('_', '-')}={value}"
            for field, values in reading.inherited_flags.items()
            for value in values
        ]
        reading.notes.append(
            f"Policy is that of the running Cluster Autoscaler (pod {autoscaler.pod}), "
            f"unless you set a flag yourself: {' '.join(taken) or 'all defaults'}"
        )
    return reading, cluster.autoscaler_bounds() if wants_bounds else {}


def _inferred(reading: Reading, bounds: dict[str, Bounds]) -> list[Group]:
    inferred = infer_groups(reading.records[Node].values())
    if not inferred:
        reading.warnings.append(
            "No node has a label that names its group, so no node can be added or removed. "
            "Describe the groups with --groups."
        )
        return []
    bounded, unmatched = with_bounds(inferred, bounds)
    if unmatched:
        reading.warnings.append(
            f"The status ConfigMap names groups that match no nodes: {some(unmatched)}. "
            "To plan with one, describe it with --groups."
        )
    source = f"{counted(len(inferred), 'group')} inferred from node labels, with"
    if len(unmatched) < len(bounds):
        reading.notes.append(f"{source} bounds from Cluster Autoscaler's status ConfigMap.")
        return bounded
    reading.notes.append(f"{source} no bounds. Give bounds and prices with --groups.")
    return [group for group, _ in inferred]
