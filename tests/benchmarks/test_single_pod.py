"""The memory of `nodeherd run all` and its Redis, as in the chart's single pod.

Its API server is synthetic. `test_a_lone_pod` measures the same on a lab, beside the peers.
"""

import os

import pytest

from tests.benchmarks.test_mirror import PODS_A_NODE, cluster, reactions
from tests.support.contenders import total_megabytes

pytestmark = pytest.mark.bench

NODES = int(os.environ.get("LAB_NODES", "1000"))


def test_memory(tmp_path, figure):
    with cluster(tmp_path / "cluster", NODES) as lab:
        reactions(lab)
        services = lab.services | {"Redis": [lab.redis_process]}
        figure(
            f"Memory (PSS) of the single pod, {NODES:,} nodes and {NODES * PODS_A_NODE:,} pods",
            f"{total_megabytes(services):.0f} MB",
            "Cluster Autoscaler's",
            ", ".join(
                f"{name} {total_megabytes({name: one}):.0f}" for name, one in services.items()
            ),
        )
