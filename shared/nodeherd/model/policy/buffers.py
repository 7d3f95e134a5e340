"""Whether CapacityBuffers are served. The flags are Cluster Autoscaler's."""

from typing import Annotated

from nodeherd.model.setting import Section, setting


class BufferPolicy(Section, frozen=True):
    """Spare room"""

    capacity_buffer_controller_enabled: Annotated[
        bool, setting("Write the size of each CapacityBuffer to its status.")
    ] = False
    capacity_buffer_pod_injection_enabled: Annotated[
        bool, setting("Keep the spare room that CapacityBuffers ask for. No pod is made.")
    ] = False
