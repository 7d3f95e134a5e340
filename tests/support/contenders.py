"""The autoscalers that the benchmarks run on a lab: ours, and the peers whose paths are given."""

import json
import os
import statistics
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from nodeherd.model.groups import CloudPoll
from nodeherd.runtime.ports import HOST
from nodeherd.runtime.processes import Child
from nodeherd.store.store import Store
from nodeherd_cli.supervisor import NODEHERD
from nodeherd_lab.aws.tags import AUTO_DISCOVERY
from nodeherd_lab.crds import install_crds
from scripts.write_docs import DOCS
from tests.support import kwok
from tests.support.meter import conditions_of
from tests.support.waiting import wait_for
from tests.support.watching import Follower

# The wait before a node is removed. It is our default, and Cluster Autoscaler's.
DEFAULT_WAIT = 600
# The long timers of those two, with their defaults. They shrink together with the wait.
_TIMERS = {
    "scale-down-unneeded-time": DEFAULT_WAIT,
    "scale-down-delay-after-add": 600,
    "scale-down-delay-after-failure": 180,
    "unremovable-node-recheck-timeout": 300,
}
_FASTEST = (
    "--bypassed-scheduler-names=default-scheduler",
    "--kube-client-qps=200",
    "--kube-client-burst=200",
)
_SERVICES = ("watcher", "actuator", "flower", "planner-grow", "planner-disrupt")
_OVERRIDE = """[ServiceOverride "{service}"]
Service={service}
Region={AWS_REGION}
URL={AWS_ENDPOINT_URL}
SigningRegion={AWS_REGION}
"""


@dataclass(frozen=True)
class Contender:
    name: str
    flags: tuple = ()

    # The environment variables that say where its files are.
    paths = ()
    # Besides twice the wait, the longest that it may seem idle before it removes a node.
    longest_pause = 60

    @contextmanager
    def prepared(self, lab, wait, drains=None):
        """Yields the flags that give it this wait before removal, and so many drains at once."""
        timers = [
            f"--{timer}={round(1000 * default * wait / DEFAULT_WAIT)}ms"
            for timer, default in _TIMERS.items()
        ]
        yield [*timers, f"--max-drain-parallelism={drains}"] if drains else timers

    def next_purchase(self, lab, after):
        return next_resize(lab.cloud, after)

    def processes(self, lab, child):
        return processes_of(child)


@dataclass(frozen=True)
class Nodeherd(Contender):
    name: str = "nodeherd"

    # Two polls of the cloud.
    longest_pause = 20

    def launch(self, lab, flags):
        command = [*NODEHERD, "run", "all", *self.flags, *flags]
        log = lab.directory.path / "nodeherd.log"
        return Child(self.name, command, env=os.environ | lab.env, log=log)

    def processes(self, lab, child):
        redis = psutil.Process(lab.redis.client.info("server")["process_id"])
        return processes_of(child) | {"Redis": [redis]}

    def wait_until_ready(self, lab, child):
        """It buys nothing before its second poll of the cloud."""
        stream, polls = Follower(Store.connect(lab.redis_url, "lab")), set()

        def has_polled_twice():
            child.check()
            if stream.catch_up():
                polls.update(poll.started_at for poll in stream.records[CloudPoll].values())
            return len(polls) > 1

        wait_for(has_polled_twice, "two polls", timeout=300)


@dataclass(frozen=True)
class ClusterAutoscaler(Contender):
    """Its groups need the label of an instance type on its static list."""

    paths = ("CLUSTER_AUTOSCALER",)

    def launch(self, lab, flags):
        config = lab.directory.path / "cloud-config"
        services = ("autoscaling", "ec2", "eks", "sts")
        config.write_text("".join(_OVERRIDE.format(service=one, **lab.env) for one in services))
        command = [
            os.environ["CLUSTER_AUTOSCALER"],
            f"--kubeconfig={lab.kubeconfig}",
            f"--address={HOST}:0",
            f"--cloud-config={config}",
            f"--node-group-auto-discovery={AUTO_DISCOVERY}",
            "--cloud-provider=aws",
            "--aws-use-static-instance-list",
            "--leader-elect=false",
            *self.flags,
            *flags,
        ]
        return _start_peer(self.name, command, lab)

    def wait_until_ready(self, lab, child):
        """It reports on its groups after its first loop."""

        def has_reported():
            child.check()
            return b"nodeGroups:" in lab.api.request(
                "GET",
                "/api/v1/configmaps",
                query={"fieldSelector": "metadata.name=cluster-autoscaler-status"},
            )

        wait_for(has_reported, "the peer's first loop", timeout=300)


@dataclass(frozen=True)
class Karpenter(Contender):
    """With its kwok provider. It can run only once on a lab."""

    # None leaves the NodePool's default.
    policy: str | None = None

    paths = ("KARPENTER", "KARPENTER_CRDS")

    @contextmanager
    def prepared(self, lab, wait, drains=None):
        install_crds(lab.api, Path(os.environ["KARPENTER_CRDS"]))
        policy = {"consolidationPolicy": self.policy} if self.policy else {}
        if drains:
            # The others remove up to ten nodes at once, if they are empty.
            policy["budgets"] = [
                {"nodes": str(drains), "reasons": ["Underutilized"]},
                {"nodes": "10"},
            ]
        kwok.create_node_pool(lab, {"consolidateAfter": f"{wait:.0f}s"} | policy)
        types = lab.directory.path / "instance-types.json"
        types.write_text(json.dumps(kwok.instance_types(lab)))
        with kwok.machines_for_node_claims(lab), kwok.kept_looking(lab):
            yield [f"--instance-types-file-path={types}"]
        # It outlives a panic but stops working, which would pass for a poor result.
        assert "Observed a panic" not in (lab.directory.path / f"{self.name}.log").read_text()

    def launch(self, lab, flags):
        command = [os.environ["KARPENTER"], "--disable-leader-election", *self.flags, *flags]
        return _start_peer(self.name, command, lab)

    def wait_until_ready(self, lab, child):
        child.wait_until(lambda: "Ready" in conditions_of(lab.api.get(kwok.NODE_POOL)), 300)

    def next_purchase(self, lab, after):
        """When a NodeClaim was seen to be launched."""

        def launches():
            return [one.launched_at for one in lab.datacenter.machines() if one.launched_at > after]

        return wait_for(launches, "a launch", timeout=300)[0]


def _start_peer(name, command, lab):
    """Karpenter listens on every address, and has no flag to prevent that."""
    devices = [device for device, state in psutil.net_if_stats().items() if state.isup]
    if devices != ["lo"]:
        pytest.fail(f"{name} runs only where loopback is the only network: use `make bench`")
    return Child(name, command, env=lab.env, log=lab.directory.path / f"{name}.log")


OURS = Nodeherd()
RECOMMENDED = Nodeherd("nodeherd-recommended", (f"--config={DOCS / 'recommended.yaml'}",))
AUTOSCALER = ClusterAutoscaler("cluster-autoscaler")
FASTEST_AUTOSCALER = ClusterAutoscaler("cluster-autoscaler-fastest", _FASTEST)
PACKING_AUTOSCALER = ClusterAutoscaler(
    "cluster-autoscaler-packing", ("--scale-down-utilization-threshold=0.9",)
)
KARPENTER = Karpenter("karpenter")
BALANCED_KARPENTER = Karpenter("karpenter-balanced", policy="Balanced")
FIELD = (OURS, RECOMMENDED, AUTOSCALER, KARPENTER, BALANCED_KARPENTER)


def for_each(*contenders):
    """Parametrizes a test. CONTENDERS, if it is set, has the names of those to run."""
    chosen = os.environ.get("CONTENDERS", "").split()

    def parameter(contender):
        unset = [name for name in contender.paths if not os.environ.get(name)]
        left_out = bool(chosen) and contender.name not in chosen
        marks = [
            pytest.mark.skipif(left_out, reason="not in CONTENDERS"),
            pytest.mark.skipif(bool(unset), reason=f"needs {' and '.join(unset)}"),
        ]
        return pytest.param(contender, id=contender.name, marks=marks)

    return pytest.mark.parametrize("contender", [parameter(one) for one in contenders])


@contextmanager
def running(contender, lab, *flags, wait=DEFAULT_WAIT, drains=None):
    with contender.prepared(lab, wait, drains) as settings:
        child = contender.launch(lab, [*settings, *flags])
        try:
            contender.wait_until_ready(lab, child)
            yield child
            child.check()
        finally:
            child.stop(grace=2)


def processes_of(child):
    """By service, if the child is `nodeherd run all`."""
    parent = psutil.Process(child.process.pid)
    found = {child.name: [parent]}
    for process in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            name = process.name()
            found.setdefault(name if name in _SERVICES else child.name, []).append(process)
    return found


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


def share_of_a_core(kinds, seconds):
    """What each list of processes uses while we wait."""
    before = {name: cpu_seconds(processes) for name, processes in kinds.items()}
    time.sleep(seconds)
    return {name: (cpu_seconds(kinds[name]) - cpu) / seconds for name, cpu in before.items()}


def megabytes(processes):
    return max(process.memory_info().rss for process in processes) / 1e6


def describe_memory(services):
    return ", ".join(f"{name} {megabytes(one):.0f}" for name, one in services.items()) + " MB"


def total_megabytes(services):
    """Proportional set size, in which a page that processes share counts only once."""
    return sum(one.memory_full_info().pss for group in services.values() for one in group) / 1e6


def milliseconds(seconds):
    return f"median {statistics.median(seconds) * 1e3:,.0f} ms, most {max(seconds) * 1e3:,.0f} ms"


def next_resize(cloud, after):
    """When the cloud received it."""

    def resizes():
        return [call.at for call in cloud.calls_to("SetDesiredCapacity") if call.at > after]

    return wait_for(resizes, "a resize", timeout=300)[0]
