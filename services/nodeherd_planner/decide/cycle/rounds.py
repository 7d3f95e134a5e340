"""When observers look: at each check, and again once what they found has had time to settle."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from nodeherd.model.cycling import CycleMemory, NewRequest, OutsideAutoscaler
from nodeherd_planner.decide.cycle.survey import survey
from nodeherd_planner.decide.situation import Situation

# How long a round waits for an outside autoscaler, before it is skipped.
OUTSIDE_PATIENCE = 120.0


@dataclass(frozen=True)
class Round:
    memory: CycleMemory
    wake_at: float
    requests: list[NewRequest] = field(default_factory=list)


def observe(situation: Situation, memory: CycleMemory) -> Round:
    now, policy = situation.now, situation.policy.cycle.observers
    due_at = memory.settled_at if memory.settling else memory.next_round_at
    if now < due_at:
        return Round(memory, due_at)
    found = survey(situation)
    if found.requests and not memory.settling:
        settled_at = now + policy.wait_interval
        memory = replace(memory, settling=tuple(found.requests), settled_at=settled_at)
        if now < settled_at:
            return Round(replace(memory, skipped=found.skipped), settled_at)
    due = {name: found.requests[name] for name in memory.settling if name in found.requests}
    if due and (busy := _outside_autoscaler(situation)):
        if now < (give_up_at := memory.settled_at + OUTSIDE_PATIENCE):
            # Back off, by as long again as we have waited. A new answer wakes a plan sooner.
            return Round(memory, min(now + max(now - memory.settled_at, 1.0), give_up_at))
        found.skipped |= dict.fromkeys(due, busy)
        due = {}
    next_at = now + policy.check_interval
    memory = replace(memory, next_round_at=next_at, settling=(), skipped=found.skipped)
    return Round(memory, next_at, list(due.values()))


def _outside_autoscaler(situation: Situation) -> str:
    if not situation.policy.cycle.observers.prometheus_address:
        return ""
    answer = situation.snapshot.records[OutsideAutoscaler].get("prometheus")
    return answer.busy if answer else "Prometheus has not been asked yet"
