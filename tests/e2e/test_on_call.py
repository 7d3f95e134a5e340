"""Slack, Flower and Prometheus on one `nodeherd run all`. Each test leaves it fit for the next."""

import json
import re
import subprocess
import time
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
import redis
import yaml

from nodeherd.model.history import Kind
from nodeherd.runtime.ports import HOST
from nodeherd.store.history import History
from nodeherd_chatops.memory import Memory
from nodeherd_cli.supervisor import NODEHERD
from nodeherd_lab.faults import ALWAYS
from nodeherd_lab.lab import Lab
from nodeherd_lab.workloads import create_workload, pod_template, pods_of, ready_pods, scale
from tests.support import resque
from tests.support.cycling import create_node_group, requests_of
from tests.support.prometheus import MONITORING, fetch, prometheus, samples_at, status_at, total
from tests.support.records import group
from tests.support.services import Services
from tests.support.slack import MALLORY, MockSlack, words_of
from tests.support.waiting import wait_for

SERVICES = {
    "watcher",
    "planner-grow",
    "planner-disrupt",
    "actuator",
    "janitor",
    "chatops",
    "flower",
}
SECRET = "hunter2-planted"
GROUPS = [group("general"), group("old", min_size=1, max_size=2, cpu=1), group("spare", price=0.5)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with ExitStack() as stack:
        slack = stack.enter_context(closing(MockSlack()))
        lab = stack.enter_context(Lab(tmp_path_factory.mktemp("lab"), GROUPS, 0.5))
        services = stack.enter_context(closing(Services(lab, {})))
        # A Redis with no password takes any.
        redis_url = lab.redis_url.replace("//", f"//default:{SECRET}@")
        resque_url = redis_url.removesuffix("/0") + "/1"
        urls = {"redis_url": redis_url, "resque_url": resque_url}
        services.start("all", env=slack.env, pod_namespace="default", **urls)
        wait_for(lambda: len(services.logged("serving health")) > len(SERVICES), "the services")
        addresses = {
            one["service"]: f"{HOST}:{one['port']}" for one in services.logged("serving health")
        }
        parent = addresses.pop("all")
        site = SimpleNamespace(
            slack=slack,
            lab=lab,
            services=services,
            parent=parent,
            addresses=addresses,
            resque=resque_url,
        )
        wait_for(lambda: status_at(parent, "/ready") == 200, "all to be ready")
        wait_for(lambda: metric(site, "nodeherd_group_nodes", state="ready"), "the first plan")
        wait_for(lambda: Memory(services.store).cursor(), "notices")
        yield site


def metric(site, name, **labels):
    return total(samples_at(site.parent), name, **labels)


def deploy_on(lab, pool, name):
    create_workload(
        lab.api, "deployments", name, 1, pod_template(name, nodeSelector={"pool": pool})
    )


def flower_tasks(site):
    table = {"draw": 1, "start": 0, "length": 500, "search[value]": "", "order[0][dir]": "asc"}
    table |= {"order[0][column]": 0, "columns[0][data]": "received"}
    address = site.lab.env["NODEHERD_FLOWER_ADDRESS"]
    return fetch(address, "/tasks/datatable", fields=table).json()["data"]


def test_a_failed_cloud_call_is_seen_everywhere_and_replayed_from_slack_once(site):
    slack, lab = site.slack, site.lab
    lab.aws.faults.fail("SetDesiredCapacity", "AccessDenied", "Ask <!channel>.", 403, times=ALWAYS)
    deploy_on(lab, "general", "web")

    (notice,) = wait_for(lambda: slack.said("a launch failed"), "the notice")
    assert "<!channel>" in words_of(notice)
    assert "<!channel>" not in json.dumps(notice)
    failed_id = re.search(r"/nodeherd replay (\S+)", words_of(notice))[1]
    (task,) = wait_for(lambda: [t for t in flower_tasks(site) if t["state"] == "FAILURE"], "Flower")
    assert task["args"] == failed_id
    assert task["result"].startswith("grow general by 1 to 1: ")
    assert "AccessDenied" in task["result"]
    command = [*NODEHERD, "history", "--failed", "-o", "json"]
    listed = subprocess.run(command, env=lab.env, capture_output=True, check=True).stdout
    assert [item["id"] for item in json.loads(listed)] == [failed_id]
    assert failed_id in words_of(slack.ask("history --failed"))
    name = "cluster_autoscaler_failed_scale_ups_total"
    wait_for(lambda: metric(site, name, reason="cloudProviderError") == 1, "the failure to count")
    pod = lab.api.get("/api/v1/namespaces/default/pods", {"labelSelector": "app=web"})["items"][0]
    why = f"why pod/default/{pod['metadata']['name']}"
    wait_for(lambda: "backed off" in words_of(slack.ask(why)), "the reason")

    lab.aws.faults.clear()
    assert "refused" in words_of(slack.ask(f"replay {failed_id}", user=MALLORY))
    bulk = slack.ask("replay --failed")
    assert failed_id in words_of(bulk)
    assert lab.aws.desired("general") == 0
    assert f"{failed_id} done" in words_of(slack.ask(f"replay {failed_id}"))
    assert lab.aws.desired("general") == 1
    wait_for(lambda: ready_pods(lab.api, "web"), "the pod to run")

    resizes = len(lab.aws.calls_to("SetDesiredCapacity"))
    assert "nothing was done" in words_of(slack.ask(f"replay {failed_id}"))
    assert "nothing was done" in words_of(slack.press(bulk, "Confirm"))
    assert len(lab.aws.calls_to("SetDesiredCapacity")) == resizes
    assert [task["name"] for task in flower_tasks(site)].count("nodeherd.replay") == 1
    scale(lab.api, "web", 0)


def test_a_pause_is_confirmed_only_once_it_is_stored(site):
    pauses = "/api/v1/namespaces/kube-system/configmaps/nodeherd-pauses"

    reply = site.slack.ask('pause janitor --for 1h --reason "it\'s <noon>"')

    assert json.loads(site.lab.api.get(pauses)["data"]["janitor"])["by"] == "alice (Slack U0ALICE)"
    assert reply["response_type"] == "in_channel"
    wait_for(lambda: "it's <noon>" in words_of(site.slack.ask("status")), "status to show it")
    site.slack.ask("resume janitor")
    assert "janitor" not in site.lab.api.get(pauses).get("data", {})


def test_a_cycle_waits_for_confirmation_and_keeps_to_one_message(site):
    slack, api = site.slack, site.lab.api
    create_node_group(api, "old")
    wait_for(lambda: "replace these nodes?" in words_of(slack.ask("cycle old")), "the NodeGroup")
    assert "nothing was done" in words_of(slack.press(slack.ask("cycle old"), "Cancel"))
    question = slack.ask("cycle old")
    assert "refused" in words_of(slack.press(question, "Confirm", user=MALLORY))
    assert not requests_of(api)

    # Unless it is held, the cycle can end before chatops first looks, and leave nothing to edit.
    slack.ask("pause cycle")
    slack.press(question, "Confirm")
    assert "answered already" in words_of(slack.press(question, "Confirm"))
    wait_for(lambda: slack.said("cycle kube-system/old-"), "its first message")
    slack.ask("resume cycle")

    wait_for(lambda: slack.said("Successful, 1 of 1 nodes replaced"), "the cycle to end")
    assert len(requests_of(api)) == len(slack.said("cycle kube-system/old-")) == 1
    assert slack.edits
    wanted = {"phase": "Successful", "nodegroup": "old"}
    wait_for(lambda: metric(site, "cyclops_cycle_node_requests_by_phase", **wanted), "its metric")


def test_prometheus_scrapes_every_service_and_finds_what_rules_and_dashboard_use(site, tmp_path):
    with prometheus(tmp_path, {"each": [*site.addresses.values()], "all": [site.parent]}) as ask:
        grow_and_shrink(site)
        strand_a_job(site)
        rules = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"]
        rules = [rule for of_group in rules for rule in of_group["rules"]]
        panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
        queries = [rule["expr"] for rule in rules] + [
            target["expr"].replace("$job", ".+").replace("$__rate_interval", "1m")
            for panel in panels
            for target in panel["targets"]
        ]
        selector = r"((?:nodeherd|process|cluster_autoscaler|cyclops)_\w+(?:{[^}]*})?)"
        used = {found for query in queries for found in re.findall(selector, query)}
        assert len(used) > 25

        def is_scraped_both_ways(series):
            found = ask("query", query=series)["result"]
            return {one["metric"]["job"] for one in found} == {"each", "all"}

        for series in used:
            wait_for(lambda series=series: is_scraped_both_ways(series), series, timeout=30)
        for query in queries:
            ask("query", query=query)
        for job, expected in (("each", SERVICES), ("all", SERVICES | {"all"})):
            ready = f'nodeherd_ready{{job="{job}"}} == 1'
            wait_for(
                lambda ready=ready, expected=expected: (
                    expected
                    == {one["metric"]["component"] for one in ask("query", query=ready)["result"]}
                ),
                f"every service in job {job}",
            )
        loaded = [rule for of_group in ask("rules")["groups"] for rule in of_group["rules"]]
        assert {rule["name"]: rule["health"] for rule in loaded} == {
            r["alert"]: "ok" for r in rules
        }
        assert not [rule["name"] for rule in loaded if rule["state"] == "firing"]

    series = [(one.name, *sorted(one.labels.items())) for one in samples_at(site.parent)]
    assert len(series) == len(set(series))
    shown = [(task["args"], task["result"]) for task in flower_tasks(site)]
    retiring = [result for _, result in shown if result and ": retire " in result]
    assert History(site.services.store).find(retiring[0].partition(": ")[0]).kind is Kind.PLAN
    # Only a task that was slow is shown in spite of its result.
    idle = [result for _, result in shown if result and result.startswith("nothing to do")]
    assert len(idle) < metric(site, "nodeherd_tasks_total") / 20


def test_no_message_or_page_holds_a_secret(site):
    template = pod_template("leaky", cpu="64")
    template["spec"]["containers"][0]["env"] = [{"name": "TOKEN", "value": SECRET}]
    create_workload(site.lab.api, "deployments", "leaky", 1, template)
    with redis.Redis.from_url(site.resque) as client:
        client.rpush("resque:failed", resque.failure(resque.job(SECRET)))
        site.slack.ask("sweep")
        wait_for(lambda: SECRET in str(resque.queued(client)), "the job to come back")
    (pod,) = wait_for(lambda: pods_of(site.lab.api, "leaky"), "the pod")
    why = f"why pod/default/{pod['metadata']['name']}"
    wait_for(lambda: "64 CPU" in words_of(site.slack.ask(why)), "its reason")
    site.slack.ask("status")
    site.slack.ask("history")

    flower = site.lab.env["NODEHERD_FLOWER_ADDRESS"]
    pages = [fetch(flower, path).data for path in ("/", "/broker", "/tasks")]
    said = (
        site.slack.replies,
        site.slack.messages,
        flower_tasks(site),
        pages,
        site.services.logs(),
    )
    assert SECRET not in str(said)
    scale(site.lab.api, "leaky", 0)


def grow_and_shrink(site):
    lab, removed = site.lab, "cluster_autoscaler_scaled_down_nodes_total"
    wait_for(lambda: metric(site, "cluster_autoscaler_nodes_count", state="ready") == 1, "quiet")
    wait_for(lambda: metric(site, "nodeherd_open_actions", kind="Retire") == 0, "no removals")
    names = (removed, "cluster_autoscaler_scaled_up_nodes_total", "nodeherd_reaction_seconds_count")
    before = [metric(site, name) for name in names]
    deploy_on(lab, "spare", "batch")
    wait_for(lambda: ready_pods(lab.api, "batch"), "the pod to run")
    cost = pytest.approx(sum(lab.aws.desired(one.key) * one.price.per_hour for one in GROUPS))
    wait_for(lambda: metric(site, "nodeherd_cost_per_hour") == cost, "the cost to rise")
    scale(lab.api, "batch", 0)
    after = [count + 1 for count in before]
    wait_for(lambda: [metric(site, name) for name in names] == after, "one node in, and one out")


def strand_a_job(site):
    # The janitor does not believe an empty list of pods.
    deploy_on(site.lab, "old", "mailer")
    worker = "gone-1:1:mail"
    then = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - 900))
    job = {"queue": "mail", "run_at": then, "payload": {"class": "SendReceipt", "args": []}}
    with redis.Redis.from_url(site.resque) as client:
        client.hset("resque:workers:heartbeat", worker, then)
        client.mset({f"resque:worker:{worker}": json.dumps(job)})
        client.sadd("resque:workers", worker)
        wait_for(lambda: site.slack.ask("sweep") and client.llen("resque:queue:mail"), "the job")
    wait_for(
        lambda: metric(site, "nodeherd_janitor_jobs_total", outcome="requeued") == 1, "its count"
    )
