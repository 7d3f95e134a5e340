"""The groups file: node groups for `nodeherd plan` without a cloud, and for the lab."""

from pathlib import Path
from typing import Annotated

import msgspec

from nodeherd.files import Yaml, name_of, read_text, yaml_documents
from nodeherd.kube.convert.objects import BadField, Count, Part, Quantities, amounts, decode
from nodeherd.kube.convert.selectors import ApiTaint
from nodeherd.model.errors import BadInput
from nodeherd.model.groups import Group, Price
from nodeherd.model.keys import INSTANCE_TYPE, ZONE
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.quantities import PODS, exact_quantities
from nodeherd.model.selectors import Labels, Taint

MAX_FILE_BYTES = 16 * 2**20
MAX_PRICE = 1e6
# The kubelet's default.
_DEFAULT_PODS = 110


class _Taint(ApiTaint, frozen=True, forbid_unknown_fields=True):
    pass


class _Template(Part, frozen=True, forbid_unknown_fields=True):
    allocatable: Annotated[Quantities, msgspec.Meta(min_length=1)]
    capacity: Quantities = {}
    labels: Labels = {}
    taints: tuple[_Taint, ...] = ()


class _Group(Part, frozen=True, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    max_size: Count
    min_size: Count = 0
    target_size: Count | None = None
    price_per_hour: Annotated[float, msgspec.Meta(ge=0, le=MAX_PRICE)] | None = None
    spot: bool = False
    prepaid: Count = 0
    zones: tuple[Annotated[str, msgspec.Meta(min_length=1)], ...] = ()
    node_selector: Labels | None = None
    template: _Template | None = None


def read_groups(path: Path | str) -> list[Group]:
    """Raises BadInput, with one problem for each bad group."""
    source = name_of(Path(path))
    groups: dict[str, Group] = {}
    problems = []
    for index, entry in enumerate(_entries(read_text(Path(path), MAX_FILE_BYTES), source)):
        try:
            group = _group(decode(msgspec.json.encode(entry), _Group))
            if groups.setdefault(group.key, group) is not group:
                raise BadField("name", "another group has the same name")
        except BadField as error:
            name = entry.get("name") if isinstance(entry, dict) else None
            problems.append(f"{source}: group {name or f'number {index + 1}'}: {error}")
    if problems:
        raise BadInput(*problems)
    return list(groups.values())


def entry_of(group: Group) -> dict[str, object]:
    """As `read_groups` reads it. What equals its default is left out."""
    entry: dict[str, object] = {"name": group.key, "minSize": group.min_size}
    entry["maxSize"] = group.max_size
    if group.price:
        entry["pricePerHour"] = group.price.per_hour
    entry |= _those_set(spot=group.spot, prepaid=group.prepaid, zones=list(group.zones))
    if group.node_selector is not None:
        entry["nodeSelector"] = group.node_selector
    if node := group.template:
        entry["template"] = _those_set(
            allocatable=exact_quantities(node.allocatable),
            capacity=exact_quantities(node.capacity),
            labels=labels_in_every_zone(node, group.zones),
            taints=[taint_entry(taint) for taint in node.taints],
        )
    return entry


def labels_in_every_zone(node: NodeTemplate, zones: tuple[str, ...]) -> Labels:
    def is_of_one_zone(key: str) -> bool:
        return len(zones) > 1 and (node.labels[key] in zones or key.endswith("/zone-id"))

    return {key: value for key, value in sorted(node.labels.items()) if not is_of_one_zone(key)}


def taint_entry(taint: Taint) -> dict[str, object]:
    return _those_set(key=taint.key, value=taint.value, effect=taint.effect)


def _those_set(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value}


def _entries(text: str, source: str) -> list[Yaml]:
    documents = [document for document in yaml_documents(text, source) if document is not None]
    mappings = [document for document in documents if document and isinstance(document, dict)]
    if not mappings or mappings != documents:
        raise BadInput(f"{source}: expected `groups:` and a list of groups")
    entries: list[Yaml] = []
    for document in mappings:
        if unknown := sorted(document.keys() - {"groups"}):
            raise BadInput(f"{source}: unknown key `{unknown[0]}`; expected `groups`")
        listed = document["groups"] or []
        if not isinstance(listed, list):
            raise BadInput(f"{source}: groups: expected a list")
        entries += [entry for entry in listed if entry is not None]
    return entries


def _group(entry: _Group) -> Group:
    if entry.min_size > entry.max_size:
        raise BadField("minSize", f"{entry.min_size} is above maxSize, {entry.max_size}")
    if entry.node_selector is None and entry.template is None:
        raise BadField("nodeSelector", "a group needs this or a template")
    template = _template(entry.template, entry.node_selector or {}) if entry.template else None
    labels = template.labels if template else entry.node_selector or {}
    return Group(
        entry.name,
        entry.min_size,
        entry.max_size,
        entry.target_size,
        node_selector=entry.node_selector,
        template=template,
        price=None if entry.price_per_hour is None else Price(entry.price_per_hour),
        instance_type=labels.get(INSTANCE_TYPE, ""),
        zones=_zones(entry.zones, labels),
        spot=entry.spot,
        prepaid=entry.prepaid,
    )


def _zones(listed: tuple[str, ...], labels: Labels) -> tuple[str, ...]:
    zones = tuple(sorted(set(listed)))
    if ZONE not in labels:
        return zones
    if zones not in ((), (labels[ZONE],)):
        raise BadField("zones", f"the label {ZONE} puts every node in {labels[ZONE]}: drop one")
    return (labels[ZONE],)


def _template(template: _Template, selector: Labels) -> NodeTemplate:
    """A new node belongs to its group, so it carries the selector's labels."""
    for key, value in selector.items():
        if template.labels.get(key, value) != value:
            raise BadField(f"template.labels.{key}", f"nodeSelector asks for {value!r}")
    return NodeTemplate(
        {PODS: _DEFAULT_PODS} | amounts(template.allocatable, "template.allocatable"),
        selector | template.labels,
        tuple(taint.taint() for taint in template.taints),
        amounts(template.capacity, "template.capacity"),
    )
