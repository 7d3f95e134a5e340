"""The operating commands as a person on call uses them, with every service least privileged."""

import zlib
from contextlib import ExitStack, suppress

import pytest
import redis

from nodeherd.kube.permissions import NEEDS
from nodeherd.model.keys import RETIRING_TAINT
from nodeherd_lab.faults import ALWAYS
from nodeherd_lab.lab import Lab
from nodeherd_lab.workloads import create_workload, deploy, pod_template, ready_pods, scale
from tests.support import resque
from tests.support.accounts import NAMESPACE, create_account
from tests.support.commands import Commands
from tests.support.lab_clients import aws_client, nodes_of
from tests.support.records import group
from tests.support.services import ONE_OF_EACH, Services
from tests.support.waiting import wait_for

SECRET = "hunter2-planted"
READS = ["autoscaling:Describe*", "ec2:Describe*", "eks:Describe*", "pricing:Get*", "ssm:Get*"]


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("lab"), [group("general", cpu=4)], 0.5) as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    yield shared_lab
    shared_lab.aws.faults.clear()
    shared_lab.api.request("DELETE", "/apis/apps/v1/namespaces/default/deployments")
    aws_client(shared_lab.env["AWS_ENDPOINT_URL"], "autoscaling").set_desired_capacity(
        AutoScalingGroupName="general", DesiredCapacity=0
    )
    wait_for(lambda: not nodes_of(shared_lab.api), "the nodes to go")


class Site:
    """nodeherd on the lab, with a Redis of its own whose URL holds the secret."""

    def __init__(self, lab, server, dry_run):
        self.server = server
        self.url = server.url.replace("//", f"//:{SECRET}@")
        self.redis, self.resque = (redis.Redis.from_url(self.url[:-1] + db) for db in "01")
        self.nodeherd = Commands(lab.env | {"NODEHERD_REDIS_URL": self.url})
        self.services = Services(
            lab, {"dry_run": dry_run, "max_requeues": 0, "sweep_interval": "1s"}
        )
        self._envs = {}
        for service, needs in NEEDS.items():
            name = f"{service}-dry" if dry_run else service
            create_account(lab.api, name, [n for n in needs if n.in_dry_run or not dry_run])
            self._envs[service] = {
                "KUBECONFIG": str(lab.control_plane.kubeconfig_for(NAMESPACE, name))
            }

    def start(self, *services):
        urls = {"NODEHERD_REDIS_URL": self.url, "NODEHERD_RESQUE_URL": self.url[:-1] + "1"}
        for service in services:
            self.services.start(service, urls | self._envs.get(service, {}))

    def entry(self, words, **fields):
        def find():
            for item in self.nodeherd.json("history", "--grep", words):
                if fields.items() <= item.items():
                    return item
            return None

        return wait_for(find, f"history to tell of {words!r}")

    def why(self, subject, **fields):
        def answer():
            found = self.nodeherd.json("why", subject, status=None)
            return found if found and fields.items() <= found.items() else None

        return wait_for(answer, f"{subject} to have {fields}")

    def everything_kept(self):
        readers = {
            b"string": lambda key: [self.redis.get(key)],
            b"list": lambda key: self.redis.lrange(key, 0, -1),
            b"hash": self.redis.hvals,
            b"stream": lambda key: [v for _, row in self.redis.xrange(key) for v in row.values()],
        }
        for key in self.redis.scan_iter():
            for value in readers.get(self.redis.type(key), lambda _key: [])(key):
                yield value or b""
                with suppress(zlib.error):
                    yield zlib.decompress(value or b"")
        yield from (child.log.read_bytes() for child in self.services.children)
        yield from (text.encode() for text in self.nodeherd.printed)


@pytest.fixture
def start_site(lab, start_redis):
    with ExitStack() as stack:

        def start(dry_run=False):
            server = start_redis("--requirepass", SECRET)
            site = Site(lab, server, dry_run)
            stack.callback(site.services.close)
            site.start(*ONE_OF_EACH, "janitor")
            return site

        yield start


def test_a_dry_run_needs_only_to_read_and_notes_what_another_autoscaler_does(lab, start_site):
    lab.aws.faults.allow_only(READS)
    deploy(lab.api, "web", 2, cpu="3")
    site = start_site(dry_run=True)
    resque.add_worker(site.resque, "gone", resque.job(1), silent=800)
    stranded = resque.dump(site.resque)

    site.entry("grow general by 2 to 2", kind="action", outcome="dry-run")
    site.entry("SlowJob", outcome="dry-run")
    pod = lab.api.get("/api/v1/namespaces/default/pods")["items"][0]["metadata"]["name"]
    site.why(f"pod/default/{pod}", outcome="new-node")
    status = site.nodeherd.json("status")
    assert status["dryRun"]
    assert any(flag.startswith("--node-group-auto-discovery=") for flag in status["settings"])
    assert status["groups"][0]["onTheirWay"] == 0
    assert all(call.operation.startswith(("Describe", "Get")) for call in lab.aws.calls)

    lab.aws.faults.clear()
    aws_client(lab.env["AWS_ENDPOINT_URL"], "autoscaling").set_desired_capacity(
        AutoScalingGroupName="general", DesiredCapacity=3
    )
    other = site.entry("the running autoscaler grew", topic="difference")
    assert other["summary"].endswith("by 3 to 3; nodeherd would grow general by 2 to 2")
    site.entry("retire", kind="action", outcome="dry-run")

    assert (
        len(
            site.nodeherd.json(
                "history", "--kind", "action", "--grep", "would grow general by 2 to 2, but"
            )
        )
        == 1
    )
    assert resque.dump(site.resque) == stranded
    assert not [line for line in site.services.logs() if "forbidden" in str(line).lower()]
    assert not any(node["spec"].get("unschedulable") for node in nodes_of(lab.api).values())


def test_a_day_on_call(lab, start_site, tmp_path):
    refusal = ("AccessDenied", "not authorized to perform autoscaling:SetDesiredCapacity", 403)
    lab.aws.faults.fail("SetDesiredCapacity", *refusal, times=ALWAYS)
    template = pod_template("shop", cpu="3", annotations={"note": SECRET})
    template["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": SECRET}]
    create_workload(lab.api, "deployments", "shop", 1, template)
    site = start_site()
    nodeherd = site.nodeherd

    # A cloud call fails for good. History, why and doctor all say so.
    failed = site.entry("grow general", kind="action", outcome="failed", topic="launch-failed")
    pod = lab.api.get("/api/v1/namespaces/default/pods", {"labelSelector": "app=shop"})["items"][0]
    subject = f"pod/default/{pod['metadata']['name']}"
    assert "not authorized" in site.why(subject, reason="GroupsHeldBack")["causes"]["general"]
    findings = nodeherd.json("doctor", status=1)["findings"]
    fixes = [finding["fix"] for finding in findings if finding["level"] == "problem"]
    assert [fix.rpartition("Then: ")[2] for fix in fixes] == [f"nodeherd replay {failed['id']}"]
    for command in (["why", subject], ["status"], ["doctor"]):
        assert "not authorized" in nodeherd.text(*command, status=None)

    # Once the permission is there, a replay completes it, once.
    lab.aws.faults.clear()
    assert [one["id"] for one in nodeherd.json("replay", "--failed", "--preview")] == [failed["id"]]
    assert nodeherd.json("replay", failed["id"])["outcome"] in ("done", "started")
    assert nodeherd.json("replay", failed["id"])["outcome"] == "already-replayed"
    wait_for(lambda: ready_pods(lab.api, "shop"), "the pod")
    assert lab.aws.desired("general") == 1
    node = site.why(subject, outcome="scheduled")["node"]
    assert nodeherd.json("doctor")["healthy"]

    # A job that the janitor gave up on goes back on its queue, once.
    job = resque.job(SECRET)
    resque.add_worker(site.resque, "gone", job, silent=800)
    given_up = site.entry("SlowJob", topic="job-given-up")
    assert [one["outcome"] for one in nodeherd.json("replay", "--failed")] == ["done"]
    assert nodeherd.json("replay", given_up["id"])["outcome"] == "already-replayed"
    assert resque.queued(site.resque) == [job]

    # Every plan replays, and an export decides the same.
    plans = nodeherd.json("history", "--kind", "plan")
    assert [nodeherd.json("replay", plan["id"])["same"] for plan in plans] == [True] * len(plans)
    purchase = site.entry("grow general", kind="plan")["id"]
    assert not nodeherd.json("replay", purchase, "--cores-total", "0:2")["same"]
    assert "grow general by 1 to 1" in nodeherd.text("replay", purchase, "--cores-total", "0:2")
    nodeherd.run("replay", purchase, "--export", tmp_path / "bug.json")
    again = nodeherd.json("plan", "-f", tmp_path / "bug.json")
    assert again["scaleUp"] == [{"group": "general", "add": 1}]
    nodeherd.text("history")
    kept = [*site.everything_kept(), (tmp_path / "bug.json").read_bytes()]
    assert any(b"SlowJob" in value for value in kept)
    assert not [value for value in kept if SECRET.encode() in value]

    # A pause is written with Redis down, and outlives its wipe and a restart of the services.
    site.server.kill()
    assert nodeherd.json("pause", "--reason", "incident")["pauses"][0]["reason"] == "incident"
    for service in ("planner --scope=disrupt", "actuator"):
        site.services.running(service).kill()
    site.server.start()
    site.start("planner --scope=disrupt", "actuator")
    scale(lab.api, "shop", 0)
    wait_for(lambda: not ready_pods(lab.api, "shop"), "the pod to go")
    assert "incident" in site.why(f"node/{node}", reason="Paused")["message"]
    assert RETIRING_TAINT not in str(nodes_of(lab.api)[node]["spec"])
    assert nodeherd.json("resume")["pauses"] == []
    assert "it is empty" in site.why(f"node/{node}", outcome="removed")["message"]
