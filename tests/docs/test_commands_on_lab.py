"""The manual's commands, typed page by page into a shell, against one lab with the services up."""

import os
import re
import secrets
from contextlib import ExitStack

import pytest
import redis
import yaml

from nodeherd_lab.lab import Lab
from nodeherd_lab.workloads import pod_template
from tests.support.commands import Commands
from tests.support.cycling import create_request, ended
from tests.support.lab_clients import nodes_of
from tests.support.manifests import save, workload
from tests.support.manual import PAGES, ROOT, blocks_of, snippets_of
from tests.support.records import group
from tests.support.resque import ago, failure, job
from tests.support.services import Services
from tests.support.shell import calls_of, run
from tests.support.waiting import wait_for

# One small node, so that a cycle is short. The pods that pages create go to `spare`.
GROUPS = [group("general", target_size=1, max_size=2, price=9), group("gpu", price=9)]
GROUPS += [group("spare", cpu=64)]


class Reader:
    """Someone whose cluster has all that the manual's examples name."""

    def __init__(self, lab, folder):
        self.lab, self.folder = lab, folder
        self.resque_url = lab.redis_url.removesuffix("/0") + "/1"
        own = {"NODEHERD_NAMESPACE": "kube-system", "NODEHERD_RESQUE_URL": self.resque_url}
        self.env = os.environ | lab.env | own | {"HOME": str(folder)}
        self.nodeherd = Commands(self.env)
        self.typed = set()

    def write_files(self):
        folder = self.folder
        for name in ("docs", "k8s"):
            (folder / name).symlink_to(ROOT / name)
        (folder / "chart" / "templates").mkdir(parents=True)
        save(
            folder / "chart" / "Chart.yaml",
            {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
        )
        for place in (folder, folder / "chart" / "templates"):
            save(place / "deployment.yaml", workload("Deployment", "shop"))
        (folder / "groups.yaml").write_text(example("plan.md", "groups"))
        (folder / "general.yaml").write_text(example("image-rolls.md", "apiVersion"))
        (folder / "values.yaml").write_text(example("eks.md", "clusterName"))
        self.type("kubectl -n kube-system create deployment cluster-autoscaler --image ca -r 0")
        self.type("kubectl apply -f general.yaml; kubectl get nodes -o json > cluster.json")

    def make_history(self):
        """A purchase that failed, for a pod that still waits, and a job that was archived."""
        api = self.lab.api
        with redis.Redis.from_url(self.resque_url) as resque:
            resque.rpush("resque:failed", failure(job(), retried_at=ago(5)))
        self.lab.aws.faults.fail("SetDesiredCapacity", "AccessDenied", "No.", 403)
        api.request("POST", "/api/v1/namespaces", {"metadata": {"name": "shop"}})
        pod = pod_template("web", nodeSelector={"pool": "gpu"})
        pod["metadata"]["name"] = "web-1"
        wait_for(lambda: api.get("/api/v1/namespaces/shop/serviceaccounts")["items"], "an account")
        api.request("POST", "/api/v1/namespaces/shop/pods", pod)

    def entry(self, *filters):
        found = wait_for(lambda: self.nodeherd.json("history", *filters), f"history {filters}")
        return found[-1]["id"]

    def request(self, *, failed):
        name = f"request-{secrets.token_hex(3)}"
        if failed:
            create_request(self.lab.api, name, nodeNames=["missing"])
            ended(self.lab.api, name)
        else:
            self.nodeherd.run("pause", "cycle")
            create_request(self.lab.api, name)
        return name

    def filled(self, script):
        """With this cluster's own names in the place of the examples'."""
        stand_ins = {
            r"(?<=replay )(ID|\w{6}-g\d+-\d+)": lambda: self.entry("--failed"),
            r"(?<=replay )job-ID": lambda: self.entry("--grep", "job-"),
            r"\bPLAN\b|(?<=replay )\w{6}-[gd]\d+(?= )(?!.*# a failed)": lambda: self.entry(
                "--kind=plan"
            ),
            r"\bpod/\S+": lambda: "pod/shop/web-1",
            r"\bnode/NAME": lambda: f"node/{min(nodes_of(self.lab.api))}",
            r"(?<=cancel )NAME": lambda: self.request(failed=False),
            r"(?<=retry )NAME": lambda: self.request(failed=True),
            r"\b(GROUP|NAME)\b": lambda: "general",
            r"\bCOMMAND\b": lambda: "status",
            r"(?<=day.jsonl --for )24h": lambda: "1s",
            r"day\.jsonl": lambda: f"day-{len(self.typed)}.jsonl",
            r"--FLAG=VALUE": lambda: "--max-nodes-total=2",
            r"redis://redis:6379/0": lambda: self.resque_url,
        }
        for pattern, find in stand_ins.items():
            script = re.sub(pattern, lambda _, find=find: find(), script)
        return script

    def type(self, script):
        print(f"$ {script}")
        print(run(self.filled(script), self.folder, self.env))
        self.typed.add(script)
        self.nodeherd.run("resume")


def example(page, first_key):
    blocks = blocks_of(ROOT / "docs" / page, "yaml")
    return next(block for block in blocks if first_key in yaml.safe_load(block))


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    with ExitStack() as stack:
        lab = stack.enter_context(Lab(tmp_path_factory.mktemp("lab"), GROUPS, boot_time=0.5))
        reader = Reader(lab, tmp_path_factory.mktemp("home"))
        reader.make_history()
        services = Services(lab, {"scale_down_enabled": "false", "resque_url": reader.resque_url})
        stack.callback(services.close)
        services.start("all")
        reader.write_files()
        reader.entry("--failed")
        # A replay that goes through is what lifts `doctor`'s finding of a denied write.
        reader.type("nodeherd replay ID")
        yield reader


def runnable(page):
    return [s.script for s in snippets_of(page) if any(c.is_run for c in calls_of(s.script))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_succeed(reader, page):
    for script in runnable(page):
        if script not in reader.typed:
            reader.type(script)


def test_a_command_that_fails_is_noticed(reader):
    with pytest.raises(AssertionError, match="no such group"):
        reader.type("nodeherd pause --group gone | sed 1d\nnodeherd status")
