"""What a running Cluster Autoscaler says of policy, in its arguments, and of groups' bounds."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from nodeherd.files import yaml_documents
from nodeherd.kube.convert.objects import ApiObject, BadField, Count, Json, Part, decode
from nodeherd.model.errors import BadInput
from nodeherd.model.groups import Group
from nodeherd.model.nodes import Node
from nodeherd.model.policy import Policy
from nodeherd.runtime.flags import flags_of
from nodeherd_cli.compat.cluster_autoscaler import RULES
from nodeherd_cli.compat.translation import translate

_MENTION = re.compile(rb"cluster-autoscaler[\":@ -]")
_PROGRAM = re.compile(r"(^|/)cluster-autoscaler(-(amd64|arm64))?([:@]|$)")
# Before 1.30 the status was text for people.
_OLD_STATUS = re.compile(r"Name:\s+(\S+)\s+Health:[^\n]{0,500}minSize=(\d{1,9}), maxSize=(\d{1,9})")


class _Container(Part, frozen=True):
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()


class _Spec(Part, frozen=True):
    containers: tuple[_Container, ...] = ()


class _Status(Part, frozen=True):
    phase: str = ""


class _Pod(ApiObject, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class Bounds(Part, frozen=True):
    min_size: Count = 0
    max_size: Count = 0


class _GroupStatus(Part, frozen=True):
    name: str
    health: Bounds = Bounds()


class _Report(Part, frozen=True):
    node_groups: tuple[_GroupStatus, ...] = ()


@dataclass(frozen=True)
class Autoscaler:
    pod: str
    # Each flag's values, by its name without dashes in front.
    flags: dict[str, list[str]]
    # What `nodeherd run` would say against its arguments.
    refusals: tuple[str, ...] = ()

    def flag(self, name: str, default: str) -> str:
        return self.flags.get(name, [default])[-1]

    def policy_texts(self, warnings: list[str]) -> dict[str, list[str]]:
        """The values of the flags that we share with it, by our field's name."""
        warnings += [f"Left out Cluster Autoscaler's {refusal}" for refusal in self.refusals]
        texts = {}
        for flag in flags_of(Policy):
            if values := [value for name in flag.names for value in self.flags.get(name, ())]:
                try:
                    flag.read(values)
                except ValueError as error:
                    warnings.append(f"Left out Cluster Autoscaler's --{flag.name}: {error}")
                else:
                    texts[flag.field] = values
        return texts


def autoscaler_in(raw_pod: Json) -> Autoscaler | None:
    if not _MENTION.search(raw_pod):
        return None
    try:
        pod = decode(raw_pod, _Pod)
    except BadField:
        return None
    if pod.status.phase != "Running" or pod.metadata.deletion_timestamp:
        return None
    for container in pod.spec.containers:
        if any(_PROGRAM.search(text) for text in (container.image, *container.command[:1])):
            ours = translate([*container.command, *container.args], RULES)
            return Autoscaler(pod.metadata.key, _flags(ours.arguments), tuple(ours.refusals))
    return None


def _flags(words: list[str]) -> dict[str, list[str]]:
    flags = defaultdict(list)
    for word, following in zip(words, [*words[1:], "--"], strict=False):
        if word.startswith("--"):
            name, equals, value = word.removeprefix("--").partition("=")
            bare = "true" if following.startswith("--") else following
            flags[name.replace("_", "-")].append(value if equals else bare)
    return dict(flags)


def read_bounds(status: str) -> dict[str, Bounds]:
    """From the `status` entry of its ConfigMap. Empty if that cannot be read."""
    if old := _OLD_STATUS.findall(status):
        return {name: Bounds(int(low), int(high)) for name, low, high in old}
    try:
        document = next(yaml_documents(status, "status"), None)
        report = decode(msgspec.json.encode(document), _Report)
    except (BadInput, BadField):
        return {}
    return {group.name: group.health for group in report.node_groups}


def with_bounds(
    groups: list[tuple[Group, list[Node]]], bounds: dict[str, Bounds]
) -> tuple[list[Group], list[str]]:
    """Also returns the names in `bounds` that fit none of `groups`."""
    matched: defaultdict[str, list[Bounds]] = defaultdict(list)
    unmatched = []
    for name, each in bounds.items():
        likeness, best = max(
            ((_likeness(name, group.key, nodes), group.key) for group, nodes in groups),
            default=(0, ""),
        )
        if likeness:
            matched[best].append(each)
        else:
            unmatched.append(name)
    return [_bounded(group, len(nodes), matched[group.key]) for group, nodes in groups], unmatched


def _bounded(group: Group, size: int, bounds: list[Bounds]) -> Group:
    """A group that Cluster Autoscaler does not scale keeps its size."""
    bounds = bounds or [Bounds(size, size)]
    low, high = sum(each.min_size for each in bounds), sum(each.max_size for each in bounds)
    return replace(group, min_size=low, max_size=high)


def _likeness(cloud_name: str, pool: str, nodes: Iterable[Node]) -> int:
    """Clouds wrap a pool's name, as in `eks-POOL-UUID`, or name machines after their group."""
    name = cloud_name.rpartition("/")[2]
    if name == pool:
        return 2000
    stem = name.removesuffix("grp")
    if stem.endswith(("-", "-vmss")) and any(node.key.startswith(stem) for node in nodes):
        return 1000
    return len(pool) if re.search(rf"(^|[-._]){re.escape(pool)}($|[-._])", name) else 0
