"""After a shortage, the load goes back to the cheaper spot group."""

from tests.simulation.setting import policy_with
from tests.simulation.world import FLAGS, World
from tests.support.records import group

GROUPS = [group("spot", price=0.07, spot=True), group("on-demand", price=0.2)]
# The long timers have their defaults.
SETTINGS = {name: FLAGS[name] for name in ("cloud_read_lag", "node_group_auto_discovery")}


def test_spot_is_tried_about_once_an_hour_until_it_has_room_again(store):
    policy = policy_with(**SETTINGS, prefer_spot=True, replace_with_cheaper=True)
    world = World(store, GROUPS, policy, reporting=False)
    world.aws.datacenter.run_out_of_capacity("spot", after=0)
    world.cluster.apps["web"].replicas = 8

    def running():
        return {machine.group for machine in world.aws.datacenter.machines()}

    def attempts():
        resizes = (call.params for call in world.aws.calls_to("SetDesiredCapacity"))
        return sum(
            one["AutoScalingGroupName"] == "spot" and one["DesiredCapacity"] > 0 for one in resizes
        )

    world.run(3 * 3600, pace=20)
    assert (running(), world.cluster.evicted) == ({"on-demand"}, [])
    assert 2 <= attempts() <= 4
    world.aws.datacenter.restore_capacity("spot")
    world.run(2 * 3600, pace=20)
    assert running() == {"spot"}
    assert len(world.cluster.evicted) == 8
