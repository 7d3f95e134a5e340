"""Reads a cluster from files, and says what they lack."""

from collections.abc import Iterable
from pathlib import Path

from nodeherd.kube.convert.nodes import NodeObject
from nodeherd.kube.convert.objects import decode
from nodeherd.kube.kinds import ADMISSION_KINDS, DEVICE_GROUP, KINDS
from nodeherd.model.buffers import BUFFER_GROUP
from nodeherd.model.devices import DEVICE_KINDS
from nodeherd.model.errors import BadInput
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.records import Records
from nodeherd.model.storage import Claim
from nodeherd.model.words import some
from nodeherd_cli.snapshots import recorded
from nodeherd_cli.snapshots.documents import ObjectFile, read_files
from nodeherd_cli.snapshots.reading import Reading

# ConfigMaps are left out: one seldom matters, and the rest should not be passed around.
# So are the API groups that a cluster may lack, since kubectl fails on an unknown kind.
_COLLECTED = [
    kind.plural
    for kind in (KINDS | ADMISSION_KINDS).values()
    if kind.name != "ConfigMap" and kind.group not in (BUFFER_GROUP, DEVICE_GROUP)
]
_OF_DEVICES = [kind.plural for kind in KINDS.values() if kind.group == DEVICE_GROUP]
COLLECT_DEVICES_COMMAND = f"kubectl get {','.join(_OF_DEVICES)} -A -o json > devices.json"
COLLECT_COMMAND = f"kubectl get {','.join(_COLLECTED)} -A -o json > cluster.json"
# kubectl prints nothing for a kind with no objects. Every cluster has objects of these kinds, and
# few people would ask for both, so together they show that the whole command was run.
_SIGNS_OF_ALL = {"Namespace", "PriorityClass"}


def read_snapshot(paths: Iterable[Path], *, may_be_blank: bool = False) -> Reading:
    reading = Reading()
    files = read_files(paths, reading.warnings)
    if all(file.is_empty for file in files) and not may_be_blank:
        names = ", ".join(file.name for file in files) or "the input"
        raise BadInput(f"{names}: there are no Kubernetes objects in it")
    if any(recorded.KIND in file.objects for file in files):
        return _read_recorded(files)
    reading.take_files(files)
    reading.mark_listed()
    _warn_of_unstated_readiness(reading, files)
    if "Pod" not in reading.kinds and any(file.objects.get("Deployment") for file in files):
        reading.warnings.append("-f makes no pods from Deployments. To plan for them, use --add.")
    return reading


def _warn_of_unstated_readiness(reading: Reading, files: list[ObjectFile]) -> None:
    unready = {name for name, node in reading.records[Node].items() if not node.ready}
    raws = (raw for file in files for raw in file.objects.get("Node", ()) if unready)
    nodes = (decode(raw, NodeObject) for raw in raws)
    if silent := unready - {node.metadata.name for node in nodes if node.states_readiness}:
        reading.warnings.append(
            'A node with no condition of type "Ready" and status "True", "False" or "Unknown" '
            f"counts as unready: {some(sorted(silent))}."
        )


def _read_recorded(files: list[ObjectFile]) -> Reading:
    objects = [raw for file in files for of_a_kind in file.objects.values() for raw in of_a_kind]
    if len(objects) > 1:
        raise BadInput(f"-f: a {recorded.KIND} is a whole input, and goes with no other object")
    source = next(file.name for file in files if recorded.KIND in file.objects)
    found = recorded.read_recorded(objects[0], source)
    note = (
        f"This is the input of {found.input.scope} plan {found.id}, made by release "
        f"{found.input.release}. Its time, timers and policy apply, unless you set a flag."
    )
    records = Records(found.records)
    return Reading(records=records, recorded=found.input, recorded_in=source, notes=[note])


def warn_of_missing_kinds(reading: Reading) -> None:
    """Only of those that this cluster's pods could be affected by."""
    records = reading.records
    pods, shapes, claims = records[Pod].values(), records[Shape].values(), records[Claim].values()
    uses_claims = any(shape.claims for shape in shapes)
    matters = {
        "Node": any(pod.node for pod in pods),
        "Pod": "Node" in reading.kinds,
        "DaemonSet": any(pod.daemon for pod in pods),
        "PodDisruptionBudget": any(pod.node and not pod.daemon for pod in pods),
        "PersistentVolumeClaim": uses_claims,
        "PersistentVolume": uses_claims and any(claim.volume for claim in claims),
        "StorageClass": uses_claims and any(not claim.volume for claim in claims),
        "CSINode": uses_claims and "Node" in reading.kinds,
        "Namespace": any(
            term.namespace_selector
            for shape in shapes
            for term in shape.affinity + shape.anti_affinity
        ),
    }
    missing = [kind for kind in matters if matters[kind] and kind not in reading.kinds]
    if missing and not reading.kinds >= _SIGNS_OF_ALL:
        reading.warnings.append(
            f"The input has no {' or '.join(missing)} objects. If the cluster has any, "
            f"the plan may differ. To collect everything: {COLLECT_COMMAND}"
        )
    if "DeviceClass" not in reading.kinds and any(shape.resource_claims for shape in shapes):
        warning = "Some pods have DRA claims, and the input has no DeviceClass objects."
        if reading.kinds.isdisjoint(DEVICE_KINDS):
            warning += f" To collect what they need, for another -f: {COLLECT_DEVICES_COMMAND}"
        reading.warnings.append(warning)
