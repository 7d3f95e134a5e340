"""What `nodeherd simulate` prints: a table, JSON, and the lines of a timeline."""

import math
from collections.abc import Iterator, Sequence

import msgspec

from nodeherd.model.durations import format_duration
from nodeherd.model.words import some
from nodeherd_cli.render.tables import paragraph, table
from nodeherd_cli.render.text import as_json, counted
from nodeherd_simulator.figures import Bill, Figures
from nodeherd_simulator.run import Scenario, Timeline
from nodeherd_simulator.scenario import recorded_rentals

HEADS = ("Settings", "Bill", "Change", "Bound", "Over bound", "Node-hours", "Evictions", "Waiting")
LEGEND = (
    "No way of running the same pods costs less than the bound. "
    "Waiting is in pod-hours spent pending."
)
WITHOUT_BUFFERS = "no CapacityBuffers"


class Report:
    def __init__(self, scenario: Scenario, runs: Sequence[tuple[str, Figures]]) -> None:
        """Each run comes with the flags that were added for it. The first has none."""
        self.scenario = scenario
        self.runs = runs
        self.first = runs[0][1]
        is_recording = scenario.trace.nodes is not None
        self.recorded = Bill(scenario, recorded_rentals(scenario)) if is_recording else None
        groups = (group for _, figures in runs for group in figures.bill.scenario.groups)
        self._estimated = sorted({one.key for one in groups if one.price and one.price.estimated})

    @property
    def headline(self) -> str:
        start, end = self.scenario.start, self.scenario.end
        pods = counted(len(self.first.timeline.stays), "pod")
        since = f", from {format_duration(start)} into the trace" if start else ""
        return f"{pods} over {format_duration(end - start)}{since}.{self._on_buffers}"

    @property
    def _on_buffers(self) -> str:
        if (without := dict(self.runs).get(WITHOUT_BUFFERS)) is None:
            return ""
        cost = dollars(self.first.bill.total - without.bill.total)
        saved = without.pending_pod_hours - self.first.pending_pod_hours
        return f" The spare room costs {cost}, and saves {saved:,.2f} pod-hours of waiting."

    @property
    def warnings(self) -> list[str]:
        found = []
        if self._estimated:
            found.append(f"These groups' prices are estimates: {some(self._estimated)}.")
        for flags, figures in self.runs:
            said = list(figures.timeline.warnings)
            if unserved := figures.never_placed:
                pods = counted(len(unserved), "pod")
                said.append(f"{pods} never got a node, and cost nothing: {some(unserved)}.")
            found += [f"with {flags}: {line}" if flags else line for line in said]
        return found

    def rows(self) -> list[tuple[str, ...]]:
        """Changes are from the recorded nodes' bill, or else from that of the first run."""
        rows: list[tuple[str, ...]] = []
        if recorded := self.recorded:
            hours = f"{recorded.node_hours:,.1f}"
            rows.append(("recorded nodes", dollars(recorded.total), "", "", "", hours, "", ""))
        base = (recorded or self.first.bill).total
        for flags, figures in self.runs:
            bill, bound = figures.bill.total, figures.lower_bound
            rows.append(
                (
                    flags or "as given",
                    dollars(bill),
                    f"{bill / base - 1:+.1%}" if rows and base else "",
                    dollars(bound),
                    f"{bill / bound - 1:.1%}" if bound else "",
                    f"{figures.bill.node_hours:,.1f}",
                    f"{len(figures.evicted_at):,}",
                    f"{figures.pending_pod_hours:,.1f}",
                )
            )
        return rows

    def as_table(self) -> str:
        grid = table([head.upper() for head in HEADS], self.rows())
        return "\n\n".join([paragraph(self.headline), grid, paragraph(LEGEND)])

    def as_json(self) -> str:
        answer = _fields(self.first) | {"estimated": bool(self._estimated)}
        if self.recorded:
            answer["recorded"] = _bill_fields(self.recorded)
        if compared := self.runs[1:]:
            answer["compare"] = [{"flags": flags} | _fields(run) for flags, run in compared]
        return as_json(answer)


def dollars(amount: float) -> str:
    return f"${amount:,.2f}"


def timeline_lines(timeline: Timeline) -> Iterator[bytes]:
    for rental in timeline.rentals:
        times = {"from": rental.start, "ready": rental.ready, "to": rental.end}
        yield _line({"machine": rental.machine, "group": rental.group, **times})
    for name, stays in timeline.stays.items():
        for stay in (stay for stay in stays if stay.machine):
            line = {"pod": name, "machine": stay.machine, "from": stay.start, "to": stay.end}
            renamed = {"renamedFrom": stay.renamed_from} if stay.renamed_from else {}
            yield _line({**line, "evicted": stay.evicted, **renamed})


def _line(fields: dict[str, object]) -> bytes:
    whole = {
        name: int(value)
        for name, value in fields.items()
        if isinstance(value, float) and value.is_integer()
    }
    return msgspec.json.format(msgspec.json.encode(fields | whole), indent=0) + b"\n"


def _fields(figures: Figures) -> dict[str, object]:
    return {
        "hours": round(figures.hours, 6),
        **_bill_fields(figures.bill),
        "lowerBound": math.floor(figures.lower_bound * 1e6) / 1e6,
        "evictions": len(figures.evicted_at),
        "pendingPodHours": round(figures.pending_pod_hours, 6),
        "neverPlaced": len(figures.never_placed),
    }


def _bill_fields(bill: Bill) -> dict[str, object]:
    return {"bill": round(bill.total, 6), "nodeHours": round(bill.node_hours, 6)}
