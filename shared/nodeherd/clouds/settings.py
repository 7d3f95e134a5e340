"""Which cloud, and which of its groups, in Cluster Autoscaler's flags."""

from collections import Counter
from typing import Annotated, Literal

from nodeherd.clouds.flags import (
    NamedGroup,
    NamedPrice,
    TagDiscovery,
    parse_discovery,
    parse_max_pods,
    parse_named_group,
    parse_named_price,
)
from nodeherd.model.setting import Section, duration, setting


class CloudSettings(Section, frozen=True):
    """Cloud"""

    cloud_provider: Annotated[Literal["aws"], setting("Whose node groups to manage.")] = "aws"
    nodes: Annotated[
        tuple[NamedGroup, ...],
        setting(
            "A group to manage, and its bounds.", parse=parse_named_group, metavar="MIN:MAX:NAME"
        ),
    ] = ()
    node_group_auto_discovery: Annotated[
        tuple[TagDiscovery, ...],
        setting(
            "Manage every group that has all these tags: `asg:tag=KEY,KEY=VALUE`.",
            parse=parse_discovery,
            metavar="SPEC",
        ),
    ] = ()
    scan_interval: Annotated[
        float, duration("How often the cloud's groups are polled.", positive=True)
    ] = 10.0
    price: Annotated[
        tuple[NamedPrice, ...],
        setting(
            "What one node of a group, or of an instance type, costs an hour.",
            parse=parse_named_price,
            metavar="NAME=PRICE",
        ),
    ] = ()
    template_max_pods: Annotated[
        Literal["auto", "eni"] | int,
        setting(
            "The pod limit assumed for a group that has never had a node. `eni` is the AWS VPC"
            " plugin's limit; `auto` reads the launch template's start-up script.",
            parse=parse_max_pods,
            metavar="auto|eni|N",
        ),
    ] = "auto"

    def problems(self) -> list[str]:
        counts = Counter(group.name for group in self.nodes)
        return [f"--nodes: {name} is given twice" for name, count in counts.items() if count > 1]

    @property
    def names_groups(self) -> bool:
        return bool(self.nodes or self.node_group_auto_discovery)

    def problems_to_connect(self) -> list[str]:
        """Further faults, for a service that calls the cloud."""
        if self.names_groups:
            return []
        return ["no groups to manage: give --nodes or --node-group-auto-discovery"]
