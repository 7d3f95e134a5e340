"""Every service on a Redis as a cloud offers it: a restricted user, and a failover."""

from contextlib import ExitStack

import pytest

from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd_lab.workloads import deploy, ready_pods, scale
from tests.support.commands import Commands
from tests.support.prometheus import fetch, status_at
from tests.support.records import group
from tests.support.redis_servers import OneAddress, documented_user
from tests.support.resque import add_worker, job, queued
from tests.support.slack import words_of
from tests.support.waiting import wait_for


@pytest.mark.soak
def test_the_documented_users_suffice_before_and_after_a_failover(
    start_lab, start_services, slack, tmp_path
):
    lab = start_lab([group("general", cpu=4)])
    deploy(lab.api, "web", 0, cpu="3")
    with ExitStack() as stack:
        own = OneAddress(stack, tmp_path, *documented_user("install.md"))
        resque = OneAddress(stack, tmp_path, *documented_user("janitor.md"))
        address = f"{HOST}:{reserve_port(stack)}"
        env = slack.env | {
            "NODEHERD_CLUSTER_NAME": "prod",
            "NODEHERD_REDIS_URL": f"redis://nodeherd:PASSWORD@{own.address}",
            "NODEHERD_RESQUE_URL": f"redis://janitor:PASSWORD@{resque.address}",
        }
        services, nodeherd = start_services(lab, [], sweep_interval="1s"), Commands(lab.env | env)
        supervisor = services.start("all", env, address=address)
        stack.callback(supervisor.stop)
        flower = lab.env["NODEHERD_FLOWER_ADDRESS"]

        def everything_works(pods):
            scale(lab.api, "web", pods)
            wait_for(lambda: len(ready_pods(lab.api, "web")) == pods, "a scale-up")
            add_worker(resque.primary.client, f"gone-{pods}", job(pods), silent=400)
            wait_for(lambda: job(pods) in queued(resque.primary.client), "a sweep")
            wait_for(lambda: status_at(address, "/ready") == 200, "every service to be ready")
            wait_for(lambda: f"ready nodes: {pods}" in words_of(slack.ask("status")), "chat")
            assert fetch(flower, "/broker").status == 200
            # Flower learns of a worker that started before it only from the next heartbeat.
            workers = "/workers?json=1&refresh=1"
            wait_for(lambda: len(fetch(flower, workers).json()["data"]) == 4, "Flower's workers")
            plan = nodeherd.json("history", "--kind=plan")[0]
            assert nodeherd.json("replay", plan["id"])["same"]
            findings = nodeherd.json("doctor", status=None)["findings"]
            assert {each["level"] for each in findings if each["check"] == "redis"} == {"ok"}

        everything_works(1)
        for pair in (own, resque):
            pair.demote()

        def unready_for_a_replica():
            lines = fetch(address, "/ready").data.decode().splitlines()
            return {line.partition(":")[0] for line in lines if "leads to a replica" in line}

        wait_for(lambda: len(unready_for_a_replica()) == 7, "every service to name the cause")
        assert status_at(address, "/health-check") == 200
        for pair in (own, resque):
            pair.move_address()
        everything_works(2)

        scale(lab.api, "web", 0)
        wait_for(lambda: not lab.datacenter.machines(), "a scale-down")
        assert len(lab.datacenter.machines(terminated=True)) == 2
        assert supervisor.running
        assert "Traceback" not in supervisor.log.read_text()
        for server in (own.primary, own.replica, resque.primary, resque.replica):
            # The client library says its name, which Redis 6 allows only to administrators.
            denied = {entry["object"] for entry in server.client.acl_log(128)}
            assert denied <= {"client"}
