"""The settings that decisions depend on. Each plan records them."""

from nodeherd.model.policy.buffers import BufferPolicy
from nodeherd.model.policy.cycling import CyclingPolicy
from nodeherd.model.policy.disruption import DisruptionPolicy
from nodeherd.model.policy.health import HealthPolicy
from nodeherd.model.policy.scale_down import ScaleDownPolicy
from nodeherd.model.policy.scale_up import ScaleUpPolicy
from nodeherd.model.policy.status import StatusPolicy
from nodeherd.model.setting import Section


class Policy(Section, frozen=True):
    up: ScaleUpPolicy = ScaleUpPolicy()
    down: ScaleDownPolicy = ScaleDownPolicy()
    cycle: CyclingPolicy = CyclingPolicy()
    disruption: DisruptionPolicy = DisruptionPolicy()
    health: HealthPolicy = HealthPolicy()
    status: StatusPolicy = StatusPolicy()
    buffers: BufferPolicy = BufferPolicy()
