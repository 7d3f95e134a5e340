from typing import Annotated, Literal

from nodeherd.model.setting import Section, duration, setting


class CloudSettings(Section, frozen=True):
    """Cloud"""

    cloud_provider: Annotated[Literal["aws"], setting("Whose node groups to manage.")] = "aws"
    scan_interval: Annotated[
        float, duration("How often the cloud's groups are polled.", positive=True)
    ] = 10.0
