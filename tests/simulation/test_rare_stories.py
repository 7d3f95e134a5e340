"""Stories that few seeds tell, shrunk to the moves that matter."""

from dataclasses import replace

import pytest

from tests.simulation.setting import Setting
from tests.simulation.stories import broken_by

STORIES = {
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
}


@pytest.mark.parametrize("name", STORIES)
def test_no_promise_breaks(store, name):
    setting, story = STORIES[name]
    assert broken_by(store, story, replace(setting, reporting=False)) is None
