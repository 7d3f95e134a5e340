import json

import pytest
import redis
from click.testing import CliRunner

from nodeherd_cli.main import main
from tests.support.resque import WorkerPods


@pytest.fixture(autouse=True)
def no_worker_cleaner_variables(monkeypatch):
    for name in ("NAMESPACE", "LABEL_SELECTOR", "BLACKLISTED_QUEUES", "REDIS_HOST", "REDIS_PORT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def resque(redis_url):
    with redis.Redis.from_url(redis_url) as client:
        yield client


@pytest.fixture
def pods(control_plane):
    with WorkerPods(control_plane.api) as made:
        made.add("unrelated")
        yield made


@pytest.fixture
def run_sweep(control_plane, pods):
    def run(*flags, **variables):
        defaults = {"KUBECONFIG": str(control_plane.kubeconfig), "NAMESPACE": pods.namespace}
        return CliRunner().invoke(
            main, ["sweep", *flags], env=defaults | variables, catch_exceptions=False
        )

    return run


@pytest.fixture
def sweep(run_sweep, redis_url):
    """Runs `nodeherd sweep`, and gives the server's report."""

    def run(*flags, status=0, **variables):
        result = run_sweep("--resque-url", redis_url, "-o", "json", *flags, **variables)
        assert result.exit_code == status, result.output
        (report,) = json.loads(result.stdout)["servers"]
        return report

    return run
