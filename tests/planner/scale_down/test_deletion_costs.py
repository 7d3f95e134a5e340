"""Which pods get a deletion cost, and in what order of nodes."""

import pytest
from msgspec.structs import replace

from nodeherd.model.actions import Action, Outcome
from nodeherd.model.cycling_actions import Annotate
from nodeherd.model.keys import DELETION_COST, DELETION_COSTS, HOSTNAME
from nodeherd.model.pods import Owner, Spread
from nodeherd.model.selectors import Requirement
from tests.support.records import NOW, group, node, pod
from tests.support.shrinking import disrupt, intents

ON = {"set_pod_deletion_cost": True, "scale_down_unneeded_time": "10m"}
NODES = [group(), node("n1"), node("n2")]


def replicas(app, cpu="1200m", **fields):
    return [pod(f"{app}-{n}", cpu, on=f"n{n}", **fields) for n in (1, 2)]


def costs(made):
    return {
        one.pod.removeprefix("default/"): one.cost
        for i in intents(made, Annotate)
        for one in i.costs
    }


def test_all_replica_sets_get_the_same_order_of_nodes():
    cluster = [NODES, replicas("web"), replicas("api")]
    assert not costs(disrupt(cluster))
    found = costs(disrupt(cluster, **ON))
    assert found["web-1"] == found["api-1"] != found["web-2"] == found["api-2"]


def test_an_unneeded_node_comes_first_and_a_prepaid_one_last():
    reserved = [group("reserved", prepaid=1), node("n3", "reserved"), pod("web-3", 3, on="n3")]
    found = costs(
        disrupt(NODES, pod("web-1", 3, on="n1"), pod("web-2", 1, on="n2"), reserved, **ON)
    )
    assert sorted(found, key=lambda name: int(found[name])) == ["web-2", "web-1", "web-3"]


@pytest.mark.parametrize(
    "pods",
    [
        pytest.param(replicas("web")[:1], id="a lone replica"),
        pytest.param(replicas("db", owner=Owner("StatefulSet", "db")), id="a StatefulSet"),
        pytest.param(
            replicas("web", spread=(Spread(HOSTNAME, 1, (Requirement("app", "Exists"),)),)),
            id="spread",
        ),
        pytest.param(
            [pod("web-1", on="n1", annotations={DELETION_COST: "-1"}), pod("web-2", on="n2")],
            id="someone else's order",
        ),
    ],
)
def test_some_workloads_are_left_alone(pods):
    assert not costs(disrupt(NODES, pods, **ON))


def test_a_cost_is_written_once_and_removed_when_the_setting_is_turned_off():
    first = disrupt(NODES, replicas("web", 3), **ON)
    written = [
        pod(name, 3, on=f"n{name[-1]}", annotations=dict.fromkeys(DELETION_COSTS, cost))
        for name, cost in costs(first).items()
    ]
    later = {"memory": first.memory, "now": NOW + 600}
    assert not costs(disrupt(NODES, written, **later, **ON))
    assert costs(disrupt(NODES, written, **later)) == {"web-1": None, "web-2": None}


def test_a_refused_write_is_not_repeated_for_ten_minutes():
    [write] = intents(disrupt(NODES, replicas("web", 3), **ON), Annotate)
    failed = replace(Action("a", write, "", NOW), outcome=Outcome.FAILED, ended_at=NOW)
    for after, tries in ((599, False), (600, True)):
        made = disrupt(
            NODES, replicas("web", 3), now=NOW + after, ledger={"ended": (failed,)}, **ON
        )
        assert bool(costs(made)) == tries
