"""A seed gives a story. A story that breaks a promise is shrunk to the moves that matter."""

from random import Random

from structlog.testing import capture_logs

from tests.simulation.moves import MOVES, end_faults
from tests.simulation.promises import ALWAYS, Broken, unsettled
from tests.simulation.world import World

MOVES_PER_STORY = 45
LONGEST_SETTLING = 500


def story_of(seed):
    dice = Random(seed)
    # Each story leaves some kinds of move out, so that the others reach further.
    names = [name for name in MOVES if name in ("wait", "scale") or dice.random() < 0.7]
    drawn = dice.choices(names, [MOVES[name][1] for name in names], k=MOVES_PER_STORY)
    return [(name, *map(dice.choice, MOVES[name][2])) for name in drawn]


def play(store, story):
    """Returns the settled world, or raises Broken."""
    world = World(store)
    world.checks += ALWAYS
    for name, *arguments in story:
        MOVES[name][0](world, *arguments)
    end_faults(world)
    world.run(5)
    give_up_at = world.now + LONGEST_SETTLING
    while left := list(unsettled(world)):
        if world.now > give_up_at:
            raise Broken("everything settles once faults stop", left)
        world.run(4, pace=2)
        # The automatic brake waits for a person.
        end_faults(world)
    return world


def broken_by(store, story):
    try:
        with capture_logs():
            play(store, story)
    except Broken as broken:
        return broken
    return None


def shrink(store, story, promise):
    """Drops ever smaller runs of moves, for as long as the same promise breaks."""
    size = len(story) // 2
    while size:
        for start in reversed(range(0, len(story), size)):
            shorter = story[:start] + story[start + size :]
            if (broken := broken_by(store, shorter)) and broken.promise == promise:
                story = shorter
        size //= 2
    return story


def check_seed(store, seed):
    story = story_of(seed)
    if broken := broken_by(store, story):
        short = shrink(store, story, broken.promise)
        told = "".join(f"\n    {move!r}," for move in short)
        raise AssertionError(f"seed {seed}: {broken_by(store, short) or broken}{told}")
