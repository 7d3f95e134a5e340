"""Kubernetes: what the services may do there, who else scales it, and nodes left closed."""

import re
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec

from nodeherd.kube.api import KubeApi
from nodeherd.kube.cluster import KubeCluster
from nodeherd.kube.kinds import KINDS
from nodeherd.kube.own_objects import service_accounts
from nodeherd.kube.permissions import HOLDING_THE_LEASE, NEEDS, Need, denied_verbs
from nodeherd.kube.scaling_lease import RivalWatch
from nodeherd.model.groups import Group
from nodeherd.model.keys import HOLD_TAINT
from nodeherd.model.scaling_lease import lease_in
from nodeherd.model.words import some
from nodeherd.operations.findings import Finding, Level

# Twice the age at which the planner opens any node.
_HOLD_OVERDUE = 120.0
_TERMINATION_HANDLER = "aws-node-termination-handler"

# By a pattern in an image's name: the program, and what to do about it.
_RIVALS = {
    r"cluster-autoscaler": ("Cluster Autoscaler", "Scale it to 0, or set --scaling=false."),
    r"karpenter": ("Karpenter", "Keep its NodePools from the pods that our groups serve."),
    r"cyclops": ("Cyclops", "Scale it to 0, or set --cycling=false."),
    r"worker[-_]cleaner": ("worker_cleaner", "Scale it to 0 once the janitor runs."),
}


def check_rbac(
    api: KubeApi,
    namespace: str,
    dry_run: bool,
    ignored_leases: Collection[str],
    flags: Collection[str],
) -> Iterator[Finding]:
    """Where no service runs in a pod, they would use the caller's own credentials."""
    accounts = service_accounts(api, namespace)
    if "all" in accounts:
        accounts = dict.fromkeys(NEEDS, accounts["all"])
    for service, needs in NEEDS.items():
        if service in accounts or not accounts.keys() & NEEDS.keys():
            needed = [need for need in needs if need.in_dry_run or not dry_run]
            needed = [one for one in needed if not one.only_with or set(one.only_with) & set(flags)]
            if lease_in(namespace) in ignored_leases:
                needed = [need for need in needed if need != HOLDING_THE_LEASE]
            yield from _check_account(api, namespace, service, accounts.get(service), needed)


def _check_account(
    api: KubeApi, namespace: str, service: str, account: str | None, needs: list[Need]
) -> list[Finding]:
    who = f"ServiceAccount {namespace}/{account}" if account else "this kubeconfig's user"
    with ThreadPoolExecutor(8) as pool:
        denied = pool.map(lambda need: [*denied_verbs(api, need, namespace, account)], needs)
    findings = []
    for need, verbs in zip(needs, denied, strict=True):
        if verbs:
            role = f"a Role in {namespace}" if need.own_namespace else "a ClusterRole"
            loss = need.without_it or ("" if need.feature == "always" else f"{need.feature} fails")
            findings.append(
                Finding(
                    "rbac",
                    Level.WARNING if loss else Level.PROBLEM,
                    f"the {service} may not {', '.join(verbs)} {need}{loss and f', so {loss}'}",
                    f"Grant that to {who} in {role}.",
                )
            )
    return findings or [Finding("rbac", Level.OK, f"{who} may do all that the {service} needs")]


def check_holds(api: KubeApi, now: float) -> list[Finding]:
    """A dry run, or a nodeherd that neither scales nor cycles, cannot open what it finds held."""
    nodes = (live.node for live in KubeCluster(api, "").nodes())
    held = [n.key for n in nodes if n.has_taint(HOLD_TAINT) and now > n.created_at + _HOLD_OVERDUE]
    if not held:
        return []
    message = f"nodeherd has left nodes closed to pods, {len(held)} in all: {', '.join(held[:5])}"
    fix = f"Start the services without --dry-run, or run `kubectl taint nodes --all {HOLD_TAINT}-`."
    return [Finding("nodes", Level.PROBLEM, message, fix)]


def check_rivals(
    api: KubeApi, namespace: str, dry_run: bool, ignored_leases: Collection[str]
) -> list[Finding]:
    """In a dry run, another autoscaler is expected."""
    fix = "nodeherd does not scale while it does. Stop that autoscaler, or set --scaling=false."
    rivals = RivalWatch(api, namespace).rivals()
    ignored = [rival for rival in rivals if lease_in(rival.namespace) in ignored_leases]
    findings = [
        Finding("rivals", Level.PROBLEM, str(rival), f"{fix} {rival.way_out}.")
        for rival in rivals
        if rival not in ignored
    ]
    findings += _rival_deployments(api)
    if dry_run:
        findings = [
            Finding("rivals", Level.OK, f"{one.message}, as a dry run expects") for one in findings
        ]
    findings += [
        Finding("rivals", Level.OK, f"{one}, which --ignore-lease names") for one in ignored
    ]
    return findings or [Finding("rivals", Level.OK, "no other autoscaler or cycler was found")]


def _rival_deployments(api: KubeApi) -> Iterator[Finding]:
    for item in api.items("/apis/apps/v1/deployments"):
        deployment = msgspec.json.decode(item)
        spec, about = deployment["spec"], deployment["metadata"]
        images = " ".join(one.get("image", "") for one in spec["template"]["spec"]["containers"])
        for pattern, (program, fix) in _RIVALS.items():
            if spec.get("replicas") and re.search(pattern, images):
                message = f"{program} runs as Deployment {about['namespace']}/{about['name']}"
                yield Finding("rivals", Level.WARNING, message, fix)


def check_spot_notices(api: KubeApi, groups: Iterable[Group]) -> list[Finding]:
    """nodeherd learns of a notice from the taint that AWS's node termination handler sets."""
    if not (names := [group.key for group in groups if group.needs_termination_handler]):
        return []
    items = (item for kind in ("DaemonSet", "Deployment") for item in api.items(KINDS[kind].path))
    specs = (msgspec.json.decode(item)["spec"]["template"]["spec"] for item in items)
    containers = (one for spec in specs for one in spec["containers"])
    handlers = [one for one in containers if _TERMINATION_HANDLER in one.get("image", "")]
    if any(map(_taints_nodes, handlers)):
        return [Finding("spot", Level.OK, f"{_TERMINATION_HANDLER} reports spot notices")]
    lack = "does not taint nodes" if handlers else "is not installed"
    spot = some(names, 5)
    message = f"{_TERMINATION_HANDLER} {lack}, so nothing is bought at a spot notice for {spot}"
    return [Finding("spot", Level.WARNING, message, "Install it with taintNode=true.")]


def _taints_nodes(handler: dict[str, Any]) -> bool:
    given = [f"{one['name']}={one.get('value')}" for one in handler.get("env", ())]
    given += [*handler.get("command", ()), *handler.get("args", ())]
    return any(re.fullmatch(r"-*taint[-_]node(=true)?", one, re.IGNORECASE) for one in given)
