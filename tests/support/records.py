"""Short ways to build records. A pod comes with its shape, and `records_of` flattens the pair."""

from nodeherd.model.groups import Group, Price
from nodeherd.model.keys import HOSTNAME
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.pods import Owner, Pod, Shape
from nodeherd.model.quantities import parse_quantity
from nodeherd.model.records import Records

NOW = 1_780_000_000.0
LONG_AGO = NOW - 86_400


def resources(**amounts):
    return {name: parse_quantity(name, amount) for name, amount in amounts.items()}


def node(name, pool="general", cpu=4, memory="16Gi", labels=None, **fields):
    room = resources(cpu=cpu, memory=memory, pods=110)
    defaults = {
        "uid": f"uid-{name}",
        "labels": {HOSTNAME: name, "pool": pool, **(labels or {})},
        "allocatable": room,
        "capacity": room,
        "ready": True,
        "ready_changed_at": LONG_AGO,
        "created_at": LONG_AGO,
    }
    return Node(name, **defaults | fields)


def pod(name, cpu=1, memory="128Mi", on="", **fields):
    """`fields` may be those of a Pod or of a Shape."""
    of_shape = {key: fields.pop(key) for key in list(fields) if key in Shape.__struct_fields__}
    shape = Shape(**{"requests": resources(cpu=cpu, memory=memory)} | of_shape).keyed()
    defaults = {
        "uid": f"uid-{name}",
        "owner": Owner("ReplicaSet", name.partition("-")[0]),
        "running": bool(on),
        "ready": bool(on),
        "created_at": LONG_AGO,
        "unschedulable": None if on else "0/0 nodes are available",
    }
    return [shape, Pod(f"{shape.namespace}/{name}", shape=shape.key, node=on, **defaults | fields)]


def group(name="general", cpu=4, memory="16Gi", price=0.2, labels=None, taints=(), **fields):
    defaults = {
        "min_size": 0,
        "max_size": 100,
        "node_selector": {"pool": name},
        "price": None if price is None else Price(price),
        "template": NodeTemplate(
            resources(cpu=cpu, memory=memory, pods=110), {"pool": name, **(labels or {})}, taints
        ),
    }
    return Group(name, **defaults | fields)


def flatten(parts):
    for part in parts:
        if isinstance(part, list):
            yield from flatten(part)
        else:
            yield part


def records_of(*parts):
    return Records(flatten(parts))
