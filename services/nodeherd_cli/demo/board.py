"""The demo's table. It reads the cloud and the API server, never nodeherd's own records."""

from collections import Counter
from collections.abc import Sequence

from rich import box
from rich.table import Table

from nodeherd.model.groups import Group
from nodeherd_lab.lab import Lab
from nodeherd_lab.workloads import PODS, is_ready


class Board:
    def __init__(self, lab: Lab, groups: Sequence[Group]) -> None:
        self._lab = lab
        self._prices = {group.key: group.price.per_hour for group in groups if group.price}

    def machines(self) -> Counter[str]:
        return Counter(machine.group for machine in self._lab.datacenter.machines())

    def cost_per_hour(self) -> float:
        return sum(self._prices[group] * count for group, count in self.machines().items())

    def table(self, note: str = "") -> Table:
        group_of = {machine.name: machine.group for machine in self._lab.datacenter.machines()}
        nodes = self._lab.api.get("/api/v1/nodes")["items"]
        ready = Counter(group_of.get(n["metadata"]["name"]) for n in nodes if is_ready(n))
        places = [pod["spec"].get("nodeName") for pod in self._lab.api.get(PODS)["items"]]
        pods = Counter(group_of.get(node) for node in places)
        caption = f"pending pods: {places.count(None)}" + (note and f"\n{note}")
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, caption=caption, caption_justify="left")
        table.add_column("group")
        for heading in ("machines", "ready nodes", "pods", "$ an hour"):
            table.add_column(heading, justify="right")
        machines = self.machines()
        for group, price in self._prices.items():
            counts = (machines[group], ready[group], pods[group])
            table.add_row(group, *map(str, counts), f"{machines[group] * price:.3f}")
        return table
