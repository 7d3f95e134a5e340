import pytest

from tests.support.operating import OperatedWorld


@pytest.fixture
def world(store):
    world = OperatedWorld(store)
    world.run(10)
    return world
