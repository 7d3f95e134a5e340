import threading
from unittest.mock import Mock

import pytest

from nodeherd.model.errors import Forbidden
from nodeherd.model.policy.cycling import ObserverPolicy
from nodeherd.model.records import Records
from nodeherd_watcher.cycling import cycling_sources
from nodeherd_watcher.mirror import Mirror


def test_each_watch_that_is_forbidden_says_how_to_go_on():
    api = Mock(**{"pages.side_effect": Forbidden("cannot list it")})
    sources = cycling_sources(api, Mirror(Records()), ObserverPolicy())
    assert len(sources) == 4
    for source in sources.values():
        with pytest.raises(Forbidden, match=r"cannot list it\..* grant that, .*--cycling=false"):
            source.step(threading.Event())
