"""Puts new and young nodes into a simulation as they will be once they have started."""

from nodeherd.model.nodes import Node
from nodeherd_planner.decide.fleet.residents import resident_name
from nodeherd_planner.decide.fleet.templates import Template
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.snapshot import Snapshot


def add_node(simulation: Simulation, name: str, template: Template) -> int:
    residents = template.residents.values()
    return simulation.add_node(name, template.node, residents, template.attach_limits)


def mature(
    simulation: Simulation, snapshot: Snapshot, node: Node, template: Template, starting: bool
) -> None:
    """Even a ready node may wait for a CSI driver's labels and limits."""
    row = simulation.row_of(node.key)
    if not template.node.labels.keys() <= node.labels.keys():
        simulation.overlay(row, labels=template.node.labels | node.labels)
    limits = simulation.attach_limits(row)
    if not template.attach_limits.keys() <= limits.keys():
        simulation.overlay(row, attach_limits=template.attach_limits | limits)
    if not starting:
        return
    advertised = {name: amount for name, amount in node.allocatable.items() if amount}
    simulation.overlay(
        row, taints=template.node.taints, allocatable=template.node.allocatable | advertised
    )
    present = {resident_name(pod) for pod in snapshot.pods_on(node.key)}
    for name, shape in template.residents.items():
        if name not in present:
            simulation.place(shape, row)
