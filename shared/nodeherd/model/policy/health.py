from typing import Annotated

from nodeherd.model.setting import Section, duration


class HealthPolicy(Section, frozen=True):
    """Health"""

    cloud_read_lag: Annotated[float, duration("How far the cloud's reads may lag its writes.")] = (
        3.0
    )
    max_node_provision_time: Annotated[
        float, duration("How long a machine may take to become a Node.", positive=True)
    ] = 900.0
