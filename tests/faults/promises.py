"""What must hold, judged from the cloud, the API server and Resque's Redis.

Each check yields what is wrong. None reads nodeherd's own Redis.
"""

from collections import Counter

from nodeherd.kube.cycling.kinds import STATUSES
from nodeherd.model.cycling import CYCLOPS
from nodeherd.model.keys import PROTECTED_INSTANCES_CONFIG
from nodeherd_lab.workloads import is_ready, pods_of
from tests.faults.cluster_watch import is_serving, taints_of
from tests.support.cycling import requests_of
from tests.support.lab_clients import find, nodes_of
from tests.support.resque import queued

_OUR_MARKS = ("nodeherd/", CYCLOPS)


def pods_killed(terminations):
    for ending in terminations:
        if ending.pods:
            yield f"{ending.machine.name} was terminated under {', '.join(ending.pods)}"


def pod_budgets_passed(serving, floors):
    """`serving` has the count of each app's serving pods after every change."""
    for app, floor in floors.items():
        if (fewest := min(counts[app] for counts in serving)) < floor:
            yield f"only {fewest} pods of {app} served, and its budget keeps {floor}"


def node_budget_passed(retiring, most):
    if max(retiring) > most:
        yield f"{max(retiring)} nodes were retiring at once, and the budget is {most}"


def size_limit_passed(machines, since, least, most, what, weigh=lambda _machine: 1):
    """At any instant from `since` on."""
    changes = [at for each in machines for at in (each.launched_at, each.terminated_at)]
    for now in sorted({since, *(at for at in changes if since < at < float("inf"))}):
        size = sum(weigh(each) for each in machines if each.launched_at <= now < each.terminated_at)
        if not least <= size <= most:
            yield f"there were {size:g} {what}, outside {least} to {most}"
            return


def bought_twice(machines, since, needed):
    launched = [machine.name for machine in machines if machine.launched_at >= since]
    if len(launched) > needed:
        yield f"{', '.join(launched)} were launched, where {needed} would do"


def leaks(aws, api):
    nodes = nodes_of(api)
    machines = {machine.name for machine in aws.machines()}
    yield from (f"{name} has no Node" for name in machines - nodes.keys())
    yield from (f"{name} has no machine" for name in nodes.keys() - machines)
    with aws.datacenter.lock:
        groups = [group.copy() for group in aws.account.groups.values()]
    members = [member for group in groups for member in group.members.values()]
    strays = machines - {member.machine.name for member in members}
    yield from (f"{name} is in no group" for name in strays)
    yield from (f"{each.machine.name} is protected" for each in members if each.protected)
    for name, node in nodes.items():
        yield from (f"{name} has {mark}" for mark in _marks_on(node))
    for request in requests_of(api):
        if request["metadata"].get("finalizers"):
            yield f"request {request['metadata']['name']} has a finalizer"
    if api.get(STATUSES.path)["items"]:
        yield "a CycleNodeStatus is left"
    if (
        find(api, f"/api/v1/namespaces/kube-system/configmaps/{PROTECTED_INSTANCES_CONFIG}") or {}
    ).get("data"):
        yield "shields are noted"


def _marks_on(node):
    metadata = node["metadata"]
    yield from taints_of(node)
    yield from metadata.get("finalizers", ())
    names = (*metadata.get("annotations", ()), *metadata.get("labels", ()))
    yield from (name for name in names if name.startswith(_OUR_MARKS))
    if node["spec"].get("unschedulable"):
        yield "a cordon"


def requeued_too_often(resque, stranded):
    """Any job that is not in `stranded` is still running, or failed by its own fault."""
    for payload, times in (Counter(queued(resque)) - Counter(stranded)).items():
        yield f"{payload.decode()} was requeued {times} too many times"


def still_stranded(resque, stranded):
    if missing := set(stranded) - set(queued(resque)):
        yield f"{len(missing)} jobs are not requeued, such as {min(missing).decode()}"
    records = [*resque.lrange("resque:failed", 0, -1)]
    records += (resque.get(b"resque:worker:" + each) for each in resque.smembers("resque:workers"))
    if any(payload in (record or b"") for record in records for payload in stranded):
        yield "a stranded record is left, to be requeued again"


def unfinished(api, replicas):
    """`replicas` has the number of each app's pods that can be placed."""
    for app, wanted in replicas.items():
        pods = [pod for pod in pods_of(api, app) if pod["spec"].get("nodeName")]
        running = sum(is_serving(pod) and is_ready(pod) for pod in pods)
        if not running == len(pods) == wanted:
            yield f"{running} of {len(pods)} pods of {app} run, and not {wanted}"
    for request in requests_of(api):
        status = request.get("status", {})
        if status.get("phase") not in ("Successful", "Failed"):
            yield f"request {request['metadata']['name']} has not ended: {status.get('message')}"
