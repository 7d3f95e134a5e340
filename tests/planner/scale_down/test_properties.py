"""What holds for any cluster, and for plans that are played out one after another."""

from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodeherd.model.actions import Grow, Outcome
from nodeherd.model.groups import Group
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.retirement import Retire
from tests.support.records import flatten, group, node, pod, records_of
from tests.support.shrinking import World, disrupt, pdb, preview, removed

SIZES = {"small": (4, 0.2), "medium": (8, 0.3), "large": (16, 0.9)}


@st.composite
def clusters(draw, most_nodes=8):
    parts = [
        group(name, cpu, "64Gi", price, min_size=draw(st.integers(0, 2)))
        for name, (cpu, price) in SIZES.items()
    ]
    pools = draw(st.lists(st.sampled_from(sorted(SIZES)), min_size=2, max_size=most_nodes))
    for n, pool in enumerate(pools):
        free = SIZES[pool][0] * 1000
        parts.append(node(f"n{n}", pool, SIZES[pool][0], "64Gi"))
        for m, cpu in enumerate(
            draw(st.lists(st.sampled_from([300, 900, 1900, 3000]), max_size=3))
        ):
            if (free := free - cpu) >= 0:
                parts.append(pod(f"web-{n}-{m}", f"{cpu}m", on=f"n{n}", labels={"app": "web"}))
    return parts


@settings(max_examples=80)
@given(clusters(), st.integers(0, 12), st.integers(0, 8), st.booleans(), st.booleans())
def test_removals_share_no_room_and_break_no_limit(parts, allowed, budget, cheaper, live):
    flags = {"disruption_budget": [str(budget)], "replace_with_cheaper": cheaper}
    parts = [*parts, pod("pending", 2), pdb("web", allowed)]
    made = disrupt(parts, max_drain_parallelism=10, **flags) if live else preview(parts, **flags)
    records, gone = records_of(parts), set(removed(made))
    assert [v.node for v in made.nodes] == sorted(records[Node])
    assert all(v.message for v in made.nodes)

    places = {v.pod: v.node for v in made.pods}
    places |= {key: to for v in made.nodes if v.node in gone for key, to in v.moves.items()}
    load = Counter()
    for one in records[Pod].values():
        load[places.get(one.key, one.node)] += records[Shape][one.shape].requests["cpu"]
    assert not gone & set(load)
    for name in filter(None, load):
        pool = records[Node][name].labels["pool"] if name in records[Node] else name.split("-")[0]
        assert load[name] <= SIZES[pool][0] * 1000

    assert len(gone) <= budget
    evicted = Counter(one.node for one in records[Pod].values() if one.node in gone)
    assert evicted.total() <= allowed or (len(evicted) == 1 and allowed > 0)
    for name, found in records[Group].items():
        members = {key for key, one in records[Node].items() if one.labels["pool"] == name}
        assert len(members - gone) >= min(found.min_size, len(members))


@settings(max_examples=25)
@given(clusters(), st.randoms(use_true_random=False))
def test_the_order_of_the_input_does_not_matter(parts, random):
    shuffled = list(flatten(parts))
    random.shuffle(shuffled)
    for make in (preview, disrupt):
        assert make(shuffled, replace_with_cheaper=True) == make(parts, replace_with_cheaper=True)


@pytest.mark.parametrize("cheaper", [False, True])
@settings(max_examples=12)
@given(clusters(most_nodes=6))
def test_a_steady_workload_comes_to_rest(cheaper, parts):
    world = World(parts, replace_with_cheaper=cheaper)
    before = hourly(world)
    world.run(3 * 3600, step=150)
    world.history.clear()
    world.run(3 * 3600, step=600)
    assert (world.history, world.actions) == ([], {})
    assert all(one.node for one in world.records[Pod].values())
    assert hourly(world) <= before


def hourly(world):
    return round(sum(SIZES[one.labels["pool"]][1] for one in world.records[Node].values()), 6)


@pytest.mark.parametrize(
    ("budget", "flags"),
    [
        ([], {}),
        ([], {"max_drain_parallelism": 10, "scale_down_unneeded_time": "0s"}),
        ([pdb("web", 1, desired_healthy=9)], {"max_drain_parallelism": 10}),
    ],
)
def test_ten_nodes_end_at_three_under_a_scheduler_that_spreads(budget, flags):
    pods = [pod(f"web-{n}", "900m", on=f"n{n}", labels={"app": "web"}) for n in range(10)]
    world = World(group(), [node(f"n{n}") for n in range(10)], pods, budget, **flags)
    world.run(1200, step=10)
    assert len(world.records[Node]) == 3
    assert world.did(Grow) == []
    assert world.evictions == len(world.did(Retire)) == 7
    assert {action.outcome for action in world.ended} == {Outcome.DONE}
