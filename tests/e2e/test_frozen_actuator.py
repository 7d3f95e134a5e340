import time

from nodeherd.clouds.aws import AwsCloud
from nodeherd.clouds.flags import NamedGroup
from nodeherd.clouds.settings import CloudSettings
from nodeherd.kube.cluster import KubeCluster
from nodeherd.model.actions import Outcome
from nodeherd.model.keys import PAUSES_CONFIG, RETIREMENT_MARK
from nodeherd.model.retirement import Retire
from nodeherd.store.locks import LOCK_SECONDS
from nodeherd_actuator.runner import Runner
from nodeherd_actuator.work import World
from tests.support.records import group
from tests.support.waiting import wait_for


class FreezingCluster(KubeCluster):
    """Freezes after the last check of all, with only the Node's own version left to stop it."""

    meanwhile = None

    def edit_node(self, live, edit):
        if '"terminating":true' in (edit.annotations.get(RETIREMENT_MARK) or ""):
            self.meanwhile()
        return super().edit_node(live, edit)


def test_an_actuator_that_wakes_after_the_undo_terminates_nothing(start_lab, start_services):
    lab = start_lab([group("general", target_size=1)])
    services = start_services(lab, ["watcher", "planner --scope=disrupt"])
    (action,) = wait_for(lambda: services.open_actions(Retire), "the decision")
    cloud = AwsCloud(CloudSettings(nodes=(NamedGroup("general", 0, 9),)), lab.aws, time.time)
    cluster, freezing = KubeCluster(lab.api, "kube-system"), FreezingCluster(lab.api, "kube-system")

    def runner(cluster, ahead):
        world = World(cluster, cloud, lambda: time.time() + ahead, 0.0, lambda _group: None)
        return Runner(services.store, world, lambda _wakeup: None)

    undone = []

    def undo():
        cluster.set_config(PAUSES_CONFIG, {"all": '{"version": 1}'})
        successor = runner(cluster, ahead=LOCK_SECONDS)
        undone.append(wait_for(lambda: successor.run(action.id).outcome, "the undo"))

    freezing.meanwhile = undo
    frozen = runner(freezing, ahead=0)
    wait_for(lambda: frozen.run(action.id) is None and undone, "the frozen actuator to wake")

    assert undone == [Outcome.UNDONE]
    assert lab.aws.calls_to("TerminateInstanceInAutoScalingGroup") == []
    node = cluster.node(action.intent.node).node
    assert RETIREMENT_MARK not in node.annotations
    assert not node.cordoned
