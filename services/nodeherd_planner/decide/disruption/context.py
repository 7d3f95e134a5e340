"""The values that pass along the pipeline. A stage reads a Context, and returns what it adds."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nodeherd.model.actions import Intent
from nodeherd.model.cycling import CycleRequest, OldNode, Progress, Replacement
from nodeherd.model.disrupt_memory import DisruptMemory, Expectation
from nodeherd.model.node_verdicts import NodeVerdict
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.retirement import Cause
from nodeherd_planner.decide.disruption.admission import Budgets
from nodeherd_planner.decide.disruption.drains import Drain, DrainPolicy
from nodeherd_planner.decide.disruption.keep import Keep
from nodeherd_planner.decide.disruption.moves import Mover, Moves
from nodeherd_planner.decide.disruption.proposals import Proposal
from nodeherd_planner.decide.scale_up.purchase import place_or_buy
from nodeherd_planner.decide.situation import Situation


class Failure(Exception):
    """The disruption cannot go on, and is to be rolled back."""


@dataclass(frozen=True)
class ReplacePolicy:
    """What differs between reasons, where machines are launched before the drain."""

    # Whether each replacement is for one node, in that node's group. A rollback then gives it back.
    # Otherwise all of them are for all of the nodes, and scale-down removes any that stay unused.
    one_for_one: bool
    # The setting that limits the wait for Ready, and its value.
    timeout: Callable[[Situation], tuple[str, float]]
    # For a node whose replacements are Ready: its drain, or why it must wait. May raise Failure.
    propose_drain: Callable[["Context", "Disruption", Node], Proposal | Keep]
    # Why scale-down must leave its old nodes alone, and its new ones.
    spare: Callable[["Disruption"], tuple[Keep, Keep]]


@dataclass(frozen=True)
class Disruption:
    """Nodes that are to leave, and their replacements, as a request or the nodes' marks tell it."""

    id: str
    cause: Cause
    message: str
    nodes: tuple[OldNode, ...]
    since: float
    progress: Progress
    policy: ReplacePolicy
    request: CycleRequest | None = None
    # Why it must be rolled back.
    stopped: str = ""
    # False while this plan must leave it alone, as when our last write to it has yet to show.
    active: bool = True
    # The rest is what this plan has found. None of it is stored.
    waits_for: str = ""
    undoing: bool = False
    # Detached instances whose Nodes are gone.
    discard: tuple[str, ...] = ()

    @property
    def replacements(self) -> tuple[Replacement, ...]:
        return self.progress.replacements

    @property
    def started(self) -> tuple[OldNode, ...]:
        """The nodes that admission has let in."""
        own = tuple(one.old for one in self.replacements)
        return own if self.policy.one_for_one else self.nodes

    def replacements_for(self, old: OldNode) -> list[Replacement]:
        return [one for one in self.replacements if one.old == old or not self.policy.one_for_one]


@dataclass(frozen=True)
class Context:
    situation: Situation
    # The one scratch pad. Whoever proposes a scale-down reserves room for its pods here.
    mover: Mover
    drains: Mapping[str, Drain]
    disruptions: Mapping[str, Disruption]
    budgets: Budgets
    memory: DisruptMemory
    # Why no removal is safe at all, and why none may start in this plan.
    unsafe: Keep | None
    blocked: Keep | None
    # By node: a workload on it that has not recovered from an earlier eviction.
    unrecovered: Mapping[str, Keep]
    # What the earlier stages have decided.
    verdicts: Mapping[str, NodeVerdict]
    intents: Sequence[Intent]
    wake_times: Sequence[float]
    admitted: Sequence[Proposal] = ()
    deferred: Sequence[tuple[Proposal, Keep]] = ()
    bought: Sequence[str] = ()

    def under_way(self) -> list[Intent]:
        """The intents of the open actions, and of this plan so far."""
        return [*(one.intent for one in self.situation.snapshot.ledger.actions), *self.intents]

    def node_of(self, old: OldNode) -> Node | None:
        node = self.situation.snapshot.records[Node].get(old.name)
        return node if node and node.provider_id == old.provider_id else None

    def find_room(self, pods: Sequence[Pod], vacated: Sequence[str] = ()) -> list[str]:
        """For a preview's displaced pods. Returns the group of each node that must be bought."""
        purchase = place_or_buy(self.situation, self.mover.simulation, pods, vacated)
        placed = purchase.placed(pod for pod in pods if pod.key in purchase.placements)
        self.mover.commit(Moves(vacated, placed), under_way=True)
        return [node.group for node in purchase.nodes]

    def waiting(self, disruption: Disruption) -> list[OldNode]:
        started = set(disruption.started)
        return [old for old in disruption.nodes if old not in started and self.node_of(old)]


@dataclass(frozen=True)
class Output:
    proposals: Sequence[Proposal] = ()
    # By node. A later stage may overrule these.
    kept: Mapping[str, Keep] = field(default_factory=dict)
    disruptions: Sequence[Disruption] = ()
    intents: Sequence[Intent] = ()
    wake_times: Sequence[float] = ()
    memory: DisruptMemory | None = None
    expected: Mapping[str, Expectation] = field(default_factory=dict)
    # Only in a preview: the group of each node that the grow scope would buy for displaced pods.
    bought: Sequence[str] = ()


@dataclass(frozen=True)
class Method:
    """One reason for nodes to leave."""

    propose: Callable[[Context], Output]
    causes: tuple[Cause, ...] = ()
    drain: DrainPolicy = field(default_factory=DrainPolicy)
    replace: ReplacePolicy | None = None
