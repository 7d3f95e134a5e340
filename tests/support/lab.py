"""Fixtures for real servers."""

from contextlib import ExitStack

import pytest

from nodeherd.store.store import Store
from nodeherd_lab.control_plane import ControlPlane
from nodeherd_lab.default_groups import DEFAULT_GROUPS
from nodeherd_lab.lab import Lab
from nodeherd_lab.redis_server import RedisServer


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_url(shared_redis):
    shared_redis.wipe()
    return shared_redis.url


@pytest.fixture
def store(redis_url):
    store = Store.connect(redis_url, "lab")
    yield store
    store.redis.close()


@pytest.fixture
def start_redis(tmp_path_factory):
    """`start_redis(*redis_arguments, persistent=False)` gives a running `RedisServer`."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            RedisServer(tmp_path_factory.mktemp("redis"), *arguments, **options)
        )


@pytest.fixture(scope="session")
def control_plane(tmp_path_factory):
    """Shared by all tests, with no machines and no controllers: delete what you create."""
    with ControlPlane(tmp_path_factory.mktemp("control-plane"), controllers=False) as plane:
        yield plane


@pytest.fixture
def start_lab(tmp_path_factory):
    """`start_lab(groups, boot_time=1.0, cloud="aws")` gives a running `Lab`."""
    with ExitStack() as stack:

        def start(groups=DEFAULT_GROUPS, boot_time=1.0, cloud="aws"):
            lab = stack.enter_context(Lab(tmp_path_factory.mktemp("lab"), groups, boot_time, cloud))
            stack.callback(lab.kubelets.check)
            return lab

        yield start
