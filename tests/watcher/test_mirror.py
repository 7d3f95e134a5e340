from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from nodeherd.model.groups import CloudPoll, Group
from nodeherd.model.keys import RETIREMENT_MARK
from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd.model.records import Change, Records
from nodeherd_watcher.mirror import Mirror
from tests.support.records import NOW, group, node, pod, records_of

names = st.sampled_from("abcde")
steps = st.one_of(st.tuples(names, st.sampled_from([None, 1, 2, 3])), st.just("take"))


@given(st.lists(steps, max_size=60))
def test_a_reader_always_has_exactly_the_shapes_of_its_pods(story):
    mirror, reader, truth = Mirror(Records()), Records(), {}
    for step in [*story, "take", "take", "take"]:
        if step == "take":
            with patch("nodeherd_watcher.mirror.BATCH_OBJECTS", 2):
                change = mirror.take().change
            for put in change.puts:
                assert reader[type(put)].get(put.key) != put
                assert not isinstance(put, Pod) or put.shape in reader[Shape]
                reader.apply(Change((put,)))
            reader.apply(Change(deletes=change.deletes))
            assert set(reader[Shape]) == {each.shape for each in reader[Pod].values()}
        else:
            name, cpu = step
            truth[name] = pod(name, cpu) if cpu else ()
            mirror.report(Pod, f"default/{name}", truth[name])
    assert reader[Pod] == records_of([each for each in truth.values() if each])[Pod]


def test_what_alters_no_record_wakes_nobody():
    mirror = Mirror(records_of(node("n1")))
    mirror.report(Node, "n1", [node("n1", ready=False)])
    mirror.report(Node, "n1", [node("n1")])
    mirror.report(Pod, "default/brief", pod("brief"))
    mirror.report(Pod, "default/brief", ())
    assert not mirror.wait(0)


def test_a_list_also_removes_what_was_not_yet_published():
    mirror = Mirror(records_of(node("kept"), node("old")))
    mirror.report(Node, "new", [node("new")])
    mirror.remove_where(Node, lambda key: key != "kept")
    assert mirror.take().change == Change(deletes=(("Node", "old"),))


def test_a_poll_is_never_split_and_holds_only_changed_groups(monkeypatch):
    monkeypatch.setattr("nodeherd_watcher.mirror.BATCH_OBJECTS", 1)
    mirror = Mirror(records_of(group("same"), group("grown"), group("gone")))
    groups = [group("same"), group("grown", target_size=3), group("new")]

    mirror.report_poll(groups, CloudPoll(NOW))
    batch = mirror.take()
    assert batch.change == Change((*groups[1:], CloudPoll(NOW)), ((Group.__name__, "gone"),))
    assert not batch.is_bare_poll

    mirror.report_poll(groups, CloudPoll(NOW + 10))
    assert mirror.take().is_bare_poll


def test_a_batch_names_what_calls_for_haste():
    known = node("n1", provider_id="aws:///a/i-1")
    mirror = Mirror(records_of(known, pod("waiting")))
    mirror.report(Node, "n1", [node("n1", provider_id=known.provider_id, ready=False)])
    mirror.report(Node, "n2", [node("n2", provider_id="aws:///a/i-2")])
    mirror.report(Pod, "default/waiting", pod("waiting", unschedulable="still no room"))
    mirror.report(Pod, "default/new", pod("new"))
    batch = mirror.take()
    assert batch.new_provider_ids == ["aws:///a/i-2"]
    assert batch.newly_unschedulable == ["default/new"]
    assert not batch.marks_changed

    for records in ([node("n1", annotations={RETIREMENT_MARK: "{}"})], ()):
        mirror.report(Node, "n1", records)
        assert mirror.take().marks_changed
