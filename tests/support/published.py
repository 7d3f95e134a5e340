"""A running nodeherd, as far as its Redis shows it."""

import time

from nodeherd.model.groups import Group, Instance, InstanceState, Price
from nodeherd.model.nodes import Node, NodeTemplate
from nodeherd.model.plans import Scope
from nodeherd.model.policy import Policy
from nodeherd.runtime.flags import with_flags
from nodeherd.store.events_writer import EventWriter
from nodeherd.store.progress import Progress, report_progress
from nodeherd_planner.planner import Planner


def run_nodeherd(store, uids):
    """Leaves in Redis what a watcher and a planner would. Only the cloud knows of `big`."""
    nodes = [Node(name, uid, f"aws:///a/{name}") for name, uid in uids.items()]
    machines = tuple(Instance(one.provider_id, InstanceState.RUNNING) for one in nodes)
    big = NodeTemplate(allocatable={"cpu": 16_000, "memory": 2**36, "pods": 110})
    groups = [
        Group("eks-web-1ec4", 1, 9, 2, machines, price=Price(0.31)),
        Group("big", 0, 5, 0, template=big, price=Price(0.52)),
    ]
    now = time.time()
    EventWriter(store).start_epoch([*nodes, *groups], now, now)
    policy = with_flags(Policy(), ["--max-nodes-total=2", "--disruption-budget=nodes=0"])
    Planner(store, Scope.GROW, policy, lambda _wakeup: None, time.time).run()
    for service in ("watcher", "planner-grow"):
        report_progress(store, Progress(service, "test", "1", now + 600))
