"""What `nodeherd advise` prints. Programs depend on the names in its JSON."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nodeherd.files import yaml_text
from nodeherd.groups_file import entry_of
from nodeherd.model.groups import Group
from nodeherd_cli.render.eksctl import managed_node_group, refused_labels
from nodeherd_cli.render.tables import paragraph, table
from nodeherd_cli.render.text import about, as_json, counted, hourly, monthly
from nodeherd_planner.decide.group_advice import Addition, Freedom, GroupAdvice
from nodeherd_planner.decide.group_advice.blank_slate import Mix

_WHAT_IF = {
    Freedom.ARM: "If your images run on Arm, --allow arm",
    Freedom.SPOT: "If your pods can bear interruptions, --allow spot",
}


class _Saving(NamedTuple):
    per_hour: float
    estimated: bool

    @classmethod
    def between(cls, before: Mix, after: Mix) -> "_Saving":
        return cls(round(before.per_hour - after.per_hour, 6), before.estimated or after.estimated)

    def fields(self) -> dict[str, object]:
        return {"savedPerHour": self.per_hour, "estimated": self.estimated}

    def __str__(self) -> str:
        amount = f"{hourly(self.per_hour)} an hour, {monthly(self.per_hour)} a month"
        return about(self.estimated) + amount


def render_advice(advice: GroupAdvice, output: str) -> str:
    added = [step.added.group for step in advice.steps]
    if output == "groups":
        return _groups_file([*advice.groups, *added])
    if output == "eksctl":
        return _eksctl(added)
    if output == "json":
        return _json(advice)
    parts = [paragraph(_headline(advice))]
    if advice.today.per_hour:
        parts += [_table(advice), *map(paragraph, _remarks(advice))]
    if added:
        parts += [f"For the groups file:\n\n{_groups_file(added)}"]
        parts += [f"For eksctl's ClusterConfig:\n\n{_eksctl(added)}"]
    return "\n\n".join(parts)


def warnings_of(advice: GroupAdvice, output: str) -> Iterator[str]:
    yield from advice.warnings
    for group in (step.added.group for step in advice.steps if output != "groups"):
        if refused := refused_labels(group):
            yield (
                f"EKS cannot give {group.key} the labels {', '.join(refused)}, so its entry for "
                "eksctl lacks them. Pods that select them will not run there."
            )


def _savings(advice: GroupAdvice) -> Iterator[tuple[Addition, _Saving]]:
    before = advice.today
    for step in advice.steps:
        yield step, _Saving.between(before, step.mix)
        before = step.mix


def _headline(advice: GroupAdvice) -> str:
    if not advice.pods:
        return "There are no pods to buy nodes for."
    pods = counted(advice.pods, "pod")
    if not advice.steps:
        return f"Add no group. None would make the cheapest mix for {pods} notably cheaper."
    saving = _Saving.between(advice.today, advice.advised)
    return (
        f"Add {counted(len(advice.steps), 'group')}. That saves {saving}: "
        f"{saving.per_hour / advice.today.per_hour:.1%} of the cheapest mix for {pods}."
    )


def _table(advice: GroupAdvice) -> str:
    today, advised = advice.today, advice.advised

    def bill(per_hour: float, estimated: bool) -> tuple[str, str]:
        return about(estimated) + hourly(per_hour), f"{1 - per_hour / today.per_hour:.1%}"

    rows = [("today's groups", "", "", "", "", bill(today.per_hour, today.estimated)[0], "")]
    for step, saving in _savings(advice):
        group = step.added.group
        rows.append(
            (
                *(f"+ {group.key}", group.instance_type, step.added.modelled_on),
                f"{advised.nodes.get(group.key, 0):,}",
                about(saving.estimated) + hourly(saving.per_hour),
                *bill(step.mix.per_hour, step.mix.estimated),
            )
        )
    rows.append(("whole catalog, at best", "", "", "", "", *bill(advice.bound, advised.estimated)))
    return table(["WITH", "TYPE", "MODELLED ON", "NODES", "SAVES", "AN HOUR", "SAVED IN ALL"], rows)


def _remarks(advice: GroupAdvice) -> Iterator[str]:
    if advice.never_worth_buying:
        yield f"Never worth buying for these pods: {', '.join(advice.never_worth_buying)}."
    for freedom, mix in advice.what_if.items():
        if (saving := _Saving.between(advice.advised, mix)).per_hour:
            yield f"{_WHAT_IF[freedom]} would also save {saving}."
    if any(step.added.group.spot for step in advice.steps):
        yield "Spot groups win on price only with --prefer-spot."


def _json(advice: GroupAdvice) -> str:
    groups = [
        {
            "name": (group := step.added.group).key,
            "instanceType": group.instance_type,
            "modelledOn": step.added.modelled_on,
            "pricePerHour": group.price and group.price.per_hour,
            "nodes": advice.advised.nodes.get(group.key, 0),
            **saving.fields(),
            "entry": entry_of(group),
            "eksctl": managed_node_group(group),
        }
        for step, saving in _savings(advice)
    ]
    what_if = advice.what_if.items()
    return as_json(
        {
            "groups": groups,
            **_Saving.between(advice.today, advice.advised).fields(),
            "pods": advice.pods,
            "todayPerHour": round(advice.today.per_hour, 6),
            "advisedPerHour": round(advice.advised.per_hour, 6),
            "lowerBoundPerHour": round(advice.bound, 6),
            "neverWorthBuying": advice.never_worth_buying,
            "whatIf": {
                key.value: _Saving.between(advice.advised, m).fields() for key, m in what_if
            },
        }
    )


def _groups_file(groups: Iterable[Group]) -> str:
    entries = [
        "# The next group's price is an estimate.\n" * bool(group.price and group.price.estimated)
        + yaml_text([entry_of(group)])
        for group in groups
    ]
    return "groups:\n" + "".join(entries).rstrip("\n")


def _eksctl(groups: Iterable[Group]) -> str:
    entries = [managed_node_group(group) for group in groups]
    return yaml_text({"managedNodeGroups": entries}).rstrip("\n")
