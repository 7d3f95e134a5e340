"""Traces, as rows of CSV or from `nodeherd record`, and `nodeherd simulate` on them."""

import json
import os
import signal
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

from nodeherd_cli.supervisor import NODEHERD
from tests.support.commands import Commands
from tests.support.manifests import group, save

HEADER = "pod,owner,kind,cpu,memory,gpu,start,end"


class Row(NamedTuple):
    pod: str
    start: float = 0
    end: float | None = None
    cpu: str = "1"
    kind: str = "service"
    memory: str = "1Gi"
    gpu: int = 0

    def __str__(self):
        owner, end = self.pod.rpartition("-")[0], "" if self.end is None else self.end
        cells = (self.pod, owner, self.kind, self.cpu, self.memory, self.gpu, self.start, end)
        return ",".join(map(str, cells))


def csv_of(rows):
    return "".join(f"{line}\n" for line in (HEADER, *rows))


def rows_following(deployments, levels):
    """`levels` has pairs of a time and each Deployment's replicas from then on."""
    rows = []
    for number, deployment in enumerate(deployments):
        requests = deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["requests"]
        alive = []
        for at, replicas in levels:
            while len(alive) > replicas[number]:
                index = alive.pop()
                rows[index] = rows[index]._replace(end=at)
            while len(alive) < replicas[number]:
                alive.append(len(rows))
                name = f"{deployment['metadata']['name']}-{len(rows)}"
                rows.append(Row(name, at, cpu=requests["cpu"], memory=requests["memory"]))
    return rows


def file_flags(folder, rows, groups=None, objects=()):
    """Saves them, and returns the flags that name them."""
    (folder / "trace.csv").write_text(csv_of(rows))
    groups = save(folder / "groups.yaml", {"groups": [group()] if groups is None else groups})
    flags = ["--trace", folder / "trace.csv", "--groups", groups]
    return [*flags, "-f", save(folder / "objects.yaml", *objects)] if objects else flags


@contextmanager
def recording(lab, trace):
    """Yields what the recorder says once it has listed the cluster, and ends it with Ctrl-C."""
    command = [*NODEHERD, "record", "--trace", trace]
    env = os.environ | {"KUBECONFIG": str(lab.kubeconfig)}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as recorder:
        try:
            yield recorder.stderr.readline()
        finally:
            recorder.send_signal(signal.SIGINT)
            recorder.communicate()
    assert recorder.returncode == 0


class Simulated:
    def __init__(self, folder, *flags):
        timeline = folder / "timeline.jsonl"
        result = Commands({}).run("simulate", *flags, "--timeline", timeline, "-o", "json")
        self.answer, self.stderr = json.loads(result.stdout), result.stderr
        lines = [json.loads(line) for line in timeline.read_text().splitlines()]
        self.machines = [line for line in lines if "pod" not in line]
        self.stays = [line for line in lines if "pod" in line]

    def stays_of(self, pod):
        return [(one["from"], one["to"], one["evicted"]) for one in self.stays if one["pod"] == pod]


def simulated(folder, rows, *flags, groups=None, objects=()):
    return Simulated(folder, *file_flags(folder, rows, groups, objects), *flags)
