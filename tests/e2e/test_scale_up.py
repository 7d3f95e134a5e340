import json
import threading
from contextlib import contextmanager

import pytest
import redis
import urllib3

from nodeherd.store.queues import QUEUES
from nodeherd.store.store import key_prefix
from nodeherd_lab.workloads import deploy, events, ready_pods
from tests.support.records import group
from tests.support.services import ONE_OF_EACH
from tests.support.waiting import wait_for

GROUPS = [group("general", cpu=4)]


def forty_pods_run_on_ten_nodes(lab):
    wait_for(lambda: len(ready_pods(lab.api, "web")) == 40, "40 pods to run")
    assert len(lab.datacenter.machines(terminated=True)) == 10
    assert lab.aws.desired("general") == 10


def test_a_burst_buys_exactly_what_it_needs_and_says_so(start_lab, start_services):
    lab = start_lab(GROUPS)
    services = start_services(lab, ["all"], scale_down_enabled=False)
    deploy(lab.api, "web", 40, cpu="1")
    deploy(lab.api, "giant", 1, cpu="6")

    forty_pods_run_on_ten_nodes(lab)
    wait_for(lambda: len(events(lab.api, "TriggeredScaleUp")) == 40, "an Event for each pod")
    (refusal,) = wait_for(lambda: events(lab.api, "NotTriggerScaleUp"), "the giant's Event")
    assert refusal["involvedObject"]["name"].startswith("giant-")
    assert "needs 6 CPU, a new node has 4" in refusal["message"]
    assert lab.aws.desired("general") == 10

    decision = services.logged("grew general")[0]["decision"]
    loggers = {line["service"] for line in services.logs() if line.get("decision") == decision}
    assert loggers >= {"planner-grow", "actuator"}

    flower = f"http://{lab.env['NODEHERD_FLOWER_ADDRESS']}"
    queues = urllib3.request("GET", f"{flower}/broker", retries=20).data.decode()
    assert all(queue in queues for queue in QUEUES)

    services.children[0].process.terminate()
    assert services.children[0].process.wait(timeout=60) == 0


@pytest.mark.soak
def test_two_of_each_service_buy_the_same_with_every_task_delivered_twice(
    start_lab, start_services
):
    lab = start_lab(GROUPS)
    with doubled_tasks(lab.redis) as doubled:
        start_services(
            lab, [*ONE_OF_EACH, "planner --scope=grow", "actuator"], scale_down_enabled=False
        )
        wait_for(lambda: consumers(lab.redis) >= 5, "every worker")
        deploy(lab.api, "web", 40, cpu="1")
        forty_pods_run_on_ten_nodes(lab)
    assert {"nodeherd.plan", "nodeherd.step"} <= set(doubled)


def test_a_wipe_while_machines_boot_buys_nothing_more(start_lab, start_services):
    lab = start_lab(GROUPS, boot_time=3600)
    services = start_services(lab, scale_down_enabled=False)
    deploy(lab.api, "web", 40, cpu="1")
    wait_for(lambda: lab.aws.desired("general") == 10, "the purchase")

    lab.redis.wipe()
    # This pod's Event shows that the new epoch has planned, with the forty still pending.
    deploy(lab.api, "giant", 1, cpu="6")
    wait_for(lambda: events(lab.api, "NotTriggerScaleUp"), "a plan in the new epoch")
    assert len(services.logged("epoch")) >= 2
    for machine in lab.datacenter.machines():
        machine.running_at = machine.ready_at = lab.datacenter.clock()

    forty_pods_run_on_ten_nodes(lab)


def consumers(server):
    return sum(client["cmd"] == "brpop" for client in server.client.client_list())


@contextmanager
def doubled_tasks(server):
    """Pushes a copy of each task that Redis is sent. Yields the names of those tasks."""
    names, copies = [], set()
    queues = {f"{key_prefix('lab')}celery:{queue}" for queue in QUEUES}

    def copy_tasks(monitor):
        for seen in monitor.listen():
            command, key, body = (*seen["command"].split(" ", 2), "", "")[:3]
            if command == "ECHO":
                return
            if command == "LPUSH" and key in queues and body not in copies:
                message = json.loads(body)
                message["properties"]["delivery_tag"] += "-again"
                copies.add(copy := json.dumps(message))
                server.client.lpush(key, copy)
                names.append(message["headers"]["task"])

    with redis.Redis.from_url(server.url, socket_timeout=None).monitor() as monitor:
        thread = threading.Thread(target=copy_tasks, args=(monitor,), daemon=True)
        thread.start()
        try:
            yield names
        finally:
            server.client.echo("stop")
            thread.join()
