"""The groups of a lab that is given no groups file."""

from nodeherd.model import keys
from nodeherd.model.groups import Group, Price
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.quantities import CPU, MEMORY, PODS


def _group(name: str, instance_type: str, millicores: int, mebibytes: int, price: float) -> Group:
    template = NodeTemplate(
        allocatable={CPU: millicores, MEMORY: mebibytes * 2**20, PODS: 58},
        labels={"pool": name, keys.INSTANCE_TYPE: instance_type},
    )
    return Group(name, min_size=0, max_size=20, template=template, price=Price(price))


DEFAULT_GROUPS = (
    _group("general", "m5.xlarge", 3920, 15200, 0.192),
    _group("compute", "c5.2xlarge", 7910, 15200, 0.34),
    _group("memory", "r5.xlarge", 3920, 31600, 0.252),
)
