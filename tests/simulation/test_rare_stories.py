"""Stories that few seeds tell, shrunk to the moves that matter."""

from dataclasses import replace

import pytest

from tests.simulation.cycle_stories import busy_group
from tests.simulation.demand import ZONES
from tests.simulation.moves import Option
from tests.simulation.setting import Setting
from tests.simulation.stories import broken_by

STORIES = {
    "a node that was left detached is cycled even if its stand-in is cycled too": (
        Setting(
            size=3,
            max_size=3,
            dear_size=2,
            web=13,
            db=2,
            most_nodes=10,
            replacing=True,
            observed=True,
        ),
        [
            ("wait", 8),
            ("release_image",),
            ("never_register", "cheap", 1),
            ("wait", 13),
            ("request_cycle",),
            ("run_pinned_pods", 2),
            ("scale", "web", 17),
        ],
    ),
    "a throttled removal makes no room under the limit on nodes": (
        Setting(dear_size=1, web=6, replacing=True, boot_time=8),
        [
            ("stall", 1, 5, 10),
            ("never_register", "cheap", 1),
            ("scale", "web", 17),
            ("wait", 13),
            ("throttle", "TerminateInstance*", 4),
            ("stall", 0, 34, 45),
            ("wait", 5),
            ("stall", 1, 8, 45),
            ("wait", 25),
            ("scale", "web", 5),
            ("wait", 5),
            ("land_pinned_pod_behind_next_approval",),
            ("wait", 5),
            ("scale", "db", 3),
            ("wait", 3),
            ("scale", "db", 17),
            ("scale", "web", 9),
        ],
    ),
    "machines that a blind watcher has not seen are not late": (
        Setting(web=3, scale_down=False),
        [("scale", "web", 17), ("wait", 13), *[("blind_watcher", 90), ("wait", 80)] * 2],
    ),
    "detaching and a purchase share the limit on nodes": (
        Setting(
            size=2,
            max_size=2,
            dear_size=1,
            web=8,
            db=1,
            replacing=True,
            observed=True,
            concurrency=3,
            boot_time=8,
        ),
        [
            ("lose_cloud_reply", "SetDesiredCapacity"),
            ("release_image",),
            ("scale", "web", 17),
            ("lose_double_and_delay_tasks", 0.3, 1, 0),
            ("lose_cloud_reply", "SetDesiredCapacity"),
            ("scale", "db", 5),
            ("wait", 13),
            ("wait", 1),
            ("run_pinned_pods", 3),
        ],
    ),
    "a node that is still starting does not count toward the minimum": (
        Setting(size=4, min_size=4, web=1, db=3, most_nodes=0),
        [
            ("wait", 5),
            ("scale", "web", 14),
            ("wait", 5),
            ("scale", "web", 2),
            ("scale", "db", 5),
            ("wait", 25),
        ],
    ),
    "a termination whose reply is lost is not made up for on a stale read": (
        Setting(
            size=4,
            max_size=4,
            web=5,
            db=3,
            most_nodes=0,
            budget=2,
            observed=True,
            concurrency=1,
            health_checks=True,
            boot_time=8,
        ),
        [
            ("stale_reads", 2.5),
            ("wait", 2),
            ("wipe_redis",),
            ("release_image",),
            ("wait", 1),
            ("lose_reply", 0, 12),
            ("lose_reply", 5, 7),
            ("wipe_redis",),
            ("wait", 25),
            ("wait", 13),
            ("wipe_redis",),
            ("scale", "web", 9),
            ("lose_cloud_reply", "TerminateInstance*"),
            ("lose_reply", 3, 15),
            ("wait", 25),
        ],
    ),
    "a cycle at its group's maximum waits for a throttled removal": (
        Setting(size=4, web=1, db=3, observed=True, boot_time=8),
        [
            ("release_image",),
            ("scale", "web", 17),
            ("wait", 13),
            ("wait", 13),
            ("throttle", "TerminateInstance*", 4),
            ("wait", 25),
        ],
    ),
    "a node that healing left outside its group is cycled by the next request": (
        busy_group(size=2, min_size=1, max_size=2, web=5, db=1, concurrency=1, boot_time=8),
        [("release_image",), ("refuse_cloud_writes", "TerminateInstance*", 60), ("wait", 60)],
    ),
    "a request waits out a short stock-out": (
        busy_group(size=2, min_size=1, web=5, db=1, concurrency=1, boot_time=8),
        [("run_out_of_capacity", 0), ("release_image",), ("wait", 40)],
    ),
    "a cycle leaves no zone without a node": (
        busy_group(size=3, min_size=1, web=5, db=1, concurrency=1, zones=ZONES, boot_time=8),
        [("run_special_pods", "stateful", 1), ("wait", 2), ("release_image",)],
    ),
    "a cycle leaves its zones even": (
        busy_group(size=3, min_size=1, web=5, db=1, concurrency=2, zones=ZONES, boot_time=8),
        [("release_image",)],
    ),
    "one workload that does not return pauses nothing": (
        Setting(size=2, max_size=2, dear_size=None, web=2, impatient=True),
        [("wait", 20), ("scale", "web", 9), ("wait", 40)],
    ),
    "a wipe during a cheaper replacement buys nothing twice": (
        Setting(dear_size=1, web=8, replacing=True, boot_time=60),
        [("wait", 20), ("wipe_redis",), ("wait", 60)],
    ),
    "a denied termination empties one node at most": (
        Setting(size=6, web=6, parallelism=1, dear_size=None),
        [("refuse_cloud_writes", "TerminateInstance*", 60), ("wait", 50), ("scale", "web", 22)],
    ),
    "a throttled termination still takes its turn": (
        Setting(size=3, parallelism=1),
        [("throttle", "TerminateInstance*", 4), ("wait", 25)],
    ),
    "the substitute for a node that is repaired at the minimum serves its pods": (
        Setting(web=3, zones=ZONES, scale_down=False, boot_time=8, option=Option.REPAIR),
        [("wait", 5), ("turn_unready", 1), ("wait", 25)],
    ),
    "healing takes its annotation off once node patches are allowed again": (
        Setting(
            size=4,
            zones=ZONES,
            web=9,
            db=3,
            most_nodes=10,
            budget=1,
            scaling=False,
            scale_down=False,
            observed=True,
            concurrency=3,
            option=Option.SURGE,
        ),
        [
            ("wait", 8),
            ("release_image",),
            ("wait", 25),
            ("refuse_api_writes", "node patch", 20),
            ("wait", 13),
        ],
    ),
    "protection that a frozen worker sets late is lifted": (
        Setting(size=4, dear_size=1, web=7, db=3, parallelism=2, replacing=True, boot_time=8),
        [
            ("lose_reply", 4, 11),
            ("run_out_of_capacity", 1),
            ("scale", "web", 22),
            ("wait", 8),
            ("stall", 1, 11, 45),
            ("wait", 13),
        ],
    ),
    "a node whose replacement is gone waits for the permission to attach": (
        Setting(
            size=4,
            max_size=4,
            web=9,
            db=3,
            most_nodes=10,
            budget=2,
            scale_down=False,
            observed=True,
            impatient=True,
            boot_time=8,
        ),
        [
            ("never_register", "cheap", 1),
            ("release_image",),
            ("wait", 25),
            ("wait", 25),
            ("refuse_cloud_writes", "*tachInst*", 60),
            ("wait", 13),
        ],
    ),
    "a late action does not bring back a deleted request": (
        Setting(
            size=3,
            max_size=3,
            web=7,
            db=2,
            budget=1,
            scale_down=False,
            observed=True,
            health_checks=True,
            boot_time=8,
        ),
        [
            ("release_image",),
            ("wait", 8),
            ("blind_watcher", 20),
            ("lose_double_and_delay_tasks", 0, 1, 0.4),
            ("wait", 1),
            ("wait", 25),
            ("lose_double_and_delay_tasks", 0.3, 0.5, 0.4),
            ("wait", 8),
            ("stop_requests", "delete"),
        ],
    ),
    "healing keeps the replacement of a node that has vanished in mid-drain": (
        Setting(
            size=4,
            max_size=4,
            web=1,
            db=3,
            budget=2,
            observed=True,
            health_checks=True,
            impatient=True,
            boot_time=8,
        ),
        [
            ("release_image",),
            ("wait", 8),
            ("interrupt", 0, 10),
            ("wait", 3),
            ("interrupt", 10, 10),
            ("wait", 2),
            ("stop_requests", "by Slack"),
            ("wait", 25),
        ],
    ),
    "a node that is left outside its group loses its soft taint": (
        Setting(
            size=2,
            max_size=2,
            dear_size=1,
            web=8,
            db=1,
            most_nodes=10,
            budget=2,
            replacing=True,
            observed=True,
            health_checks=True,
            boot_time=8,
            option=Option.SURGE,
        ),
        [
            ("scale", "web", 5),
            ("release_image",),
            ("wait", 25),
            ("wait", 2),
            ("scale", "web", 14),
            ("stop_requests", "delete"),
        ],
    ),
}


@pytest.mark.parametrize("name", STORIES)
def test_no_guarantee_breaks(store, name):
    setting, story = STORIES[name]
    assert broken_by(store, story, replace(setting, reporting=False)) is None
