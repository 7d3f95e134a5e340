"""PreferNoSchedule taints, which steer the scheduler away from nodes that are to go."""

import zlib
from collections.abc import Collection, Iterable, Sequence

from nodeherd.model.actions import SoftTaint
from nodeherd.model.nodes import Node
from nodeherd.model.selectors import Taint
from nodeherd_planner.decide.situation import Situation

# The same request is not made again sooner: the mirror may not show the first yet.
ASK_AGAIN_AFTER = 60.0

# When a request was made, and its digest.
Asked = tuple[float, int]


def soft_taint_request(
    situation: Situation,
    key: str,
    wanted: Sequence[str],
    owned: Iterable[str],
    limit: int,
) -> SoftTaint | None:
    """The next changes that leave the taint on `wanted`, and on no other node of `owned`."""
    nodes = situation.snapshot.records[Node]
    staying: Collection[str] = set(wanted)
    off = [name for name in owned if name not in staying and nodes[name].has_taint(key)][:limit]
    on = [name for name in wanted if not nodes[name].has_taint(key)][: limit - len(off)]
    taint = Taint(key, "PreferNoSchedule", str(int(situation.now)))
    return SoftTaint(taint, tuple(on), tuple(off)) if on or off else None


def ask_once(
    situation: Situation, request: SoftTaint, asked: Asked | None
) -> tuple[list[SoftTaint], Asked | None]:
    """The request, unless another is being carried out or the same was just made."""
    digest = zlib.crc32(repr((request.on, request.off)).encode())
    busy = any(
        isinstance(action.intent, SoftTaint) and action.intent.taint.key == request.taint.key
        for action in situation.snapshot.ledger.actions
    )
    if busy or (asked and asked[1] == digest and situation.now < asked[0] + ASK_AGAIN_AFTER):
        return [], asked
    return [request], (situation.now, digest)
