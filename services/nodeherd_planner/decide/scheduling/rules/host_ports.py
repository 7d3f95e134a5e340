"""A host port serves one pod on a node."""

from collections.abc import Iterator

from nodeherd.model.pods import HostPort, Shape
from nodeherd_planner.decide.scheduling.layout import Layout
from nodeherd_planner.decide.scheduling.queries import Listening
from nodeherd_planner.decide.scheduling.refusals import Cause, Check, Refusal


def check(layout: Layout, shape: Shape) -> Iterator[Check]:
    for port in shape.host_ports:
        yield _is_free(layout, port)


def ports_clash(one: Shape, other: Shape) -> bool:
    return any(Listening(port).matches(other, {}) for port in one.host_ports)


def _is_free(layout: Layout, port: HostPort) -> Check:
    return Check(
        layout.tally(Listening(port)) == 0,
        lambda _: Refusal(Cause.HOST_PORT, f"host port {port} is taken", str(port)),
        copies=lambda: 1,
    )
