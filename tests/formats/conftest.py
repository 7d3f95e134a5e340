import json

import pytest

from nodeherd.store.formats import warn_once
from tests.formats.dumps import restore, revive_epoch
from tests.formats.write import SAMPLES


class Release:
    def __init__(self, folder):
        self.folder = folder

    def __getitem__(self, name):
        return json.loads((self.folder / f"{name}.json").read_text())


@pytest.fixture(params=sorted(SAMPLES.iterdir()), ids=lambda folder: folder.name)
def release(request):
    return Release(request.param)


@pytest.fixture
def restored(store, release):
    """The store, holding what that release wrote."""
    restore(store.redis, release["redis"])
    revive_epoch(store)
    return store


@pytest.fixture(autouse=True)
def _warn_afresh():
    warn_once.cache_clear()
