from typing import Annotated

from nodeherd.model.setting import Section, duration, setting


class HealthPolicy(Section, frozen=True):
    """Health"""

    cloud_read_lag: Annotated[float, duration("How far the cloud's reads may lag its writes.")] = (
        3.0
    )
    max_node_provision_time: Annotated[
        float, duration("How long a machine may take to become a Node.", positive=True)
    ] = 900.0
    max_node_startup_time: Annotated[
        float, duration("How long a new Node may take to become usable.", positive=True)
    ] = 900.0
    max_total_unready_percentage: Annotated[
        float, setting("With a larger share of nodes unready, none is removed.", ge=0, le=100)
    ] = 45.0
    ok_total_unready_count: Annotated[
        int, setting("This many unready nodes are fine, whatever their share.", ge=0)
    ] = 3
    startup_taint: Annotated[
        tuple[str, ...],
        setting(
            "A taint that a node loses once it has started.",
            metavar="KEY",
            aliases=("ignore-taint",),
        ),
    ] = ()
    startup_taint_prefix: Annotated[
        tuple[str, ...], setting("The same for every taint whose key begins so.", metavar="PREFIX")
    ] = ()
    status_taint: Annotated[
        tuple[str, ...],
        setting("A taint that ready nodes may carry, and new ones do not.", metavar="KEY"),
    ] = ()
    initial_node_group_backoff_duration: Annotated[
        float, duration("How long a group rests after a failed launch.", positive=True)
    ] = 300.0
    max_node_group_backoff_duration: Annotated[
        float, duration("The rest doubles at each failure, up to this.", positive=True)
    ] = 1800.0
    node_group_backoff_reset_timeout: Annotated[
        float, duration("How long a failure is remembered.", positive=True)
    ] = 10800.0
