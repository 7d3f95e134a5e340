import pytest
import redis

from nodeherd.model.errors import Unavailable
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod
from nodeherd.model.records import Change, Records
from nodeherd.store import events_checkpoints, events_reader, events_writer
from nodeherd.store.epoch import EpochEnded, epoch_key
from nodeherd.store.events import EventReader, EventWriter, Fenced, Position
from nodeherd.store.events_checkpoints import checkpoint_key, read_checkpoint, stream_key
from tests.support.records import NOW, node, pod, records_of


@pytest.fixture(autouse=True)
def small_bounds(monkeypatch):
    monkeypatch.setattr(events_checkpoints, "PART_RECORDS", 2)
    monkeypatch.setattr(events_reader, "PAGE_EVENTS", 3)
    monkeypatch.setattr(events_writer, "CHECKPOINT_EVENTS", 10)


class Cluster:
    """Publishes nodes n0, n1, ... as a watcher would."""

    def __init__(self, store, nodes=5):
        self.records = Records(node(f"n{index}") for index in range(nodes))
        self.writer = EventWriter(store)
        self.start = self.writer.start_epoch(self.records, NOW)

    def add(self, count=1, checkpoints=False):
        for _ in range(count):
            change = Change((node(f"n{len(self.records[Node])}"),))
            self.records.apply(change)
            self.writer.append(change, NOW)
            if checkpoints and self.writer.checkpoint_due:
                self.writer.checkpoint(self.records)


def mirrored(store):
    found = EventReader(store).read(None)
    for change in found.changes:
        found.restart.apply(change)
    return found.restart[Node]


def test_there_is_nothing_to_read_before_an_epoch(store):
    assert EventReader(store).read(None) is None


@pytest.mark.parametrize("nodes", [0, 1, 4, 5])
def test_a_late_reader_gets_the_checkpoint_and_what_followed(store, nodes):
    cluster = Cluster(store, nodes)
    cluster.add(7)
    assert mirrored(store) == cluster.records[Node]


def test_a_reader_that_keeps_up_gets_only_changes_in_one_round_trip(store, monkeypatch):
    cluster, reader = Cluster(store), EventReader(store)
    position = reader.read(None).position
    cluster.add(2)
    cluster.writer.beat(NOW + 3)

    commands, execute = [], store.redis.execute_command
    monkeypatch.setattr(
        store.redis, "execute_command", lambda *words: commands.append(words) or execute(*words)
    )
    found = reader.read(position)

    assert len(commands) == 1
    assert found.restart is None
    assert [change.puts[0].key for change in found.changes] == ["n5", "n6"]
    assert found.position == Position(cluster.start.epoch, 2)
    assert (found.epoch_started_at, found.fresh_at) == (NOW, NOW + 3)


def test_the_stream_reaches_back_to_the_checkpoint_before_last(store):
    cluster, reader = Cluster(store), EventReader(store)
    cluster.add(45, checkpoints=True)
    epoch = cluster.start.epoch

    assert store.redis.xlen(stream_key(store)) == 15
    assert reader.read(Position(epoch, 30)).restart is None
    behind = reader.read(Position(epoch, 29))
    assert (len(behind.restart[Node]), behind.checkpoint_number, len(behind.changes)) == (45, 40, 5)
    assert len(read_checkpoint(store, Position(epoch, 30))[Node]) == 35
    lasting = {key.decode() for key in store.redis.scan_iter() if store.redis.ttl(key) == -1}
    current = checkpoint_key(store, Position(epoch, 40))
    assert lasting == {epoch_key(store), stream_key(store), store.key("checkpoint-kept"), current}


def test_bytes_also_make_a_checkpoint_due(store, monkeypatch):
    monkeypatch.setattr(events_writer, "CHECKPOINT_BYTES", 300)
    cluster = Cluster(store)
    cluster.add(2)
    assert cluster.writer.checkpoint_due
    cluster.writer.checkpoint(cluster.records)
    assert not cluster.writer.checkpoint_due


def test_a_stream_without_checkpoints_does_not_grow_for_ever(store):
    cluster = Cluster(store)
    cluster.add(20)
    with pytest.raises(EpochEnded):
        cluster.add()


def test_a_checkpoint_is_unseen_until_whole_and_lets_events_pass(store):
    cluster = Cluster(store)
    cluster.add(1)
    for _ in cluster.writer.checkpoint_in_steps(cluster.records):
        cluster.add()
        assert EventReader(store).read(None).checkpoint_number == 0
    assert EventReader(store).read(None).checkpoint_number == 1
    assert mirrored(store) == cluster.records[Node]


def test_a_checkpoint_that_lost_parts_is_not_swapped_in(store):
    cluster = Cluster(store)
    cluster.add(1)
    steps = cluster.writer.checkpoint_in_steps(cluster.records)
    next(steps)
    store.redis.delete(*store.redis.keys("*draft*"))
    list(steps)
    assert EventReader(store).read(None).checkpoint_number == 0


@pytest.mark.parametrize("arrived", [True, False])
def test_an_append_that_fails_is_published_exactly_once(store, monkeypatch, arrived):
    cluster = Cluster(store)
    cluster.add()
    evalsha = store.redis.evalsha

    def time_out(*arguments):
        if arrived:
            evalsha(*arguments)
        raise redis.TimeoutError

    with monkeypatch.context() as patch:
        patch.setattr(store.redis, "evalsha", time_out)
        with pytest.raises(Unavailable):
            cluster.add()
    cluster.add()

    changes = EventReader(store).read(cluster.start).changes
    assert [change.puts[0].key for change in changes] == ["n5", "n6", "n7"]


def test_a_successor_continues_the_epoch_and_fences_the_old_writer(store):
    cluster, successor = Cluster(store), EventWriter(store)
    cluster.add(2)
    assert successor.take_over()[Node] == cluster.records[Node]

    for write in (
        lambda: cluster.writer.checkpoint(cluster.records),
        lambda: cluster.writer.beat(NOW + 1),
        cluster.add,
    ):
        with pytest.raises(Fenced):
            write()
    assert successor.append(Change(), NOW) == Position(cluster.start.epoch, 3)


@pytest.mark.parametrize("wiped", [False, True])
@pytest.mark.parametrize("attempt", [EventWriter.take_over, lambda w: w.start_epoch([], NOW)])
def test_a_writer_that_froze_after_confirming_cannot_publish(store, wiped, attempt):
    def freeze():
        Cluster(store)
        if wiped:
            store.redis.flushall()

    with pytest.raises(Fenced):
        attempt(EventWriter(store, confirm_leadership=freeze))
    assert EventReader(store).read(None) is None if wiped else len(mirrored(store)) == 5


def test_a_wipe_ends_the_epoch_and_readers_start_again(store):
    cluster = Cluster(store)
    store.redis.flushall()
    assert EventReader(store).read(cluster.start) is None
    with pytest.raises(EpochEnded):
        cluster.add()

    cluster.writer.start_epoch(cluster.records, NOW + 5)
    found = EventReader(store).read(cluster.start)
    assert found.restart[Node] == cluster.records[Node]
    assert (found.changes, found.epoch_started_at) == ([], NOW + 5)


DAMAGE = {
    "a hole": lambda server, stream, checkpoint: server.xdel(stream, "2-0"),
    "a lost end": lambda server, stream, checkpoint: server.xdel(stream, "4-0"),
    "no stream": lambda server, stream, checkpoint: server.delete(stream),
    "a stray event": lambda server, stream, checkpoint: server.xadd(stream, {"change": "?"}),
    "no checkpoint": lambda server, stream, checkpoint: server.delete(checkpoint),
    "a short checkpoint": lambda server, stream, checkpoint: server.rpop(checkpoint),
    "a garbled checkpoint": lambda server, stream, checkpoint: server.lset(checkpoint, 1, b"\1?"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_ends_the_epoch(store, damage):
    cluster = Cluster(store)
    cluster.add(4)
    DAMAGE[damage](store.redis, stream_key(store), checkpoint_key(store, cluster.start))

    assert EventReader(store).read(None) is None
    with pytest.raises(EpochEnded):
        cluster.writer.beat(None)
    cluster.writer.start_epoch(cluster.records, NOW)
    assert mirrored(store) == cluster.records[Node]
    assert store.redis.ttl(checkpoint_key(store, cluster.start)) != -1


def test_a_reader_of_another_format_waits_and_leaves_the_epoch_alone(store, monkeypatch):
    cluster = Cluster(store)
    with monkeypatch.context() as patch:
        patch.setattr(events_reader, "EPOCH_FORMAT", 0)
        assert EventReader(store).read(None) is None
    assert mirrored(store) == cluster.records[Node]


def test_pods_that_are_read_back_share_what_is_equal_in_them(store):
    written = records_of([pod(f"web-{number}", on="n1") for number in range(2)])
    EventWriter(store).start_epoch(written, 0.0)
    read = EventReader(store).read(None).restart[Pod]
    assert read == written[Pod]
    one, other = read.values()
    for part in ("shape", "node", "owner", "annotations"):
        assert getattr(one, part) is getattr(other, part)
