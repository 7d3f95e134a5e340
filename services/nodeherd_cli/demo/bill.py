"""The chapter on `nodeherd cost`."""

import math
import time

from nodeherd.model.policy import Policy
from nodeherd.runtime.settings import KubeSettings
from nodeherd_cli.cluster_input import ClusterSettings
from nodeherd_cli.demo.stage import Stage
from nodeherd_cli.render.cost import CostReport
from nodeherd_cli.snapshots.gather import Sources, gather
from nodeherd_cli.snapshots.priced import priced_situation
from nodeherd_lab.directory import CLUSTER_NAME


def bill(stage: Stage) -> None:
    """Someone asks who spends the money"""
    stage.say("$ nodeherd cost --by owner")
    # The two differ for a moment while a machine comes or goes.
    report = stage.until(lambda: _report_that_agrees(stage), "the bill to match the cloud's")
    stage.say(report.as_table() + "\n")
    parts = sum(row.total.per_hour for row in report.rows)
    stage.expect(
        math.isclose(parts, report.total.per_hour),
        f"The parts add up to what the cloud charges: ${parts:.3f} an hour.",
    )


def _report_that_agrees(stage: Stage) -> CostReport | None:
    kube = KubeSettings(str(stage.lab.kubeconfig))
    cluster = ClusterSettings(kube=kube, redis_url=stage.lab.redis_url, cluster_name=CLUSTER_NAME)
    reading = gather(Sources((), None, (), cluster, for_a_plan=False), time.time())
    report = CostReport(priced_situation(reading, None, Policy()), "owner")
    return report if math.isclose(report.total.per_hour, stage.board.cost_per_hour()) else None
