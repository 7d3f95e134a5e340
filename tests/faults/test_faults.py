"""Aims each fault at each activity under way. docs/promises.md says how to run it."""

import os

import pytest

from tests.faults.activities import ACTIVITIES
from tests.faults.faults import FAULTS

_TRIES = 3


def cases():
    """Faults take an activity's moments in turn, unless `FAULT_MOMENTS=all`."""
    for turn, fault in enumerate(FAULTS):
        for activity in ACTIVITIES:
            moments = [moment for moment in activity.moments if moment in fault.moments]
            if moments and not (fault.quick or os.environ.get("FAULT_MOMENTS") == "all"):
                moments = [moments[turn % len(moments)]]
            for moment in moments:
                name = f"{fault.name}-{activity.name}-{moment}"
                yield pytest.param(fault, activity, moment, id=name)


def aim(fault, activity, moment):
    """Whether it hit. The promises must hold either way."""
    rig = activity.rig
    rig.arrange(fault.sentinel)
    activity.prepare()
    rig.old_dump = rig.old_dump or rig.redis.dump()
    parts = fault.run(activity)
    with activity.at(moment):
        dump = rig.redis.dump()
        next(parts)
        hit = activity.is_under_way()
    next(parts)
    activity.wait_until_over()
    # A service that comes back late may yet do harm.
    rig.wait_until_ready()
    activity.wait_until_over()
    next(parts, None)
    rig.old_dump = dump
    return hit


@pytest.mark.soak
@pytest.mark.parametrize(("fault", "activity", "moment"), list(cases()))
def test_no_promise_breaks(rig, fault, activity, moment, record_property):
    assert any(aim(fault, activity(rig), moment) for _ in range(_TRIES)), "it always came too late"
    assert not [line for line in rig.services.logs() if "exception" in line]
    record_property("fault hit", activity.name)
