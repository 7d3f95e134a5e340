"""Prices today's groups from the catalog, where they have no price of their own."""

from msgspec.structs import replace

from nodeherd.model.catalog import Catalog, InstanceType
from nodeherd.model.groups import Group, Price
from nodeherd.model.keys import INSTANCE_TYPE, OS
from nodeherd.model.nodes import NodeTemplate
from nodeherd_planner.decide.fleet import Fleet
from nodeherd_planner.decide.fleet.prices import SPOT_SHARE


def own_type(group: Group, node: NodeTemplate | None, catalog: Catalog) -> InstanceType | None:
    name = group.instance_type or (node.labels.get(INSTANCE_TYPE, "") if node else "")
    return catalog.types.get(name.lower())


def list_priced(fleet: Fleet, catalog: Catalog) -> tuple[Group, ...]:
    """The groups whose price was a guess and whose type is in the catalog, with its price."""
    priced = []
    for state in fleet.groups.values():
        node = state.template.node if state.template else None
        kind = own_type(state.group, node, catalog)
        if kind and state.price.estimated and (not node or node.labels.get(OS) != "windows"):
            spot = kind.spot_price_per_hour or round(kind.price_per_hour * SPOT_SHARE, 6)
            price = Price(spot, estimated=True) if state.group.spot else Price(kind.price_per_hour)
            priced.append(replace(state.group, price=price))
    return tuple(priced)
