"""Stops one release in each phase of a disruption, and has the other finish or undo it."""

import json
import os
import subprocess
from importlib.metadata import version

import pytest

from nodeherd_cli.supervisor import NODEHERD
from tests.faults.activities import Cycle, Moment, Replacement, ScaleDown
from tests.support.released import RELEASED_VERSION, install_released

pytestmark = pytest.mark.soak

_LEAVING = (Moment.TAINT, Moment.DRAIN, Moment.TERMINATE)
_REPLACING = (Moment.RESIZE, Moment.BOOT, *_LEAVING)
PHASES = [
    pytest.param(activity, moment, id=f"{activity.name}-{moment}")
    for activity, moments in ((ScaleDown, _LEAVING), (Cycle, _REPLACING), (Replacement, _REPLACING))
    for moment in moments
]


@pytest.fixture(scope="module")
def releases(tmp_path_factory):
    """The variables that select each release, by its version."""
    released = install_released(tmp_path_factory.mktemp("released"))
    return {RELEASED_VERSION: released, version("nodeherd"): {}}


def ask(rig, release, command):
    env = os.environ | rig.lab.env | release
    return json.loads(subprocess.check_output([*NODEHERD, command, "-o", "json"], env=env))


def history_ids(rig, release):
    return {entry["id"] for entry in ask(rig, release, "history")}


# The two directions alternate, so that each test begins with the release that the last one left.
@pytest.mark.parametrize("step", [1, -1], ids=["upgrade", "rollback"])
@pytest.mark.parametrize(("kind", "moment"), PHASES)
def test_the_other_release_takes_over(rig, releases, kind, moment, step):
    (_, before), (wanted, after) = list(releases.items())[::step]
    activity = kind(rig)
    if kind is Replacement and wanted == RELEASED_VERSION:
        # That release knows no mark for a replacement, and may give its node back and begin again.
        activity.purchases += 1
    rig.arrange(release=before, **activity.flags)
    activity.prepare()
    with activity.at(moment):
        rig.retire(*rig.serving())
        assert activity.is_under_way()
    recorded = history_ids(rig, before)
    rig.switch_to(after)
    activity.wait_until_over()

    assert recorded
    assert recorded <= history_ids(rig, after)
    services = ask(rig, after, "status")["services"]
    assert wanted in {one["release"] for one in services if one["state"] == "running"}
    assert not [line for line in rig.services.logs() if "exception" in line]
