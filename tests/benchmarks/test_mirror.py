"""All the services on a cluster that no lab can hold. Its API server is synthetic."""

import random
import statistics
import time
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import psutil
import pytest

from nodeherd.kube.api import KubeApi
from nodeherd.model.pods import Pod
from nodeherd.store.events_checkpoints import stream_key
from nodeherd.store.store import Store
from nodeherd_lab.aws.endpoint import AwsEndpoint
from nodeherd_lab.cloud_server import serve
from nodeherd_lab.directory import CLUSTER_NAME, LabDirectory
from nodeherd_lab.redis_server import RedisServer
from tests.support.contenders import (
    OURS,
    cpu_seconds,
    describe_memory,
    milliseconds,
    next_resize,
    processes_of,
    running,
)
from tests.support.records import group
from tests.support.synthetic_api import SENT_AT, synthetic_api
from tests.support.waiting import wait_for
from tests.support.watching import Follower

pytestmark = pytest.mark.bench

PODS_A_NODE, GROUPS, RATE, SAMPLES = 30, 5, 2000, 7
# Nodes are 75% full, so each is then a candidate, and the search never ends early.
SEARCHING = "--scale-down-utilization-threshold=0.8"


@contextmanager
def cluster(directory, nodes, *flags):
    groups = [
        group(f"g{number}", target_size=nodes // GROUPS, max_size=nodes + SAMPLES * 2)
        for number in range(GROUPS)
    ]
    aws = AwsEndpoint(groups, time.time, boot_time=3600)
    machines = [machine.provider_id for machine in aws.model.machines()]
    directory.mkdir()
    with ExitStack() as stack:
        redis = stack.enter_context(RedisServer(directory))
        kubeconfig = stack.enter_context(synthetic_api(directory, machines, nodes * PODS_A_NODE))
        env = aws.configure_clients(stack.enter_context(serve(aws)), directory) | {
            "KUBECONFIG": str(kubeconfig),
            "NODEHERD_REDIS_URL": redis.url,
            "NODEHERD_CLUSTER_NAME": CLUSTER_NAME,
            "NODEHERD_ADDRESS": "127.0.0.1:0",
            "NODEHERD_FLOWER_ADDRESS": "127.0.0.1:0",
        }
        lab = SimpleNamespace(
            directory=LabDirectory(directory),
            env=env,
            redis_url=redis.url,
            redis_process=psutil.Process(redis.client.info("server")["process_id"]),
            api=KubeApi(str(kubeconfig)),
            cloud=aws.model,
            store=Store.connect(redis.url, CLUSTER_NAME),
        )
        lab.services = processes_of(stack.enter_context(running(OURS, lab, *flags)))
        yield lab


def reactions(lab):
    """From the scheduler's verdict to the resize. The first also waits for the mirror to load."""
    dice, delays = random.Random(1), []
    for number in range(SAMPLES + 1):
        # A resize is followed by a poll of the cloud, which a lone pod should not meet.
        time.sleep(dice.uniform(2.5, 3.5))
        began = time.time()
        lab.api.request("PUT", "/pending", query={"name": f"lone-{number}"})
        delays.append(next_resize(lab.cloud, began) - began)
    return delays[1:]


def test_reaction(tmp_path, figure):
    with cluster(tmp_path / "small", 10) as lab:
        small = reactions(lab)
    with cluster(tmp_path / "large", 5000) as lab:
        large = reactions(lab)
        figure("Memory, 5,000 nodes", describe_memory(lab.services), "1 GB each")
    figure(
        "Verdict to resize, 5,000 nodes and 150,000 pods",
        f"{milliseconds(large)}: {statistics.median(large) / statistics.median(small):.1f} times",
        "3 times the small cluster's",
        f"10 nodes: {milliseconds(small)}",
    )


def test_reaction_during_a_search(tmp_path, figure):
    with cluster(tmp_path / "large", 5000, SEARCHING) as lab:
        searcher = lab.services["planner-disrupt"]
        began, cpu = time.monotonic(), cpu_seconds(searcher)
        delays = reactions(lab)
        busy = (cpu_seconds(searcher) - cpu) / (time.monotonic() - began)
    figure(
        "The same while scale-down searches all nodes",
        milliseconds(delays),
        "no delay",
        f"the search takes {busy:.0%} of a core",
    )


def test_churn(tmp_path, figure):
    with cluster(tmp_path / "large", 5000) as lab:
        stream, lags, checkpoints = Follower(lab.store), [], set()
        wait_for(stream.catch_up, "the checkpoint")
        everything = [process for one in lab.services.values() for process in one]
        lab.api.request("PUT", "/churn", query={"rate": RATE})
        began, cpu = time.monotonic(), cpu_seconds(everything)
        while len(checkpoints) < 2:
            after = {stream_key(lab.store): stream.position.number}
            lab.store.redis.xread(after, count=1, block=1000)
            changes, now = stream.catch_up().changes, time.time()
            pods = [put for change in changes for put in change.puts if isinstance(put, Pod)]
            lags += [now - float(pod.annotations[SENT_AT]) for pod in pods]
            checkpoints.add(stream.latest.checkpoint_number)
        lasted = time.monotonic() - began
        figure(
            f"Lag of the stream at {RATE:,} pod changes a second, through a checkpoint",
            milliseconds(lags),
            "bounded",
            f"{len(lags) / lasted:,.0f} a second for {lasted:.0f} s; "
            f"all services take {(cpu_seconds(everything) - cpu) / lasted:.0%} of a core",
        )
        figure("Verdict to resize under that churn", milliseconds(reactions(lab)))
        redis = lab.store.redis.info("memory")["used_memory_peak"] / 1e6
        memory = describe_memory(lab.services)
        figure("Memory under that churn", memory, "1 GB each", f"Redis: {redis:.0f} MB at its peak")
