"""Finds the few groups that save the most, and checks each step with the planner's own purchase."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

import msgspec
import numpy as np

from nodeherd.model.catalog import Catalog
from nodeherd.model.groups import Group
from nodeherd.model.pods import Shape
from nodeherd.model.words import some
from nodeherd.model.workloads import DaemonSet
from nodeherd_planner.decide.group_advice.blank_slate import BlankSlate, EmptyGroup, Mix
from nodeherd_planner.decide.group_advice.candidates import (
    OWN_LABELS,
    Freedom,
    Model,
    Modeller,
    NewGroup,
    model_of,
)
from nodeherd_planner.decide.scale_up.offerings import Offerings
from nodeherd_planner.decide.scale_up.packing.problem import Problem
from nodeherd_planner.decide.scale_up.packing.selection import QUICK, THOROUGH, Effort, Selection
from nodeherd_planner.decide.situation import Situation

# As a share of the bill. A group that saves less is not worth looking after.
_LEAST_SAVING = 0.005
# Beyond this, the catalog is probably of another region, or lacks a discount.
_PRICES_DIFFER = 0.1


@dataclass(frozen=True)
class AdviceRequest:
    catalog: Catalog
    max_groups: int = 3
    freedoms: frozenset[Freedom] = frozenset()
    # Shell patterns of instance types.
    excluded: tuple[str, ...] = ()
    # Those of pods that are absent now, and come at other times.
    occasional_shapes: Sequence[Shape] = ()


@dataclass(frozen=True)
class Addition:
    added: NewGroup
    # With this group, and those of the steps before.
    mix: Mix


@dataclass
class GroupAdvice:
    pods: int
    groups: list[Group]
    today: Mix
    steps: list[Addition] = field(default_factory=list)
    # No mix of today's groups and any of the catalog's suitable types costs less.
    bound: float = 0.0
    never_worth_buying: list[str] = field(default_factory=list)
    # What the advice would come to with one more freedom.
    what_if: dict[Freedom, Mix] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def advised(self) -> Mix:
        return self.steps[-1].mix if self.steps else self.today


def advise(situation: Situation, request: AdviceRequest) -> GroupAdvice:
    return _Search(situation, request).run()


class _Search:
    def __init__(self, situation: Situation, request: AdviceRequest) -> None:
        self._situation, self._request = situation, request
        self._slate = BlankSlate(situation)
        self._warnings: list[str] = []
        # Of groups that are alike, the one with the most nodes is the model.
        states = sorted(situation.fleet.groups.values(), key=lambda one: -len(one.nodes))
        self._groups = [EmptyGroup.of(state) for state in states if state.template]
        self._types = [
            kind
            for name, kind in request.catalog.types.items()
            if not any(_excludes(pattern, name) for pattern in request.excluded)
        ]

    def run(self) -> GroupAdvice:
        freedoms, slate = self._request.freedoms, self._slate
        groups = sorted((one.group for one in self._groups), key=lambda group: group.key)
        self._warn_of_input()
        today = self._today()
        advice = GroupAdvice(len(slate.pods), groups, today, warnings=self._warnings)
        if not (slate.pods and today.per_hour):
            return advice
        daemons = [one.shape for one in self._situation.snapshot.records[DaemonSet].values()]
        shapes = [*slate.shapes, *self._request.occasional_shapes, *daemons]
        modeller = Modeller(list(self._models()), shapes, self._situation.fleet.groups)
        chosen, selection = self._choose(modeller, freedoms, today, THOROUGH)
        advice.steps = self._steps(chosen, today)
        advice.bound = min(selection.bound, advice.advised.per_hour)
        if selection.is_rough:
            self._warnings.append(
                "The pods have too many sizes for the planner to pack them tightly, "
                "so the figures are rough, and other groups may save more."
            )
        advice.never_worth_buying = self._never_worth_buying(advice)
        for freedom in (Freedom.ARM, Freedom.SPOT):
            if freedom not in freedoms:
                advice.what_if[freedom] = self._what_if(modeller, freedom, advice)
        self._warn_of_minimums(advice)
        self._warn_of_limits(advice)
        self._warn_of_selectors()
        return advice

    def _mix(self, groups: Sequence[EmptyGroup], freedoms: frozenset[Freedom]) -> Mix:
        return self._slate.cheapest_mix(groups, prefer_spot=self._prefers_spot(freedoms))

    def _prefers_spot(self, freedoms: frozenset[Freedom]) -> bool:
        return self._situation.policy.up.prefer_spot or Freedom.SPOT in freedoms

    def _today(self) -> Mix:
        """Every mix must be for the same pods, so those that today's groups cannot take go."""
        freedoms, room = self._request.freedoms, len(self._slate.pods)
        mix = self._mix(self._groups, freedoms)
        if full := [
            one.group.key
            for one in self._groups
            if mix.unplaced and mix.nodes.get(one.group.key) == one.group.max_size
        ]:
            raised = [
                replace(one, group=msgspec.structs.replace(one.group, max_size=room))
                if one.group.max_size
                else one
                for one in self._groups
            ]
            if len((larger := self._mix(raised, freedoms)).unplaced) < len(mix.unplaced):
                self._groups, mix = raised, larger
                self._warnings.append(
                    f"The pods do not fit within the maximum sizes of {some(full)}, "
                    "so today's groups are taken to have no maximum."
                )
        if mix.unplaced:
            self._warnings.append(
                "Pods that no new node of today's groups would take are left out: "
                f"{some(pod.key for pod in mix.unplaced)}."
            )
            self._slate.leave_out(mix.unplaced)
            mix = self._mix(self._groups, freedoms)
        return mix

    def _models(self) -> Iterator[Model]:
        differing = []
        for one in self._groups:
            model, group = model_of(one, self._request.catalog), one.group
            if isinstance(model, str):
                self._warnings.append(f"No new group is modelled on {group.key}: {model}.")
                continue
            yield model
            if model.own_type and group.price and not group.spot:
                ratio = group.price.per_hour / model.own_type.price_per_hour
                differing += [group.key] if abs(ratio - 1) > _PRICES_DIFFER else []
        if differing:
            self._warnings.append(
                f"The catalog has other prices for the types of {some(differing)}. "
                "The saving holds only if new groups cost what the catalog says."
            )

    def _choose(
        self, modeller: Modeller, freedoms: frozenset[Freedom], today: Mix, effort: Effort
    ) -> tuple[list[NewGroup], Selection]:
        candidates = modeller.candidates(self._types, freedoms, today.per_hour)
        by_name = {one.group.key: one for one in candidates}
        offerings = self._slate.offerings([*self._groups, *candidates])
        given = [kind for kind, name in enumerate(offerings.groups) if name not in by_name]
        problem = offerings.problem
        if not self._prefers_spot(freedoms):
            spot = {one.group.key for one in (*self._groups, *candidates) if one.group.spot}
            problem = _with_spot_as_a_last_resort(offerings, given, spot)
        selection = Selection(problem, given, effort)
        kinds = selection.choose(self._request.max_groups, _LEAST_SAVING * today.per_hour)
        return [by_name[offerings.groups[kind]] for kind in kinds], selection

    def _steps(self, chosen: list[NewGroup], today: Mix) -> list[Addition]:
        """The packing problem leaves out affinity and spread, so a choice may come to nothing."""
        steps: list[Addition] = []
        for added in chosen:
            groups = [*self._groups, *(one.added for one in steps), added]
            mix = self._mix(groups, self._request.freedoms)
            if added.group.key in mix.nodes and _beats(
                mix, steps[-1].mix if steps else today, today
            ):
                steps.append(Addition(added, mix))
        return steps

    def _what_if(self, modeller: Modeller, freedom: Freedom, advice: GroupAdvice) -> Mix:
        freedoms = self._request.freedoms | {freedom}
        chosen, _ = self._choose(modeller, freedoms, advice.today, QUICK)
        mix = self._mix([*self._groups, *chosen], freedoms)
        return mix if _beats(mix, advice.advised, advice.today) else advice.advised

    def _never_worth_buying(self, advice: GroupAdvice) -> list[str]:
        groups = [*self._groups, *(step.added for step in advice.steps)]
        used = [one.group for one in groups if one.group.key in advice.advised.nodes]
        shapes = list(self._request.occasional_shapes)
        if any(group.spot for group in used):
            shapes += self._slate.shapes
        held = self._slate.shapes_held(groups, shapes)

        def is_needed(group: Group) -> bool:
            """Spot machines can run out, so they do not stand in for on-demand ones."""
            others = (held[one.key] for one in used if group.spot or not one.spot)
            return group.key in advice.advised.nodes or bool(held[group.key].difference(*others))

        return [group.key for group in advice.groups if not is_needed(group)]

    def _warn_of_input(self) -> None:
        if self._slate.elsewhere:
            pods = some(self._slate.elsewhere)
            self._warnings.append(f"Pods on nodes that are in no group are left out: {pods}.")
        self._warnings += [
            f"--exclude {pattern} matches no instance type of the catalog."
            for pattern in self._request.excluded
            if not any(_excludes(pattern, name) for name in self._request.catalog.types)
        ]

    def _warn_of_selectors(self) -> None:
        read = {shape.key: shape.selected_labels & OWN_LABELS for shape in self._slate.shapes}
        if pods := [pod.key for pod in self._slate.pods if read[pod.shape]]:
            labels = " or ".join(sorted(set[str]().union(*read.values())))
            self._warnings.append(
                f"Pods that select nodes by {labels} may be kept from every new group: "
                f"{some(pods)}. A label of your own would let them move."
            )

    def _warn_of_limits(self, advice: GroupAdvice) -> None:
        groups = [*self._groups, *(step.added for step in advice.steps)]
        if why := self._slate.why_not_allowed(groups, advice.advised):
            self._warnings.append(f"nodeherd would not buy all of the cheapest mix. It has {why}.")

    def _warn_of_minimums(self, advice: GroupAdvice) -> None:
        nodes = advice.advised.nodes
        if above := [one.key for one in advice.groups if one.min_size > nodes.get(one.key, 0)]:
            self._warnings.append(
                f"The cheapest mix has fewer nodes than the minimum sizes of {some(above)}. "
                "Lower those to save it all."
            )


def _excludes(pattern: str, instance_type: str) -> bool:
    return fnmatchcase(instance_type, pattern.lower())


def _beats(mix: Mix, other: Mix, today: Mix) -> bool:
    saves_enough = mix.per_hour <= other.per_hour - _LEAST_SAVING * today.per_hour
    return saves_enough and len(mix.unplaced) <= len(other.unplaced)


def _with_spot_as_a_last_resort(offerings: Offerings, given: list[int], spot: set[str]) -> Problem:
    """As in a scale-up, spot groups take only the pods that no other group of today can."""
    problem = offerings.problem
    is_spot = np.array([name in spot for name in offerings.groups], bool)
    has_a_choice = problem.most[[kind for kind in given if not is_spot[kind]]].any(axis=0)
    return replace(problem, most=problem.most * ~np.outer(is_spot, has_a_choice))
