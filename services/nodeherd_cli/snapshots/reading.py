"""Collects records kind by kind, wherever the objects come from."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from nodeherd.kube.convert import Admission, BadObject, Converter, bad_object
from nodeherd.kube.convert.objects import BadField, Json, decode
from nodeherd.kube.convert.storage import StorageClassObject
from nodeherd.kube.kinds import ADMISSION_KINDS, KINDS
from nodeherd.kube.pod_budgets import give_status
from nodeherd.model.devices import DEVICE_KINDS
from nodeherd.model.errors import BadInput
from nodeherd.model.history import PlanInput
from nodeherd.model.records import RECORD_TYPES, Listed, Records
from nodeherd.model.workloads import Controller, DaemonSet
from nodeherd_cli.snapshots.documents import ObjectFile

# What others take defaults from comes first. A budget with no status is worked out from pods.
READING_ORDER = (
    *ADMISSION_KINDS,
    *sorted(KINDS, key=lambda kind: {"StorageClass": 0, "PodDisruptionBudget": 2}.get(kind, 1)),
)


@dataclass
class Reading:
    """What has been read of a cluster, and what its reader should be told."""

    # A live cluster's odd object is left out with a warning. A file's is for its author to mend.
    live: bool = False
    records: Records = field(default_factory=Records)
    admission: Admission = field(default_factory=Admission)
    # Every kind that was there to read, even with no objects.
    kinds: set[str] = field(default_factory=set)
    # The policy of a running nodeherd or Cluster Autoscaler, by our field's name.
    inherited_flags: dict[str, object] = field(default_factory=dict)
    # For an exported plan: the rest of its input.
    recorded: PlanInput | None = None
    recorded_in: str = ""
    # Where groups and policy come from.
    notes: list[str] = field(default_factory=list)
    # What may make the plan wrong.
    warnings: list[str] = field(default_factory=list)
    _default_class_since: float = -1.0

    def take_files(self, files: list[ObjectFile], kinds: Iterable[str] = READING_ORDER) -> None:
        for kind in kinds:
            for file in files:
                if kind in file.objects:
                    self.take(kind, file.objects[kind], file.name)

    def take(self, kind: str, objects: Iterable[Json], source: str) -> None:
        """Call it in `READING_ORDER`. Of two objects with one name, the later counts."""
        convert = Converter(lenient=self.live, admission=self.admission).convert
        tables = {record_type: self.records[record_type] for record_type in RECORD_TYPES.values()}
        for raw in objects:
            try:
                if kind in KINDS:
                    converted = convert(kind, raw)
                    for record in converted.records:
                        tables[type(record)][record.key] = record
                    if not converted.records:
                        # Such as a pod that has finished since an earlier file was saved.
                        tables[KINDS[kind].record_type].pop(converted.key, None)
                if kind != "Pod":
                    self._complete(kind, raw)
            except BadField as error:
                self._refuse(kind, bad_object(kind, raw, error), source)
            except BadObject as error:
                self._refuse(kind, error, source)
        self.kinds.add(kind)

    def mark_listed(self) -> None:
        """Owner references are believed unless the input has objects of the owner's kind."""
        owners = {key.partition("/")[0] for key in self.records[Controller]}
        if self.records[DaemonSet]:
            owners.add("DaemonSet")
        kinds = self.kinds & KINDS.keys()
        if "DeviceClass" in kinds and not self.live:
            # A file shows nothing of a kind that has no objects.
            kinds.update(DEVICE_KINDS)
        for kind in kinds:
            if kind in owners or KINDS[kind].record_type not in (Controller, DaemonSet):
                self.records[Listed][kind] = Listed(kind)

    def _refuse(self, kind: str, error: BadObject, source: str) -> None:
        # A plan can do without the kinds that only a setting reads.
        if not (self.live or (kind in KINDS and KINDS[kind].only_with)):
            raise BadInput(f"{source}: {error}") from error
        self.warnings.append(f"Left out {error}")

    def _complete(self, kind: str, raw: Json) -> None:
        """Does what the control plane would, given this object. Raises BadField."""
        if kind in ADMISSION_KINDS:
            self.admission.learn(kind, raw)
        elif kind == "PodDisruptionBudget":
            give_status(raw, self.records)
        elif kind == "StorageClass":
            # Of several defaults, the newest counts.
            found = decode(raw, StorageClassObject)
            created = found.metadata.creation_timestamp
            since = created.timestamp() if created else math.inf
            if found.record().default and since > self._default_class_since:
                self._default_class_since = since
                self.admission.default_storage_class = found.metadata.name
