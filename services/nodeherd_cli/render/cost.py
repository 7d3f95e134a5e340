"""What `nodeherd cost` prints, and the same rows for the plan's page."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from nodeherd.model.devices import ResourceClaim, ResourceSlice
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape, workload_of
from nodeherd.model.words import some
from nodeherd_cli.render.tables import paragraph, table
from nodeherd_cli.render.text import about, as_json, counted, hourly, monthly, plain
from nodeherd_planner.decide.bill.shares import (
    Naming,
    Total,
    Use,
    by_namespace,
    split_bill,
)
from nodeherd_planner.decide.situation import Situation

_RULE = (
    "A node's price is divided among its CPU, memory and GPUs in the proportion of their usual "
    "prices. Of each, a pod pays for the share that it requests."
)
_TITLES = {
    Use.WORKLOADS: "(without the label)",
    Use.DAEMON_SETS: "(DaemonSets)",
    Use.IDLE: "(idle)",
    Use.NO_NODE: "(on their way, or prepaid and unused)",
}
_FORMULA_MARKS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Row:
    use: Use
    name: str
    total: Total

    @property
    def title(self) -> str:
        return plain(self.name) or _TITLES[self.use]


class CostReport:
    def __init__(self, situation: Situation, by: str) -> None:
        """`by` is `namespace`, `owner`, `group` or `label:KEY`."""
        self._situation, self._by = situation, by
        self.total = Total()
        parts: dict[tuple[Use, str], Total] = defaultdict(Total)
        for share in split_bill(situation.snapshot, situation.fleet, _naming(by)):
            parts[share.use, share.group if by == "group" else share.name].add(share)
            self.total.add(share)
        self.rows = sorted(
            (Row(use, name, total) for (use, name), total in parts.items()),
            key=lambda row: (list(Use).index(row.use), -round(row.total.per_hour, 9), row.name),
        )

    @property
    def warnings(self) -> list[str]:
        fleet, found = self._situation.fleet, []
        if others := [n for n in self._situation.snapshot.node_names() if not fleet.group_of(n)]:
            found.append(f"Nodes that are in no group are left out: {some(others)}.")
        found += self._missing_objects()
        paid = (
            one for one in fleet.groups.values() if one.nodes or one.target or one.group.prepaid
        )
        if guessed := [state.name for state in paid if state.price.estimated]:
            found.append(
                f"These groups' prices are estimates: {some(guessed)}. "
                "Give prices with --groups or --catalog."
            )
        named = [row.name for row in self.rows if row.use is Use.WORKLOADS]
        if self._by.startswith("label:") and named == [""]:
            found.append(f"No pod has the label {self._by.removeprefix('label:')}.")
        return found

    def _missing_objects(self) -> Iterator[str]:
        records = self._situation.snapshot.records
        nodes, pods = records[Node], records[Pod]
        if nodes and not pods:
            yield "The input has no pods, so all room counts as idle."
        if lost := sorted(key for key, pod in pods.items() if pod.node and pod.node not in nodes):
            yield f"Pods whose nodes are not in the input are left out: {some(lost)}."
        is_described = bool(records[ResourceSlice]) and bool(records[ResourceClaim])
        if not is_described and any(shape.resource_claims for shape in records[Shape].values()):
            yield "Pods with DRA claims pay for no GPU without ResourceSlices and ResourceClaims."

    def as_table(self) -> str:
        total = self.total
        nodes = sum(len(state.nodes) for state in self._situation.fleet.groups.values())
        headline = (
            f"The bill for {counted(nodes, 'node')} is {_hourly(total)} an hour, "
            f"{monthly(total.per_hour)} a month."
        )
        if not self.rows:
            return paragraph(headline)
        grid = self._table_of_groups() if self._by == "group" else self._table_of_parts()
        return "\n\n".join([paragraph(headline), grid, paragraph(_RULE)])

    def as_json(self) -> str:
        parts = [
            {"use": row.use, "name": row.name, "pods": row.total.pods} | _amounts(row.total)
            for row in self.rows
        ]
        return as_json({"by": self._by, **_amounts(self.total), "parts": parts})

    def as_csv(self) -> str:
        output = io.StringIO()
        writer = csv.writer(output, lineterminator="\n")
        writer.writerow(["use", "name", "pods", "per_hour", "estimated"])
        for row in self.rows:
            total = row.total
            amounts = total.pods, f"{total.per_hour:.6f}", str(total.estimated).lower()
            writer.writerow([row.use, _never_a_formula(plain(row.name)), *amounts])
        return output.getvalue().removesuffix("\n")

    def _table_of_parts(self) -> str:
        head = self._by.removeprefix("label:").upper()
        return table(
            [head, "PODS", "AN HOUR", "A MONTH", "SHARE"],
            (
                (row.title, f"{row.total.pods:,}" * bool(row.total.pods), *self._money(row.total))
                for row in self.rows
            ),
        )

    def _table_of_groups(self) -> str:
        by_group: dict[str, dict[Use, Total]] = defaultdict(dict)
        for row in self.rows:
            by_group[row.name][row.use] = row.total
        totals = {
            name: Total(
                sum(one.per_hour for one in uses.values()),
                estimated=any(one.estimated for one in uses.values()),
            )
            for name, uses in by_group.items()
        }
        heads = ["GROUP", "NODES", "WORKLOADS", "DAEMONSETS", "IDLE", "NO NODE"]
        return table(
            [*heads, "AN HOUR", "A MONTH", "SHARE"],
            (
                (
                    name,
                    f"{len(self._situation.fleet.groups[name].nodes):,}",
                    *(hourly(by_group[name].get(use, Total()).per_hour) for use in Use),
                    *self._money(totals[name]),
                )
                for name in sorted(totals, key=lambda name: (-totals[name].per_hour, name))
            ),
        )

    def _money(self, total: Total) -> tuple[str, str, str]:
        share = f"{total.per_hour / self.total.per_hour:.1%}" if self.total.per_hour else ""
        return _hourly(total), monthly(total.per_hour), share


def _naming(by: str) -> Naming:
    key = by.removeprefix("label:")

    def by_label(_pod: Pod, shape: Shape) -> str:
        return shape.labels.get(key, "")

    return by_label if key != by else workload_of if by == "owner" else by_namespace


def _hourly(total: Total) -> str:
    return about(total.estimated) + hourly(total.per_hour)


def _amounts(total: Total) -> dict[str, object]:
    return {"perHour": round(total.per_hour, 9), "estimated": total.estimated}


def _never_a_formula(text: str) -> str:
    """A spreadsheet would run it."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA_MARKS) else text
