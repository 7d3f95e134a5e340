"""One group: its target, its instances and its Nodes, held against each other."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice, takewhile
from typing import NamedTuple

from nodeherd.model.actions import GIVING_UP, Action, CancelUnmet, Grow
from nodeherd.model.cycling_actions import Detach
from nodeherd.model.groups import CloudPoll, Group, InstanceState, Price
from nodeherd.model.grow_memory import Backoff, Launches
from nodeherd.model.keys import PAUSES_CONFIG
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.pauses import Activity, how_to_lift, pause_on
from nodeherd.model.policy import Policy
from nodeherd.model.policy.health import HealthPolicy
from nodeherd_planner.decide.fleet.census import Census
from nodeherd_planner.decide.fleet.launches import follow_launches, provision_time
from nodeherd_planner.decide.fleet.leadership import how_to_lead, why_not_leader
from nodeherd_planner.decide.fleet.local_resources import awaits_drivers, has_gpus_by_dra
from nodeherd_planner.decide.fleet.node_states import (
    NodeState,
    falls_short,
    is_terminating,
)
from nodeherd_planner.decide.fleet.prices import estimate_price
from nodeherd_planner.decide.fleet.templates import Samples, Template, make_template
from nodeherd_planner.decide.fleet.zones import follow_zones, launch_order
from nodeherd_planner.decide.snapshot import Snapshot

_SAMPLES = 5
# A mistyped target must not fill the planner's memory with imaginary nodes.
_MOST_UPCOMING = 5000
_RETRY_NOW = "If you have mended its cause, `nodeherd replay --failed` tries again now."
_PASSES = "Wait: this passes by itself."


class HeldBack(NamedTuple):
    """Why a group adds no node, and the step that would change that."""

    message: str
    remedy: str
    # When it ends with time alone.
    until: float | None = None


def all_of(causes: Sequence[HeldBack]) -> HeldBack | None:
    """In the words of the first. Waiting is no remedy while another of them would outlast it."""
    if not causes:
        return None
    if lasting := [one for one in causes if one.until is None]:
        return HeldBack(causes[0].message, lasting[0].remedy)
    return causes[0]._replace(until=max(one.until or 0.0 for one in causes))


def too_many_unready(unready: int, total: int, policy: HealthPolicy) -> bool:
    return (
        unready > policy.ok_total_unready_count
        and unready * 100 > total * policy.max_total_unready_percentage
    )


def may_have_fallen(node: Node) -> bool:
    """It seems to have been ready once. A kubelet's clock that runs ahead looks the same."""
    # Both times are in whole seconds.
    return not node.ready and node.ready_changed_at > node.created_at + 1


def state_at(
    snapshot: Snapshot, node: Node, state: NodeState, policy: HealthPolicy, now: float
) -> NodeState:
    """A young node that is not ready is starting, unless it has already served pods."""
    if state is not NodeState.UNREADY or now >= node.created_at + policy.max_node_startup_time:
        return state
    workload_pods = (pod for pod in snapshot.pods_on(node.key) if not (pod.daemon or pod.static))
    fell = may_have_fallen(node) and any(pod.running for pod in workload_pods)
    return state if fell else NodeState.STARTING


class GroupState:
    def __init__(
        self,
        snapshot: Snapshot,
        census: Census,
        group: Group,
        states: dict[str, NodeState],
        launches: Launches,
        policy: Policy,
        now: float,
    ) -> None:
        """`states` holds those of the group's nodes that are known not to be ready."""
        self.name = group.key
        self.group = group
        self._snapshot, self._policy, self._now = snapshot, policy, now
        self._members = members = census.members[self.name]
        self._all_nodes, self._census = snapshot.records[Node], census
        self.nodes = members.nodes
        self.young = tuple(takewhile(self._is_young, members.newest))

        written = snapshot.ledger.targets.get(self.name)
        removed = set(written.removed) if written else set()
        gone = self._gone(states, {census.node_by_provider_id.get(one, "") for one in removed})
        self.states = states | dict.fromkeys(gone, NodeState.LEAVING)
        self.states |= dict.fromkeys(self._still_starting(), NodeState.STARTING)
        counts = Counter(self.states.values())
        self.ready = len(self.nodes) - len(self.states)
        self.starting = counts[NodeState.STARTING]
        self.unready = counts[NodeState.UNREADY]

        self.target = self._target()
        self.unregistered = tuple(one for one in members.unregistered if one not in removed)
        # What the target counts, and no Node stands for.
        returning = self._returning(census)
        self.missing = max(0, self.target - len(self.nodes) + len(gone) + returning)
        # What limits count beside Nodes. A termination that is only promised may yet fail.
        promised = written.promised if written else {}
        doomed = sum(one in promised for one in members.unregistered)
        self.nodeless = self.missing + doomed + len(self._detaching())
        self.shortfall = max(0, self.missing - len(self.unregistered))
        self.launches = self._follow(launches)
        if self.spans_zones:
            sizes = members.zone_sizes - Counter(map(self.zone_of, gone | removed))
            by_zone = {zone: sizes[zone] for zone in group.zones}
            self.launches = follow_zones(self.launches, launches, by_zone, policy.health, now)
        patience = provision_time(group, policy.health)
        since = self.launches.unregistered_since
        self.overdue = tuple(
            one for one in self.unregistered if since[one] + patience <= self._seen_until
        )
        self.on_their_way = max(0, self.missing - self.launches.unmet - len(self.overdue))
        # How many of those a simulation holds.
        self.upcoming = min(self.on_their_way, _MOST_UPCOMING)
        self._next_zones: list[str] = []

    @cached_property
    def template(self) -> Template | None:
        """Learned from nodes that have long been ready, or failing those from younger ones."""
        newest, outdated = self._members.newest, self._members.outdated
        settled = self._serving(newest[len(self.young) :], outdated=False)
        current = settled or self._serving(self.young, outdated=False)
        current = current or self._newest(name for name in newest if name not in outdated)
        old = []
        if outdated and not settled:
            old = self._serving(newest, outdated=True)
            old = old or self._newest(name for name in newest if name in outdated)
        recent = any(name not in outdated for name in self.young)
        samples = Samples(current, bool(settled), old, recent)
        return make_template(self._snapshot, self._census, self.group, samples)

    @property
    def growing(self) -> bool:
        return bool(self.on_their_way or self.starting)

    @cached_property
    def idle_nodes(self) -> list[str]:
        return [
            name
            for name in self.nodes
            if self.states.get(name) is not NodeState.LEAVING
            and all(pod.daemon or pod.static for pod in self._snapshot.pods_on(name))
        ]

    @property
    def spans_zones(self) -> bool:
        return len(self.group.zones) > 1

    @cached_property
    def backed_off_zones(self) -> dict[str, float]:
        """Until when each zone that the cloud has skipped is not counted on."""
        rest = self._policy.health.initial_node_group_backoff_duration
        skipped = self.launches.skipped_zones.items()
        return {zone: at + rest for zone, at in skipped if self._now < at + rest}

    def zone_of(self, node: str) -> str:
        """Empty for a group that does not span zones."""
        return self._members.zones.get(node, "")

    def next_zone(self, index: int) -> str:
        """The zone of a machine that has no Node yet: first those on their way, then new ones."""
        if not self.spans_zones:
            return ""
        self._next_zones += islice(self._zone_order, max(0, index + 1 - len(self._next_zones)))
        return self._next_zones[index]

    def node_that_could_be(self, provider_id: str) -> str:
        """A Node that matches no instance by its id, and may yet be this one."""
        strangers = self._all_nodes.keys() - self._census.group_by_node.keys()
        return min((n for n in strangers if self._all_nodes[n].could_be(provider_id)), default="")

    @cached_property
    def price(self) -> Price:
        if self.group.price is not None:
            return self.group.price
        return estimate_price(self.group, self.template.node if self.template else None)

    def cost_of(self, nodes: int, on_top_of: int) -> float:
        """What so many more nodes add to the bill, for an hour. Prepaid ones add nothing."""
        unused = max(0, self.group.prepaid - on_top_of)
        return self.price.per_hour * max(0, nodes - unused)

    @property
    def backoff(self) -> Backoff | None:
        """The back-off that is in force."""
        backoff = self.launches.backoff
        return backoff if backoff and self._now < backoff.until else None

    @cached_property
    def cancelling(self) -> bool:
        intent = CancelUnmet(self.name)
        return any(action.intent == intent for action in self._snapshot.ledger.actions)

    @cached_property
    def held_back(self) -> HeldBack | None:
        """Why the group cannot grow now."""
        return all_of(list(self._all_that_holds_back()))

    @property
    def at_its_maximum(self) -> HeldBack:
        return HeldBack(
            f"at its maximum size of {self.group.max_size}",
            f"Raise the maximum size of group {self.name}.",
        )

    def _all_that_holds_back(self) -> Iterator[HeldBack]:
        records = self._snapshot.records
        if not_leader := why_not_leader(records):
            yield HeldBack(not_leader, how_to_lead(records))
        pauses = records.config(PAUSES_CONFIG)
        if pause := pause_on(pauses, Activity.SCALE_UP, self.name, self._now):
            yield HeldBack(str(pause), how_to_lift(pause, pauses), pause.until)
        if self.group.cannot_grow:
            yield HeldBack(self.group.cannot_grow, f"Mend group {self.name} in the cloud.")
        if self.backoff:
            retry = f"Wait for the back-off of group {self.name} to end. {_RETRY_NOW}"
            yield HeldBack(f"backed off: {self.backoff.message}", retry, self.backoff.until)
        # These two take seconds, and come with a back-off that outlasts them.
        elif self.cancelling:
            yield HeldBack("its failed launches are being cancelled", _PASSES)
        elif any(GIVING_UP in one.stages for one in self._grows(self._snapshot.ledger.actions)):
            yield HeldBack("its last purchase is being given up", _PASSES)
        if self.target >= self.group.max_size:
            yield self.at_its_maximum
        if not (self.group.template or self.nodes or self.template):
            learn = f"Start one node of group {self.name} by hand."
            yield HeldBack("has no template, and no node to learn one from", learn)

    @property
    def unhealthy(self) -> bool:
        return too_many_unready(self.unready, self.target, self._policy.health)

    @property
    def room(self) -> int:
        return 0 if self.held_back else self.group.max_size - self.target

    def deadlines(self) -> Iterator[float]:
        """When this state changes with time alone."""
        health = self._policy.health
        patience = provision_time(self.group, health)
        if self.backoff:
            yield self.backoff.until
        yield from self.backed_off_zones.values()
        if self.launches.asked_at is not None:
            yield self.launches.asked_at + patience
        for seen in self.launches.unregistered_since.values():
            yield seen + patience
        if self.young:
            yield self._all_nodes[self.young[-1]].created_at + health.max_node_startup_time

    def _is_young(self, name: str) -> bool:
        created_at = self._all_nodes[name].created_at
        return self._now < created_at + self._policy.health.max_node_startup_time

    def _gone(self, states: dict[str, NodeState], removed: set[str]) -> set[str]:
        """The nodes that the group's size no longer counts."""
        marked = {name for name in states if is_terminating(self._all_nodes[name])}
        removed.discard("")
        return marked | self._members.departing | (removed and removed.intersection(self.nodes))

    def _returning(self, census: Census) -> int:
        """How many Nodes are down while the cloud recreates their machines under the same ids."""
        down = (NodeState.UNREADY, NodeState.INTERRUPTED)
        return sum(
            self.states.get(census.node_by_provider_id.get(instance.provider_id, "")) in down
            for instance in (self.group.instances if self.states else ())
            if instance.state is InstanceState.ARRIVING
        )

    def _still_starting(self) -> list[str]:
        template = self.young and self.template
        if not template:
            return []
        return [
            name
            for name in self.young
            if name not in self.states
            and name not in self._members.outdated
            and self._is_incomplete(self._all_nodes[name], template.node)
        ]

    def _is_incomplete(self, node: Node, template: NodeTemplate) -> bool:
        by_dra = has_gpus_by_dra(self._snapshot, node.key)
        is_short = falls_short(node, template, self._policy.health, gpus_by_dra=by_dra)
        return is_short or awaits_drivers(self._snapshot, node, template.brings)

    def _serving(self, names: tuple[str, ...], *, outdated: bool) -> list[Node]:
        return self._newest(
            name
            for name in names
            if name not in self.states
            and (name in self._members.outdated) == outdated
            and not self._all_nodes[name].cordoned
        )

    def _newest(self, names: Iterable[str]) -> list[Node]:
        return [self._all_nodes[name] for name in islice(names, _SAMPLES)]

    @cached_property
    def _zone_order(self) -> Iterator[str]:
        launched = (self.zone_of(one) for one in self.unregistered if one not in self.overdue)
        launches = self.launches
        return chain(
            islice(filter(None, launched), self.upcoming),
            launch_order(launches.zone_sizes, self.backed_off_zones, launches.skipped_zones),
        )

    def _detaching(self) -> set[str]:
        """Members that may have been detached since the poll. Each brings a new machine."""
        ledger, poll = self._snapshot.ledger, self._snapshot.records[CloudPoll].get("cloud")
        shown_until = poll.read_at(self.name) - self._policy.health.cloud_read_lag if poll else 0.0
        return {
            intent.provider_id
            for action in (*ledger.actions, *ledger.ended)
            if isinstance(intent := action.intent, Detach)
            and intent.provider_id in self._members.instances
            and (action.ended_at is None or action.ended_at > shown_until)
        }

    def _target(self) -> int:
        read = len(self.nodes) if self.group.target_size is None else self.group.target_size
        written = self._snapshot.ledger.targets.get(self.name)
        poll = self._snapshot.records[CloudPoll].get("cloud")
        read_at = poll.read_at(self.name) if poll else 0.0
        if written and written.outranks(read, read_at, self._policy.health.cloud_read_lag):
            return written.size
        return read

    def _grows(self, actions: Iterable[Action]) -> list[Action]:
        return [a for a in actions if isinstance(a.intent, Grow) and a.intent.group == self.name]

    def _follow(self, before: Launches) -> Launches:
        return follow_launches(
            self.group,
            before,
            self.shortfall,
            self.unregistered,
            self.node_that_could_be,
            self._grows(self._snapshot.ledger.ended),
            self._policy.health,
            self._now,
            self._seen_until,
        )

    @property
    def _seen_until(self) -> float:
        fresh_at = self._snapshot.ledger.fresh_at
        if fresh_at is None or self._now - fresh_at <= self._policy.disruption.max_mirror_age:
            return self._now
        return fresh_at
