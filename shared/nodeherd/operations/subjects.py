"""What `why` is asked about, as a person names it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nodeherd.model.errors import BadInput
from nodeherd.model.groups import Group
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape, workload_of
from nodeherd.model.records import Records

POD, NODE, GROUP = "pod", "node", "group"
# With the short names that kubectl takes.
_SHORT_NAMES = {
    POD: "po",
    NODE: "no",
    GROUP: GROUP,
    "deployment": "deploy",
    "statefulset": "sts",
    "daemonset": "ds",
    "replicaset": "rs",
    "job": "job",
}
_KINDS = {word: kind for kind, short in _SHORT_NAMES.items() for word in (kind, f"{kind}s", short)}
_NAME = r"[A-Za-z0-9][A-Za-z0-9._:-]{0,252}"
_KEY = rf"({_NAME}/)?{_NAME}"
# A cloud allows nearly anything in a group's name.
_PATTERNS = {NODE: _NAME, GROUP: r"[^\x00-\x1f]{1,255}", "": r"([\w.:-]{1,253}/)?[\w.:-]{1,255}"}


class Subject(NamedTuple):
    # Empty if it was left out.
    kind: str
    # Of a pod or a workload, `NAMESPACE/NAME`, unless the namespace was left out.
    key: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.key}" if self.kind else self.key

    @property
    def is_complete(self) -> bool:
        return self.kind in (NODE, GROUP) or bool(self.kind and "/" in self.key)

    def could_mean(self, other: "Subject") -> bool:
        return self.kind in ("", other.kind) and self.key in (other.key, other.name)

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]


def parse_subject(text: str) -> Subject:
    word, slash, rest = text.strip().partition("/")
    kind = _KINDS.get(word.lower(), "") if slash else ""
    subject = Subject(kind, rest if kind else text.strip())
    if not re.fullmatch(_PATTERNS.get(kind, _KEY), subject.key):
        raise BadInput(
            f"{text[:300]!r}: expected pod/NAMESPACE/NAME, deployment/NAMESPACE/NAME, node/NAME, "
            "group/NAME, or a name alone"
        )
    return subject


def subjects_in(records: Records) -> Iterator[Subject]:
    yield from (Subject(NODE, name) for name in records[Node])
    yield from (Subject(GROUP, name) for name in records[Group])
    for pod in records[Pod].values():
        yield Subject(POD, pod.key)
        # The one that people mean, and so not a Deployment's ReplicaSet as well.
        yield from owners_of(pod, records)[:1]


def owners_of(pod: Pod, records: Records) -> list[Subject]:
    """Its workload, and then its direct owner. Only a Deployment's pod has two that differ."""
    if pod.owner is None:
        return []
    kind, _, key = workload_of(pod, records[Shape][pod.shape]).partition(" ")
    direct = Subject(pod.owner.kind.lower(), f"{pod.namespace}/{pod.owner.name}")
    return [Subject(kind.lower(), key), direct]
