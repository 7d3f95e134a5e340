"""One poll: list the groups, then add what other calls know of them."""

import threading
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from msgspec.structs import replace

from nodeherd.clouds.aws.activities import final_failure, is_refreshing
from nodeherd.clouds.aws.api import Aws, NoReply
from nodeherd.clouds.aws.call_limits import CallLimits
from nodeherd.clouds.aws.drift import Drift, LaunchSpecs
from nodeherd.clouds.aws.eks import Nodegroup, describe_nodegroup, nodegroup_of
from nodeherd.clouds.aws.groups import Asg, Discovery
from nodeherd.clouds.aws.hardware import Image, describe_image, describe_type, least_hardware
from nodeherd.clouds.aws.launches import Launch, Launches
from nodeherd.clouds.aws.prices import PREPAID_TAG, PRICE_TAG, Order, Prices, currency_per_dollar
from nodeherd.clouds.aws.templates import Machine, group_options, next_node, region_of
from nodeherd.clouds.hints import HintReader, Warnings
from nodeherd.clouds.lookups import DAY, MINUTE, Answer, Clock, Lookups, Pace
from nodeherd.clouds.settings import CloudSettings
from nodeherd.model import keys
from nodeherd.model.errors import NotFound, Refused
from nodeherd.model.groups import REBALANCES_ZONES, Group, LaunchFailure, Price

_UNMANAGED = Answer(Nodegroup())
_NO_ROUTE_TO_EKS = (
    "EKS cannot be reached, so only the group's tags describe its nodes, and an update by EKS goes"
    " unnoticed: give the VPC an endpoint for EKS"
)


class Poller:
    def __init__(
        self, settings: CloudSettings, aws: Aws, discovery: Discovery, clock: Clock
    ) -> None:
        self._max_pods, self._prepaid = settings.template_max_pods, settings.prepaid
        self._discovery = discovery
        self._lock = threading.Lock()
        self._warnings = Warnings()
        # By name, each as it was last read.
        self._asgs: dict[str, Asg] = {}
        self._orders: dict[str, Order] = {}
        self._limits = limits = CallLimits(settings.scan_interval)
        self._launches = Launches(aws, clock, limits)
        self._drift = Drift(aws, clock, limits)
        self._prices = Prices(settings.price, aws, clock, limits)
        daily = partial(Pace, DAY, per_poll=50, denied_as_a_whole=True)
        self._types = Lookups(
            "an instance type", partial(describe_type, aws), clock, daily(limit=limits["types"])
        )
        self._images = Lookups(
            "an image", partial(describe_image, aws), clock, daily(limit=limits["images"])
        )
        self._nodegroups = Lookups(
            "an EKS node group",
            partial(describe_nodegroup, aws),
            clock,
            Pace(MINUTE, per_poll=20, rest_after_outage=MINUTE / 2, limit=limits["node groups"]),
        )
        of_each_group = partial(Pace, denied_as_a_whole=True, limits_first_calls=True)
        self._failures: Lookups[str, LaunchFailure | None] = Lookups(
            "scaling activities",
            lambda name: final_failure(aws, self._asgs[name], clock()),
            clock,
            of_each_group(0.5, per_poll=10, limit=limits["activities"]),
        )
        # By name and launch spec, since a refresh most often follows a new template.
        self._refreshes: Lookups[tuple[str, str], bool] = Lookups(
            "instance refreshes",
            lambda key: is_refreshing(aws, key[0]),
            clock,
            of_each_group(
                MINUTE / 2, per_poll=5, rest_after_outage=MINUTE / 2, limit=limits["refreshes"]
            ),
        )

    def poll(self, only: Collection[str] | None) -> list[Group]:
        with self._lock:
            read = self._discovery.all() if only is None else self._discovery.some(only)
            unread = () if only is None else self._asgs.keys() - set(only)
            self._asgs = {name: self._asgs[name] for name in unread} | {a.name: a for a in read}
            self._limits.scale_to(len(self._asgs))
            self._warnings.next_poll(only)
            for name in sorted(self._discovery.named.keys() - self._asgs.keys()):
                self._warnings.warn(name, "--nodes names a group that does not exist")
            return self._describe(read)

    def _describe(self, read: Sequence[Asg]) -> list[Group]:
        # The caches forget whatever they are not asked about, so they are asked about every group.
        asgs = [asg for _, asg in sorted(self._asgs.items())]
        self._drift.note_instances(asgs)
        answers = self._launches.of(asgs)
        launches = {name: answer.value or () for name, answer in answers.items()}
        aliases = self._drift.resolve_images([one for each in launches.values() for one in each])
        specs = self._drift.specs(asgs, launches, aliases)
        machines = self._machines(launches, aliases)
        # An update by EKS and an instance refresh both begin by making instances out of date.
        outdated = [asg for asg in asgs if specs[asg.name].has_outdated]
        nodegroups = self._nodegroups.answers(
            filter(None, map(nodegroup_of, asgs)),
            urgent={*map(nodegroup_of, outdated), *self._nodegroups.keys_where(_is_updating)},
        )
        refreshes = self._refreshes.values(
            ((a.name, specs[a.name].group) for a in asgs if a.instances),
            urgent={(a.name, specs[a.name].group) for a in outdated}
            | self._refreshes.keys_where(bool),
        )
        failures = self._failures.values(a.name for a in asgs if a.is_short and not a.unmanageable)
        eks_is_unreachable = any(isinstance(one.outage, NoReply) for one in nodegroups.values())
        groups = []
        self._orders = {name: order for name, order in self._orders.items() if name in self._asgs}
        for asg in read:
            answer = nodegroups.get(nodegroup_of(asg), _UNMANAGED)
            if eks_is_unreachable and answer.value is None and answer.refusal is None:
                self._warnings.warn(asg.name, _NO_ROUTE_TO_EKS)
                answer = _UNMANAGED
            eks = answer.value or Nodegroup()
            group = self._group(asg, machines[asg.name], eks, specs[asg.name])
            group = _with_limits(group, asg, answers[asg.name].refusal, answer)
            if asg.is_replacing_root_volumes or refreshes.get((asg.name, group.launch_spec)):
                reason = f"an instance refresh is replacing the machines of {asg.name}"
                group = replace(group, updating=True, cannot_cycle=reason)
            groups.append(replace(group, launch_failure=failures.get(asg.name)))
            self._orders[asg.name] = _order(group, asg, launches[asg.name], eks)
        prices = self._prices.of(self._orders)
        return [replace(group, price=prices.get(group.key)) for group in groups]

    def _machines(
        self, launches: Mapping[str, Sequence[Launch]], aliases: Mapping[str, Answer[str]]
    ) -> dict[str, list[Machine]]:
        def image_id(launch: Launch) -> str:
            return aliases.get(launch.image, Answer(launch.image)).value or ""

        every = [launch for each in launches.values() for launch in each]
        types = self._types.values(launch.instance_type for launch in every if launch.instance_type)
        images = self._images.values(filter(None, map(image_id, every)))

        def machine(launch: Launch) -> Machine:
            needs = launch.requirements
            hardware = least_hardware(needs) if needs else types.get(launch.instance_type)
            return Machine(launch, hardware, images.get(image_id(launch), Image()))

        return {name: [machine(launch) for launch in each] for name, each in launches.items()}

    def _group(
        self, asg: Asg, machines: Sequence[Machine], eks: Nodegroup, specs: LaunchSpecs
    ) -> Group:
        hints = HintReader(asg.name, self._warnings)
        if asg.unmanageable:
            hints.warn(f"leaving the group alone: {asg.unmanageable}")
        elif len(asg.availability_zones) > 1 and not asg.suspends("AZRebalance"):
            hints.warn(REBALANCES_ZONES)
        members = sorted(asg.instances, key=lambda member: member.instance_id)
        launches = [machine.launch for machine in machines]
        tagged = hints.price(PRICE_TAG, (asg.tags | eks.tags).get(PRICE_TAG))
        template, nominal = next_node(asg, machines, eks, self._max_pods, hints)
        types = tuple(dict.fromkeys(launch.instance_type for launch in launches))
        return Group(
            asg.name,
            *self._discovery.bounds(asg),
            target_size=asg.desired_capacity,
            instances=tuple(m.instance(specs.by_instance[m.instance_id]) for m in members),
            template=template,
            nominal=nominal,
            price=None if tagged is None else Price(tagged),
            instance_type=types[0] if types else "",
            # A group that also asks by attributes may launch types that no list names.
            instance_types=types if len(types) > 1 and all(types) else (),
            zones=tuple(sorted(asg.availability_zones)),
            currency_per_dollar=currency_per_dollar(region_of(asg)),
            spot=(spot := _spot_share(asg, launches, eks) > 0),
            # EKS drains the spot nodes of its own groups.
            needs_termination_handler=spot and eks.capacity_type != "SPOT",
            options=group_options(asg, eks, hints),
            launch_spec=specs.group,
            updating=eks.updating,
            can_detach=True,
            prepaid=hints.prepaid(
                self._prepaid, PREPAID_TAG, (asg.tags | eks.tags).get(PREPAID_TAG)
            ),
            warnings=self._warnings.of(asg.name),
        )


def _is_updating(eks: Nodegroup) -> bool:
    return eks.updating


def _with_limits(
    group: Group, asg: Asg, launch_refusal: Refused | None, eks: Answer[Nodegroup]
) -> Group:
    """Say what may not be done to the group, and why."""
    grow = shrink = asg.unmanageable
    if asg.suspends("Launch"):
        grow = grow or f"the Launch process of {asg.name} is suspended"
    if isinstance(launch_refusal, NotFound):
        grow = grow or str(launch_refusal)
    if group.updating:
        shrink = shrink or f"EKS is updating {nodegroup_of(asg)}"
    if eks.value is None and eks.refusal is None:
        # Its labels and taints are not known either, so a template would mislead.
        shrink = shrink or f"EKS has not yet described {nodegroup_of(asg)}"
        group = replace(group, template=None)
    return replace(group, cannot_grow=grow, cannot_shrink=shrink, cannot_cycle=shrink or grow)


def _spot_share(asg: Asg, launches: Sequence[Launch], eks: Nodegroup) -> float:
    if eks.capacity_type == "SPOT" or any(launch.spot for launch in launches):
        return 1.0
    distribution = asg.mixed_instances_policy.instances_distribution
    return 1 - distribution.on_demand_percentage_above_base_capacity / 100


def _order(group: Group, asg: Asg, launches: Sequence[Launch], eks: Nodegroup) -> Order:
    types = tuple(launch.instance_type for launch in launches)
    return Order(
        group.price,
        region_of(asg),
        group.zones,
        windows=group.template is not None and group.template.labels.get(keys.OS) == "windows",
        instance_types=types if all(types) else (),
        spot_share=_spot_share(asg, launches, eks),
    )
