"""Puts together all that a plan is made from: the cluster, its groups, and what is added."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nodeherd.files import check_standard_input
from nodeherd.groups_file import read_groups
from nodeherd.model.errors import BadInput
from nodeherd.model.groups import Group
from nodeherd.model.nodes import Node
from nodeherd.model.policy import Policy
from nodeherd.model.records import Config
from nodeherd.model.setting import changed_settings
from nodeherd.model.words import some
from nodeherd.runtime.flags import flags_of, values_of
from nodeherd_cli.cluster_input import ClusterSettings
from nodeherd_cli.render.text import counted
from nodeherd_cli.snapshots.additions import add_workloads
from nodeherd_cli.snapshots.autoscaler import Autoscaler, Bounds, with_bounds
from nodeherd_cli.snapshots.documents import read_files
from nodeherd_cli.snapshots.files import read_snapshot, warn_of_missing_kinds
from nodeherd_cli.snapshots.inferred_groups import infer_groups
from nodeherd_cli.snapshots.reading import Reading
from nodeherd_cli.snapshots.typos import near_misses

if TYPE_CHECKING:
    from nodeherd_cli.snapshots.running import Running


@dataclass(frozen=True)
class Sources:
    # With none, the live cluster is read.
    files: tuple[Path, ...]
    groups: Path | None
    add: tuple[Path, ...]
    cluster: ClusterSettings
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
        reading, bounds = _read_live(sources, wants_groups=groups is None)
    reading.warnings += warnings
    if reading.recorded:
        if sources.groups or sources.add:
            raise BadInput("an exported plan is a whole input: give it without --groups and --add")
        return reading

    to_infer = groups is None and not reading.records[Group]
    for group in _inferred(reading, bounds) if to_infer else groups or ():
        reading.records[Group][group.key] = group
    reading.warnings += near_misses(groups or (), reading.records[Node].values())
    if sources.files and sources.for_a_plan:
        warn_of_missing_kinds(reading)
    if manifests and not add_workloads(reading, manifests, now):
        reading.warnings.append("The manifests of --add would create no pods.")
    if any(file.objects.get("Node") for file in manifests):
        reading.warnings.append("Nodes in --add are left out. Give them with -f.")
    for kind, name in sorted(reading.admission.missing):
        reading.warnings.append(f"The {kind} {name} is not in the input, so it changes no pod.")
    return reading


def _read_live(sources: Sources, wants_groups: bool) -> tuple[Reading, dict[str, Bounds]]:
    """Puts a running nodeherd's groups in the reading. Failing that, returns groups' bounds."""
    # Imported late: reading files needs no HTTP client, and no Redis.
    from nodeherd.kube.api import KubeApi
    from nodeherd_cli.snapshots.live import LiveCluster
    from nodeherd_cli.snapshots.running import find_running

    settings = sources.cluster
    api = KubeApi(settings.kube.kubeconfig, settings.kube.context)
    cluster = LiveCluster(api, settings.namespace)
    cluster.read()
    reading = cluster.reading
    if running := find_running(api, settings, reading):
        _follow_nodeherd(reading, running, wants_groups, sources.for_a_plan)
    elif sources.for_a_plan and cluster.autoscaler:
        _follow_autoscaler(reading, cluster.autoscaler)
    lacks_groups = wants_groups and not reading.records[Group]
    return reading, cluster.autoscaler_bounds() if lacks_groups else {}


def _follow_nodeherd(
    reading: Reading, running: "Running", wants_groups: bool, wants_policy: bool
) -> None:
    source = f"the running nodeherd (cluster {running.cluster_name})"
    reading.records[Config].update(running.configs)
    if wants_groups and running.groups:
        reading.records[Group].update((group.key, group) for group in running.groups)
        reading.notes.append(f"Groups and prices are those of {source}.")
    if wants_policy and running.policy is None:
        reading.warnings.append(f"The settings of {source} are unknown, so the defaults apply.")
    elif wants_policy and running.policy:
        reading.inherited_flags = values_of(running.policy)
        changed = ", ".join(f"--{name}" for name in changed_settings(running.policy))
        reading.notes.append(
            f"Policy is that of {source}, unless you set a flag yourself. "
            + (f"It sets {changed}." if changed else "It has all the defaults.")
        )


def _follow_autoscaler(reading: Reading, autoscaler: Autoscaler) -> None:
    texts = autoscaler.policy_texts(reading.warnings)
    flags = [flag for flag in flags_of(Policy) if flag.field in texts]
    reading.inherited_flags = {flag.field: flag.read(texts[flag.field]) for flag in flags}
    taken = [f"--{flag.name}={text}" for flag in flags for text in texts[flag.field]]
    reading.notes.append(
        f"Policy is that of the running Cluster Autoscaler (pod {autoscaler.pod}), "
        f"unless you set a flag yourself: {' '.join(taken) or 'all defaults'}"
    )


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
        reading.notes.append(f"{source} bounds from the autoscaler's status ConfigMap.")
        return bounded
    reading.notes.append(f"{source} no bounds. Give bounds and prices with --groups.")
    return [group for group, _ in inferred]
