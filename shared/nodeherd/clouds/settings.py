"""Which cloud, and which of its groups, in Cluster Autoscaler's flags."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import Annotated, Literal

from nodeherd.clouds.flags import (
    MIG_URL,
    NamedCount,
    NamedGroup,
    NamedPrice,
    PrefixDiscovery,
    TagDiscovery,
    parse_discovery,
    parse_endpoint,
    parse_max_pods,
    parse_named_count,
    parse_named_groups,
    parse_named_price,
)
from nodeherd.model.groups import Group
from nodeherd.model.policy.unmatched import unmatched
from nodeherd.model.setting import Section, duration, setting


class CloudSettings(Section, frozen=True):
    """Cloud"""

    cloud_provider: Annotated[Literal["aws", "gce"], setting("Whose node groups to manage.")] = (
        "aws"
    )
    nodes: Annotated[
        tuple[NamedGroup, ...],
        setting(
            "A group to manage, and its bounds. On GCE the name is its URL.",
            parse=parse_named_groups,
            metavar="MIN:MAX:NAME",
        ),
    ] = ()
    node_group_auto_discovery: Annotated[
        tuple[TagDiscovery | PrefixDiscovery, ...],
        setting(
            "Manage every group that matches: `asg:tag=KEY,KEY=VALUE` on AWS,"
            " `mig:namePrefix=PREFIX,min=N,max=N` on GCE.",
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
    prepaid: Annotated[
        tuple[NamedCount, ...],
        setting(
            "How many nodes of a group a reservation or a Savings Plan pays for.",
            parse=parse_named_count,
            metavar="GROUP=NODES",
        ),
    ] = ()
    template_max_pods: Annotated[
        Literal["auto", "eni"] | int,
        setting(
            "The pod limit assumed for a group that has never had a node. `eni` is the AWS VPC"
            " plugin's limit; `auto` reads the template's start-up script.",
            parse=parse_max_pods,
            metavar="auto|eni|N",
        ),
    ] = "auto"
    cloud_config: Annotated[
        str, setting("GCE: a `gce.conf` with the project and zone to search.", metavar="FILE")
    ] = ""
    gce_project: Annotated[str, setting("GCE: the project that discovery searches.")] = ""
    gce_zone: Annotated[str, setting("GCE: the zone that discovery searches.")] = ""
    regional: Annotated[bool, setting("GCE: search every zone of that zone's region.")] = False
    gce_endpoint: Annotated[
        str, setting("GCE: another address for the API.", parse=parse_endpoint, metavar="URL")
    ] = ""
    gce_token: Annotated[
        str, setting("GCE: an access token, in place of the default credentials.")
    ] = ""

    def problems(self) -> list[str]:
        counts = Counter(group.name for group in self.nodes)
        twice = [f"--nodes: {name} is given twice" for name, count in counts.items() if count > 1]
        return twice + (
            self._gce_problems() if self.cloud_provider == "gce" else self._aws_problems()
        )

    @property
    def names_groups(self) -> bool:
        return bool(self.nodes or self.node_group_auto_discovery)

    def problems_to_connect(self) -> list[str]:
        """Further faults, for a service that calls the cloud."""
        if self.names_groups:
            return []
        return ["no groups to manage: give --nodes or --node-group-auto-discovery"]

    def unmatched(self, groups: Collection[Group]) -> Iterator[str]:
        """The settings that name nothing among the groups that a poll has found."""
        keys = {group.key for group in groups}
        types = {
            name for one in groups for name in (one.instance_type, *one.instance_types) if name
        }
        priced = (one.name for one in self.price)
        yield from unmatched("--price", priced, "group or instance type of ours", keys | types)
        yield from unmatched("--prepaid", (one.name for one in self.prepaid), "group", keys)
        # Only our own groups are known, so the one that was meant cannot be suggested.
        for named in self.nodes:
            url = MIG_URL.fullmatch(named.name)
            spellings = (url["name"], "/".join(url.groups())) if url else (named.name,)
            if keys.isdisjoint(spellings):
                yield f"--nodes names {named.name}, and the cloud has no such group"
        for spec in self.node_group_auto_discovery:
            # A group's record has its name, but not its tags.
            names = (key.rpartition("/")[2] for key in keys)
            if not any(map(spec.covers, names) if isinstance(spec, PrefixDiscovery) else names):
                yield f"--node-group-auto-discovery={spec} finds no group"

    def _aws_problems(self) -> list[str]:
        for_gce = {
            "--nodes with a URL": any(MIG_URL.fullmatch(group.name) for group in self.nodes),
            "--node-group-auto-discovery=mig:": self._discovers_by(PrefixDiscovery),
            "--cloud-config": self.cloud_config,
            "--gce-project": self.gce_project,
            "--gce-zone": self.gce_zone,
            "--regional": self.regional,
        }
        return [f"{flag} needs --cloud-provider=gce" for flag, given in for_gce.items() if given]

    def _gce_problems(self) -> list[str]:
        problems = [
            f"--nodes: {group.name!r} is not the URL of a zonal group, such as "
            "https://www.googleapis.com/compute/v1/projects/PROJECT/zones/ZONE/instanceGroups/NAME"
            for group in self.nodes
            if not MIG_URL.fullmatch(group.name)
        ]
        for_aws = {
            "--node-group-auto-discovery=asg:": self._discovers_by(TagDiscovery),
            "--template-max-pods=eni": self.template_max_pods == "eni",
        }
        return problems + [
            f"{f} needs --cloud-provider=aws" for f, given in for_aws.items() if given
        ]

    def _discovers_by(self, kind: type) -> bool:
        return any(isinstance(spec, kind) for spec in self.node_group_auto_discovery)
