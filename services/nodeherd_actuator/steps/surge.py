"""Restarts the rollouts that a plan has approved, so that successors start before old pods stop."""

from collections.abc import Iterable

from msgspec.structs import replace

from nodeherd.kube.cluster import LiveNode
from nodeherd.model.actions import RESTART_REFUSED, KubeEvent
from nodeherd.model.errors import Refused
from nodeherd.model.keys import SURGE
from nodeherd.model.retirement import RetirementMark
from nodeherd.operations.node_steps import marking
from nodeherd_actuator.steps.inform import tell
from nodeherd_actuator.work import GiveUp, Work


def restart_rollouts(
    work: Work, live: LiveNode, mark: RetirementMark, deployments: Iterable[str]
) -> bool:
    """Returns whether the Node was edited, and must be read again."""
    cluster, retire = work.world.cluster, mark.intent
    for key in (one for one in deployments if RESTART_REFUSED + one not in work.action.stages):
        restarted = f"restarted {key}"
        try:
            found = cluster.deployment(key)
        except Refused as error:
            _do_without(work, mark, key, error)
            continue
        if found is None:
            continue
        before = found.deployment.restarted_for
        if before == mark.restart_token:
            work.reach(restarted)
        elif restarted in work.action.stages:
            raise GiveUp(
                f"something has put the template of Deployment {key} back; "
                f"annotate it {SURGE}=false, to have its pods evicted"
            )
        elif found.deployment.why_not_restart:
            continue  # The next plan sees that too.
        elif mark.restarted.get(key) != before:
            work.lock.renew(work.now)
            cluster.edit_node(
                live, marking(replace(mark, restarted=mark.restarted | {key: before}))
            )
            return True
        else:
            work.confirm(retire.activity, retire.group)
            try:
                cluster.set_restarted_for(found, mark.restart_token)
            except Refused as error:
                _do_without(work, mark, key, error)
            else:
                work.reach(restarted)
                _tell(work, mark, f"restarted Deployment {key}, so that its new pods start first")
    return False


def _do_without(work: Work, mark: RetirementMark, key: str, error: Refused) -> None:
    work.reach(RESTART_REFUSED + key)
    message = f"cannot restart Deployment {key}, so its pods are evicted as usual: {error}"
    _tell(work, mark, message, failed=True)


def _tell(work: Work, mark: RetirementMark, message: str, *, failed: bool = False) -> None:
    retire, reason = mark.intent, "SurgeFailed" if failed else "Surge"
    tell(work, KubeEvent("Node", retire.node, retire.node_uid, reason, message, warning=failed))
