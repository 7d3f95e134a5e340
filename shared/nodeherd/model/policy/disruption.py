"""How nodes are drained, and how many at once, whatever the cause."""

import re
from typing import Annotated

from nodeherd.model.disruption_budgets import DisruptionBudget, parse_budget
from nodeherd.model.setting import Section, duration, setting


def _parse_conditions(text: str) -> list[str]:
    conditions = []
    for item in text.split(","):
        found = re.fullmatch(r"([\w./-]+)(?:=(true|false|unknown))?", item.strip(), re.IGNORECASE)
        if not found or found[1] == "Ready":
            raise ValueError(
                f"{item!r} is not a condition other than Ready, such as KernelDeadlock or "
                "KernelReady=False"
            )
        conditions.append(f"{found[1]}={(found[2] or 'true').capitalize()}")
    return conditions


class DisruptionPolicy(Section, frozen=True):
    """Draining nodes"""

    disruption_budget: Annotated[
        tuple[DisruptionBudget, ...],
        setting(
            "Most nodes out of service at once by our choice, such as `10%` or "
            "`nodes=0,group=web,days=mon-fri,hours=09:00-17:00,zone=Europe/Paris`. "
            "`reason=underused+cheaper` narrows it. The tightest that applies counts.",
            parse=parse_budget,
            metavar="BUDGET",
        ),
    ] = ()
    surge_lone_replicas: Annotated[
        bool, setting("Restart a Deployment whose replicas are all leaving, in place of evicting.")
    ] = False
    repair_after: Annotated[
        float, duration("Replace a node that has not been Ready for this long. 0 never.")
    ] = 0.0
    repair_condition: Annotated[
        tuple[str, ...],
        setting(
            "A node condition that counts for --repair-after too. The status is True by default.",
            parse=_parse_conditions,
            metavar="TYPE[=STATUS]",
        ),
    ] = ()
    make_room_for_daemonsets: Annotated[
        bool, setting("Move pods so that a DaemonSet's pending pod fits on its node.")
    ] = False
    cordon_node_before_terminating: Annotated[
        bool, setting("Cordon a node as well as tainting it.")
    ] = True
    node_delete_delay_after_taint: Annotated[
        float, duration("The wait between tainting a node and evicting its pods.")
    ] = 5.0
    max_graceful_termination_sec: Annotated[
        int, setting("The longest grace period that scale-down gives a pod, in seconds.", ge=0)
    ] = 600
    max_pod_eviction_time: Annotated[
        float, duration("How long an eviction may be refused before scale-down gives up.")
    ] = 120.0
    daemonset_eviction_for_empty_nodes: Annotated[
        bool, setting("Evict DaemonSet pods from an empty node before it goes.")
    ] = False
    daemonset_eviction_for_occupied_nodes: Annotated[
        bool, setting("Evict DaemonSet pods from a node that is drained.")
    ] = True
    node_deletion_delay_timeout: Annotated[
        float, duration("The longest that a delay-deletion annotation holds a node back.")
    ] = 120.0
    max_job_wait: Annotated[
        float, duration("How long a drain waits for Resque jobs that began before the taint.")
    ] = 600.0
    evicted_pod_return_timeout: Annotated[
        float,
        duration(
            "How long an evicted pod may take to be Ready again, before the brake acts. 0 never."
        ),
    ] = 600.0
    max_mirror_age: Annotated[
        float,
        duration("Remove nothing when the view of the cluster is older than this.", positive=True),
    ] = 30.0
    max_cloud_poll_age: Annotated[
        float,
        duration("Remove nothing when the last cloud poll is older than this.", positive=True),
    ] = 300.0

    def problems(self) -> list[str]:
        if self.repair_condition and not self.repair_after:
            return ["--repair-condition has no effect without --repair-after"]
        return []
