import gc
import os
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

pytest_plugins = ["tests.support.lab", "tests.support.services", "tests.support.slack"]

# No test may reach a real account or cluster, whatever the developer's shell holds.
for name in list(os.environ):
    if name.startswith(("AWS_", "NODEHERD_", "GOOGLE_", "KUBERNETES_")):
        del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="eu-west-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    NO_GCE_CHECK="true",
    KUBECONFIG=os.devnull,
)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


if not find_spec("cel_expr_python"):

    @pytest.fixture(autouse=True)
    def _skip_device_selectors(monkeypatch):
        """This Python has no build of the library that evaluates them."""
        where = "nodeherd_planner.decide.scheduling.devices.selectors._environment"
        monkeypatch.setattr(where, lambda: pytest.skip("cel-expr-python is not installed"))


def pytest_collection_finish():
    # Or the collector walks all that pytest has loaded, again and again.
    gc.freeze()
