"""A seed chooses which parts of nodeherd have work, a setting for them, and a story of moves."""

from dataclasses import replace
from random import Random

from structlog.testing import capture_logs

from tests.simulation.demand import ZONES
from tests.simulation.endings import check_cycles, unsettled
from tests.simulation.guarantees import ALWAYS, Broken
from tests.simulation.machines import asked_for, is_full
from tests.simulation.moves import MOVES, Option, Part, end_faults
from tests.simulation.setting import Setting, StoryWorld, policy_with
from tests.simulation.world import FLAGS

MOVES_PER_STORY = 36
LONGEST_SETTLING = 900
PLAIN = Setting()

# What gives a part its work, so that no story leaves it idle by chance.
_OPENINGS = {
    Part.GROW: [("scale", "web", 17)],
    Part.CANCEL: [("run_out_of_capacity", 1), ("scale", "web", 22)],
    Part.UNREGISTERED: [("never_register", "cheap", 1), ("scale", "web", 17)],
    Part.INTERRUPT: [("interrupt", 0, 10)],
    Part.CYCLE: [("release_image",)],
    Part.HEAL: [("release_image",)],
    Part.PLACE: [("run_special_pods", "stateful", 1), ("run_special_pods", "large", 3)],
}
# Chance alone seldom leaves a node unready for long enough to be removed.
_LEAVE_UNREADY = [("turn_unready", 1), ("wait", 25), ("wait", 25)]
# Each of these runs of moves comes at a moment of its own.
_WORK_FOR = {
    Option.REPAIR: [_LEAVE_UNREADY, [("turn_unready", 0), ("wait", 8)]],
    Option.DAEMON_ROOM: [[("scale", "web", 8), ("wait", 25), ("add_daemon_set",)]],
    Option.SPARE_ROOM: [[("ask_for_spare_room", replicas)] for replicas in (1, 3, 6)],
}


def is_alone(seed):
    return seed % 3 == 0


def parts_of(seed):
    parts = list(Part)
    if is_alone(seed):
        return {parts[seed // 3 % len(parts)]}
    dice = Random(f"parts {seed}")
    return set(dice.sample(parts, dice.choice((2, 2, 2, 3, 3, 4, 5, len(parts)))))


def option_of(seed):
    """Every fourth story turns one on, of those to which its parts can give work."""
    parts, suited = parts_of(seed), []
    cycling = bool(parts & {Part.CYCLE, Part.HEAL})
    if not parts <= {Part.CYCLE, Part.HEAL}:
        suited += [Option.REPAIR]
    if cycling or parts & {Part.SCALE_DOWN, Part.REPLACE}:
        suited += [Option.SURGE]
    if not (cycling or Part.PLACE in parts):
        suited += [Option.DAEMON_ROOM, Option.SPARE_ROOM]
    return Random(f"option {seed}").choice(suited) if seed % 4 == 1 else None


def setting_of(seed):
    dice, parts = Random(f"setting {seed}"), parts_of(seed)
    cycling = bool(parts & {Part.CYCLE, Part.HEAL})
    only_cycling = parts <= {Part.CYCLE, Part.HEAL}
    size = dice.choice((2, 3, 4) if cycling or Part.SCALE_DOWN in parts else (1, 2))
    dear_size = dice.choice((1, 2)) if Part.REPLACE in parts else 0
    pods = (size + dear_size) * (dice.choice((1, 2)) if Part.SCALE_DOWN in parts else 3)
    at_maximum = cycling and dice.random() < 0.33
    setting = Setting(
        size=size,
        min_size=1 if at_maximum or not cycling else dice.choice((1, size)),
        max_size=size if at_maximum else 6,
        dear_size=dear_size,
        web=pods - size + 1,
        db=size - 1,
        most_nodes=10 if cycling and dice.random() < 0.7 else 8,
        budget=dice.choice((0, 0, 1, 2)),
        scaling=not (only_cycling and dice.random() < 0.5),
        scale_down=bool(parts & {Part.SCALE_DOWN, Part.REPLACE}),
        replacing=Part.REPLACE in parts,
        observed=cycling,
        concurrency=dice.choice((1, 2, 2, 3)),
        health_checks=dice.random() < 0.3,
        impatient=dice.random() < (0.5 if Part.HEAL in parts else 0.2 * (not only_cycling)),
        boot_time=dice.choice((8, 8, 16)),
        reporting=dice.random() < 0.1,
        zones=ZONES if Part.PLACE in parts or (cycling and dice.random() < 0.25) else ZONES[:1],
        parallelism=dice.choice((1, 2, 10, 10)),
        option=option_of(seed),
    )
    # A story that deletes a request also deletes its NodeGroup, and cannot take a flag back.
    plain = setting.concurrency == 1 and not (setting.health_checks or Part.HEAL in parts)
    return replace(setting, cycled_by_flag=cycling and plain)


def story_of(seed):
    dice, parts = Random(seed), parts_of(seed)
    # Each story leaves some kinds of move out, so that the others reach further.
    names = [
        name
        for name, move in MOVES.items()
        if move.weight
        and (not move.parts or move.parts & parts)
        and (name in ("wait", "scale") or dice.random() < 0.7)
    ]
    drawn = dice.choices(names, [MOVES[name].weight for name in names], k=MOVES_PER_STORY)
    story = [(name, *map(dice.choice, MOVES[name].choices)) for name in drawn]
    for opening in dict.fromkeys(tuple(_OPENINGS.get(part, ())) for part in sorted(parts)):
        at = dice.randrange(MOVES_PER_STORY // 3)
        story[at:at] = opening
    for moves in _WORK_FOR.get(option_of(seed), ()):
        at = dice.randrange(len(story))
        story[at:at] = moves
    if parts >= {Part.INTERRUPT, Part.SCALE_DOWN}:
        # At the end, a pause or a fault often keeps that node.
        story = _LEAVE_UNREADY + story if seed % 2 else story + _LEAVE_UNREADY
    return story


def play(store, story, setting=PLAIN):
    """Returns the settled world, or raises Broken."""
    world = StoryWorld(store, setting)
    world.checks += ALWAYS
    for name, *arguments in story:
        MOVES[name].play(world, *arguments)
    end_faults(world)
    waived = _settle(world)
    # The story takes each excuse away once, so that what it covered is checked after all.
    if waived and is_full(world):
        raise_the_limit(world)
        waived = _settle(world)
    if world.excused and not world.stopped:
        retry_failed_requests(world)
        waived = _settle(world)
    world.waived |= waived
    check_cycles(world)
    return world


def retry_failed_requests(world):
    """A person deletes the requests that a fault failed, so that the observer asks again."""
    for request in list(world.cluster.requests.values()):
        if request.uid in world.excused:
            world.happened["request"] += 1
            world.cluster.delete_request(request.key, request.uid)


def raise_the_limit(world):
    """A person restarts the planners with room for every pod and for a batch of replacements."""
    room = world.demand.nodes + world.setting.concurrency
    world.setting = replace(world.setting, most_nodes=asked_for(world) + room)
    world.restart_planners(policy_with(**FLAGS | world.setting.flags))


def _settle(world):
    """No one helps meanwhile. Returns the guarantees that are waived at the end."""
    world.run(5)
    give_up_at = world.now + LONGEST_SETTLING
    while True:
        broken, waived = unsettled(world)
        if broken is None:
            return waived
        if world.now > give_up_at:
            raise broken
        world.run(4, pace=4)


def play_strictly(store, story, setting=PLAIN):
    """The runner outlives a bug in a step, and only logs it."""
    with capture_logs() as logs:
        world = play(store, story, setting)
    if bugs := [line for line in logs if line.get("exc_info")]:
        raise Broken("nothing raises an unexpected error", bugs[0])
    return world


def broken_by(store, story, setting=PLAIN):
    try:
        play_strictly(store, story, setting)
    except Broken as broken:
        return broken
    return None


def shrink(store, story, setting, guarantee):
    """Drops ever smaller runs of moves, for as long as the same guarantee breaks."""
    size = len(story) // 2
    while size:
        for start in reversed(range(0, len(story), size)):
            shorter = story[:start] + story[start + size :]
            if (broken := broken_by(store, shorter, setting)) and broken.guarantee == guarantee:
                story = shorter
        size //= 2
    return story


def check_seed(store, seed):
    """Returns what it exercised. A failure tells the story, shrunk to the moves that matter."""
    story, setting = story_of(seed), setting_of(seed)
    try:
        return play_strictly(store, story, setting).exercised
    except Broken as broken:
        short = shrink(store, story, setting, broken.guarantee)
        told = "".join(f"\n    {move!r}," for move in short)
        again = broken_by(store, short, setting) or broken
        raise AssertionError(f"seed {seed}: {again}\n{setting}{told}") from None
