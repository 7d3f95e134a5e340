"""Puts new and young nodes into a simulation as they will be once they have started."""

from collections.abc import Iterable

from nodeherd.model.nodes import LocalResources, Node
from nodeherd.model.pods import Shape
from nodeherd_planner.decide.fleet.daemon_pods import daemon_pod_name
from nodeherd_planner.decide.fleet.local_resources import lacking, observe
from nodeherd_planner.decide.fleet.templates import Template
from nodeherd_planner.decide.scheduling import Refusal, Simulation
from nodeherd_planner.decide.snapshot import Snapshot


def add_node(
    simulation: Simulation, name: str, template: Template, zone: str, bought_in: str = ""
) -> int:
    node, daemon_pods = template.in_zone(zone), template.daemon_pods.values()
    return simulation.add_node(name, node, daemon_pods, template.attach_limits, bought_in)


def probe(
    simulation: Simulation, shapes: Iterable[Shape], template: Template, zone: str
) -> list[int | Refusal]:
    daemon_pods = template.daemon_pods.values()
    return simulation.probe(shapes, template.in_zone(zone), daemon_pods, template.attach_limits)


def mature(
    simulation: Simulation,
    snapshot: Snapshot,
    node: Node,
    template: Template,
    zone: str,
    starting: bool,
) -> None:
    """Even a ready node may wait for a CSI driver's labels and limits."""
    row = simulation.row_of(node.key)
    labels = template.in_zone(zone).labels
    if not labels.keys() <= node.labels.keys():
        simulation.overlay(row, labels=labels | node.labels)
    limits = simulation.attach_limits(row)
    if not template.attach_limits.keys() <= limits.keys():
        simulation.overlay(row, attach_limits=template.attach_limits | limits)
    if expected := template.node.brings:
        expected = expected if starting else LocalResources(unseen=expected.unseen)
        simulation.overlay(row, brings=lacking(expected, observe(snapshot, node)))
    if not starting:
        return
    advertised = {name: amount for name, amount in node.allocatable.items() if amount}
    simulation.overlay(
        row, taints=template.node.taints, allocatable=template.node.allocatable | advertised
    )
    present = {daemon_pod_name(pod) for pod in snapshot.pods_on(node.key)}
    for name, shape in template.daemon_pods.items():
        if name not in present:
            simulation.place(shape, row)
