"""What must hold on any cluster. Each seed is one random cluster."""

import os
import random
import subprocess
import sys
from functools import cache

import numpy as np
import pytest

from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.pods import Disk, Pod, Shape
from nodeherd.model.records import Change, Records
from nodeherd.model.selectors import Taint
from nodeherd.model.storage import Attachment, Claim, StorageClass, Volume
from nodeherd_planner.decide.scheduling import Simulation, census, node_table, runs_on
from nodeherd_planner.decide.scheduling.refusals import Cause
from nodeherd_planner.decide.snapshot import Snapshot
from tests.support.random_cluster import THEMES, RandomCluster
from tests.support.random_volumes import EBS, FILES

each_seed = pytest.mark.parametrize("seed", range(2 * len(THEMES)))


@cache
def cluster(seed):
    return tuple(RandomCluster(seed, asked=15).records())


def shapes_of(records):
    pods = (record for record in records if isinstance(record, Pod) and not record.node)
    shapes = {record.key: record for record in records if isinstance(record, Shape)}
    return [shapes[pod.shape] for pod in pods]


def answers(simulation, shapes):
    """All that a simulation says."""
    rows = range(len(simulation))
    return {
        "nodes": [(simulation.node(row), simulation.attach_limits(row)) for row in rows],
        "free": [simulation.free(name).tolist() for name in ("cpu", "pods", "example.com/gpu")],
        "room": [simulation.room(shape).tolist() for shape in shapes],
        "shares": simulation.free_shares().tolist(),
        "refusals": [[simulation.refusal(shape, row) for row in rows[::2]] for shape in shapes],
        "entangled": sorted(simulation.entangled(shapes)),
    }


def said_by(snapshot, shapes):
    pods = [snapshot.pods_on(name) for name in [*snapshot.node_names(), "gone"]]
    return pods, snapshot.unbound_pods(), answers(Simulation(snapshot), shapes)


def random_change(dice, records, pool):
    """Puts from the pool, whose keys repeat, and deletes. A shape goes with its last pod."""
    shapes = {record.key: record for record in pool if isinstance(record, Shape)}
    puts = dice.sample([record for record in pool if not isinstance(record, Shape)], 12)
    puts = [shapes[record.shape] for record in puts if isinstance(record, Pod)] + puts
    after = Records([*records, *puts])
    doomed = dice.sample([record for record in after if not isinstance(record, Shape)], 3)
    used = {pod.shape for pod in after[Pod].values() if pod not in doomed}
    doomed += [shape for key, shape in after[Shape].items() if key not in used]
    return Change(tuple(puts), tuple((type(record).__name__, record.key) for record in doomed))


def meddle(dice, simulation, snapshot, shapes, steps=25):
    """Random changes of every kind that a plan makes."""
    for _ in range(steps):
        row, shape = dice.randrange(len(simulation)), dice.choice(shapes)
        other = simulation.node(dice.randrange(len(simulation)))
        match dice.randrange(12):
            case 0 | 1:
                template = NodeTemplate(other.allocatable, other.labels, other.taints)
                simulation.add_node(f"new-{len(simulation)}", template, [shape], {EBS: 2})
            case 2:
                simulation.overlay(row, labels=other.labels, allocatable=other.allocatable)
            case 3:
                simulation.taint(row, Taint("spot", "NoSchedule"))
            case 4:
                simulation.drain(row)
            case 5:
                simulation.hold(dice.choice(snapshot.unbound_pods()))
            case 6:
                name = simulation.node(row).key
                simulation.place(shape, row, 2)
                simulation.lift_pod(Pod("default/lifted", "uid", shape.key, name))
            case _:
                simulation.place(shape, row)
        simulation.accepts(dice.choice(shapes))


@each_seed
def test_a_snapshot_kept_by_events_answers_as_a_rebuilt_one(seed):
    dice, shapes = random.Random(seed), shapes_of(cluster(seed))
    pool = [*cluster(seed), *cluster(seed + len(THEMES))]
    kept = Snapshot(Records(cluster(seed)))
    for _ in range(10):
        shuffled = list(kept.records)
        dice.shuffle(shuffled)
        assert said_by(kept, shapes) == said_by(Snapshot(Records(shuffled)), shapes)
        kept.apply(random_change(dice, kept.records, pool))


@pytest.mark.parametrize("kind", [Pod, Claim, Volume, StorageClass, Attachment])
def test_attached_volumes_follow_each_record_that_they_come_from(kind):
    def volumes_left(snapshot):
        simulation = Simulation(snapshot)
        rows = range(len(simulation))
        for row in rows:
            simulation.overlay(row, attach_limits={EBS: 50, FILES: 50})
        return [simulation.refusal(shape, row).available for shape in greedy for row in rows]

    greedy = [
        Shape(inline_disks=tuple(Disk(driver, str(n)) for n in range(51))).keyed()
        for driver in (EBS, FILES)
    ]
    kept, seen = Snapshot(Records(cluster(4))), set()
    for record in list(kept.records[kind].values()):
        for change in (Change(deletes=((kind.__name__, record.key),)), Change((record,))):
            seen.add(tuple(volumes_left(kept)))
            kept.apply(change)
            assert volumes_left(kept) == volumes_left(Snapshot(Records(kept.records)))
    assert len(seen) > 1


@each_seed
def test_indexes_keep_nothing_of_deleted_records(seed):
    snapshot = Snapshot(Records(cluster(seed)))
    said_by(snapshot, shapes_of(cluster(seed)))
    snapshot.apply(Change(deletes=tuple((type(r).__name__, r.key) for r in cluster(seed))))
    indexes = snapshot.indexes
    parts = [indexes, indexes.census, indexes.disks, indexes._usage, indexes._slots]
    parts += [indexes.census._anti_affinities, indexes.census._tallied]
    tables = {name: t for part in parts for name, t in vars(part).items() if isinstance(t, dict)}
    assert len(tables) > 10
    assert [name for name, table in tables.items() if table] == []


@each_seed
def test_rollback_restores_everything_and_the_snapshot_never_changes(seed):
    dice, shapes = random.Random(seed), shapes_of(cluster(seed))
    snapshot = Snapshot(Records(cluster(seed)))
    simulation, stages = Simulation(snapshot), []
    for _ in range(3):
        stages.append((simulation.mark(), answers(simulation, shapes)))
        meddle(dice, simulation, snapshot, shapes)
    assert answers(simulation, shapes) != stages[0][1] == answers(Simulation(snapshot), shapes)
    for mark, before in reversed(stages):
        for _ in range(2):
            meddle(dice, simulation, snapshot, shapes, steps=5)
            simulation.rollback(mark)
            assert answers(simulation, shapes) == before


def after_meddling(seed):
    snapshot, shapes = Snapshot(Records(cluster(seed))), shapes_of(cluster(seed))
    simulation = Simulation(snapshot)
    meddle(random.Random(seed), simulation, snapshot, shapes)
    return answers(simulation, shapes)


@each_seed
def test_the_size_of_the_caches_changes_no_answer(seed, monkeypatch):
    roomy = after_meddling(seed)
    monkeypatch.setattr(census, "KEPT_TALLIES", 1)
    monkeypatch.setattr(node_table, "KEPT_COLUMNS", 1)
    assert after_meddling(seed) == roomy


def test_the_hash_seed_changes_no_answer(pytestconfig):
    script = (
        "from tests.planner.scheduling.test_properties import *;"
        "print([after_meddling(seed) for seed in range(len(THEMES))])"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            cwd=pytestconfig.rootpath,
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
        )
        for hash_seed in ("1", "2")
    )
    assert b"Refusal" in first
    assert first == second


@each_seed
def test_room_is_how_many_copies_are_accepted_one_after_another(seed):
    simulation, enough = Simulation(Snapshot(Records(cluster(seed)))), 6
    for shape in shapes_of(cluster(seed)):
        for row, room in enumerate(simulation.room(shape)):
            mark, placed = simulation.mark(), 0
            while placed < enough and simulation.accepts(shape)[row]:
                simulation.place(shape, row)
                placed += 1
            simulation.rollback(mark)
            assert placed == min(room, enough)


@each_seed
def test_lifted_pods_count_as_deleted_ones_do(seed):
    snapshot, shapes = Snapshot(Records(cluster(seed))), shapes_of(cluster(seed))
    lifted = [pod for name in snapshot.node_names() for pod in snapshot.pods_on(name)][::2]
    simulation = Simulation(snapshot)
    answers(simulation, shapes[::2])
    for pod in lifted:
        simulation.lift_pod(pod)
    without = Snapshot(Records(record for record in cluster(seed) if record not in lifted))
    assert answers(simulation, shapes) == answers(Simulation(without), shapes)


@each_seed
def test_a_probe_answers_as_an_added_node_and_leaves_no_trace(seed):
    simulation, shapes = Simulation(Snapshot(Records(cluster(seed)))), shapes_of(cluster(seed))
    before, like = answers(simulation, shapes), simulation.node(0)
    new = NodeTemplate(like.allocatable, like.labels, like.taints), shapes[:1], {EBS: 1}
    probed = simulation.probe(shapes, *new)
    assert answers(simulation, shapes) == before
    row = simulation.add_node("a new node", *new)
    assert probed == [simulation.refusal(s, row) or simulation.room(s)[row] for s in shapes]


@each_seed
def test_a_shape_that_is_not_entangled_ignores_pods_on_other_nodes(seed):
    simulation, shapes = Simulation(Snapshot(Records(cluster(seed)))), shapes_of(cluster(seed))
    entangled = simulation.entangled(shapes)
    loners = [shape for shape in shapes if shape.key not in entangled]
    before = [simulation.room(shape)[1:] for shape in loners]
    for shape in shapes:
        simulation.place(shape, 0)
    assert np.array_equal([simulation.room(shape)[1:] for shape in loners], before)


@pytest.mark.parametrize("seed", [1, 3, 7])
def test_runs_on_agrees_with_the_rules_for_labels_and_taints(seed):
    records = Records(cluster(seed))
    simulation = Simulation(Snapshot(records))
    for node in [node for node in records[Node].values() if not node.cordoned]:
        for shape in records[Shape].values():
            refusal = simulation.refusal(shape, simulation.row_of(node.key))
            unwanted = refusal is not None and refusal.cause in (Cause.NODE_AFFINITY, Cause.TAINT)
            assert runs_on(shape, node) != unwanted


@each_seed
def test_one_node_answers_as_it_does_among_all(seed):
    dice, shapes = random.Random(seed), shapes_of(cluster(seed))
    snapshot = Snapshot(Records(cluster(seed)))
    simulation = Simulation(snapshot)
    for _ in range(2):
        for shape in shapes:
            alone = [simulation.room_on(shape, row) for row in range(len(simulation))]
            assert alone == simulation.room(shape).tolist()
        meddle(dice, simulation, snapshot, shapes)
