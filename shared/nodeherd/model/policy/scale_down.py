from typing import Annotated

from nodeherd.model.setting import Section, duration, setting


class ScaleDownPolicy(Section, frozen=True):
    """Removing nodes"""

    scale_down_enabled: Annotated[bool, setting("Remove nodes that are not needed.")] = True
    scale_down_unneeded_time: Annotated[
        float, duration("How long a node must be unneeded before it goes.")
    ] = 600.0
