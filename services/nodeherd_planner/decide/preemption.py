"""Room that expendable pods hold is as good as free, since the scheduler will preempt them."""

from nodeherd.model.nodes import Node
from nodeherd.model.pods import Pod, Shape
from nodeherd_planner.decide.scheduling import Simulation
from nodeherd_planner.decide.situation import Situation


def free_expendable_room(situation: Situation, simulation: Simulation) -> None:
    """Frees none while any other pod never preempts, for that pod could be counted into it."""
    records = situation.snapshot.records
    cutoff = situation.policy.up.expendable_pods_priority_cutoff
    shapes = records[Shape]
    expendable = {key for key, shape in shapes.items() if shape.priority < cutoff}
    if not expendable or not all(one.preempts or key in expendable for key, one in shapes.items()):
        return
    for pod in records[Pod].values():
        if pod.shape in expendable and pod.node in records[Node]:
            simulation.lift_pod(pod)
