"""The autoscalers that the benchmarks run on a lab: ours and, if PEER names one, its peer."""

import os
import statistics
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil

from nodeherd.model.groups import CloudPoll
from nodeherd.runtime.ports import HOST
from nodeherd.runtime.processes import Child
from nodeherd.store.store import Store
from nodeherd_cli.supervisor import NODEHERD
from nodeherd_lab.aws.tags import AUTO_DISCOVERY
from tests.support.waiting import wait_for
from tests.support.watching import Follower

PEER = os.environ.get("PEER", "")
_FASTEST = (
    "--frequent-loops-enabled",
    "--bypassed-scheduler-names=default-scheduler",
    "--kube-client-qps=200",
    "--kube-client-burst=200",
)
_SERVICES = {name: name for name in ("watcher", "actuator", "flower")} | {
    f"--scope={scope}": f"planner-{scope}" for scope in ("grow", "disrupt")
}
_OVERRIDE = """[ServiceOverride "{service}"]
Service={service}
Region={AWS_REGION}
URL={AWS_ENDPOINT_URL}
SigningRegion={AWS_REGION}
"""


@dataclass(frozen=True)
class Nodeherd:
    name: str = "nodeherd"
    flags: tuple = ()

    def launch(self, lab, flags):
        command = [*NODEHERD, "run", "all", *self.flags, *flags]
        log = lab.directory.path / "nodeherd.log"
        return Child(self.name, command, env=os.environ | lab.env, log=log)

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
class Peer:
    """Cluster Autoscaler. Its groups need the label of an instance type on its static list."""

    name: str
    flags: tuple = ()

    def launch(self, lab, flags):
        config = lab.directory.path / "cloud-config"
        services = ("autoscaling", "ec2", "eks", "sts")
        config.write_text("".join(_OVERRIDE.format(service=one, **lab.env) for one in services))
        command = [
            PEER,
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
        return Child(self.name, command, env=lab.env, log=lab.directory.path / "peer.log")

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


OURS = Nodeherd()
DEFAULT_PEER = Peer("peer")
FASTEST_PEER = Peer("fastest-peer", _FASTEST)


def with_peers(*ours, peers=(DEFAULT_PEER, FASTEST_PEER)):
    """Keywords for `pytest.mark.parametrize`."""
    contenders = [*ours, *(peers if PEER else ())]
    return {"argnames": "contender", "argvalues": contenders, "ids": [c.name for c in contenders]}


@contextmanager
def running(contender, lab, *flags):
    child = contender.launch(lab, flags)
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
            words = process.cmdline()
            name = next((_SERVICES[word] for word in reversed(words) if word in _SERVICES), "")
            found.setdefault(name or child.name, []).append(process)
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


def milliseconds(seconds):
    return f"median {statistics.median(seconds) * 1e3:,.0f} ms, most {max(seconds) * 1e3:,.0f} ms"


def next_resize(cloud, after):
    """When the cloud received it."""

    def resizes():
        return [call.at for call in cloud.calls_to("SetDesiredCapacity") if call.at > after]

    return wait_for(resizes, "a resize", timeout=300)[0]
