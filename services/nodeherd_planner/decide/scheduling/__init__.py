"""Where kube-scheduler would allow a pod to run."""

from nodeherd_planner.decide.scheduling.arrays import Amounts, Mask
from nodeherd_planner.decide.scheduling.refusals import Cause, Refusal
from nodeherd_planner.decide.scheduling.rules.host_ports import ports_clash
from nodeherd_planner.decide.scheduling.simulation import Simulation, runs_on

__all__ = ["Amounts", "Cause", "Mask", "Refusal", "Simulation", "ports_clash", "runs_on"]
