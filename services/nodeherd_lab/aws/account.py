"""The account's own behaviour: keeping each group at its desired capacity, and its history."""

import math
import uuid
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from nodeherd.clouds.aws.api import AwsError
from nodeherd.model.groups import Group
from nodeherd_lab.aws.errors import invalid
from nodeherd_lab.aws.images import Image, Parameters
from nodeherd_lab.aws.instance_types import LIST_PRICES, REAL_TYPES, InstanceType, type_of
from nodeherd_lab.aws.launches import ScaleOut, Shortage
from nodeherd_lab.aws.state import (
    REGION,
    Activity,
    Dismissal,
    Instance,
    LaunchTemplate,
    Member,
    ScalingGroup,
    TemplateVersion,
    Wait,
    Waiting,
)
from nodeherd_lab.aws.tags import tags_of
from nodeherd_lab.datacenter import Chooser, Datacenter, Machine
from nodeherd_lab.faults import Document, Faults
from nodeherd_lab.hardware import hardware_of
from nodeherd_lab.tenancy import AGE, Tenancy

FIRST_IMAGE = "ami-00000000000000001"
# EC2 lists a terminated instance for about an hour.
TERMINATED_SHOWN_FOR = 3600.0


class Account(Tenancy):
    def __init__(self, groups: Sequence[Group], datacenter: Datacenter, faults: Faults) -> None:
        super().__init__(datacenter, faults)
        self.groups: dict[str, ScalingGroup] = {}
        self.templates: dict[str, LaunchTemplate] = {}
        self.instances: dict[str, Instance] = {}
        # By group name, oldest first.
        self.activities: defaultdict[str, list[Activity]] = defaultdict(list)
        self.instance_types = dict(REAL_TYPES)
        # By instance type. A type that is not here has no price on the list.
        self.list_prices = dict(LIST_PRICES)
        # Those whose disks are known. Any other id that a launch template names exists too.
        self.images: dict[str, Image] = {}
        self.parameters = Parameters()
        # Seconds from a failed launch until the group tries another zone.
        self.zone_retry_delay = datacenter.boot_time / 2
        # Seconds until a new launch template version can be read.
        self.version_lag = 0.0
        # If set, IAM allows TerminateInstances only on instances that have this tag.
        self.tag_needed_to_terminate = ""
        # In the shapes of their `Describe` calls, by group name. Tests put them here.
        self.instance_refreshes: dict[str, list[Document]] = {}
        self.eks_nodegroups: dict[str, Document] = {}
        self._history: dict[str, deque[tuple[float, ScalingGroup]]] = {}
        self._shortages: defaultdict[str, Shortage] = defaultdict(Shortage)
        self._zone_ids = {f"{REGION}{letter}": number for number, letter in enumerate("bca", 1)}
        self._activity_count = 0
        self._forgotten_count = 0
        self._rebalancing: set[str] = set()
        for group in groups:
            self._create(group)
        self._settle()

    def groups_as_read(self) -> list[ScalingGroup]:
        return [
            next(group for since, group in reversed(history) if since <= self.read_time)
            for _, history in sorted(self._history.items())
        ]

    def group(self, name: str) -> ScalingGroup:
        if name not in self.groups:
            raise invalid(f"AutoScalingGroup name not found - AutoScalingGroup '{name}' not found")
        return self.groups[name]

    def template(self, params: Document) -> LaunchTemplate:
        name, template_id = params.get("LaunchTemplateName"), params.get("LaunchTemplateId")
        if name and template_id:
            raise AwsError("InvalidParameterCombination", "Give a template's id or name, not both.")
        if not name and not template_id:
            raise AwsError("MissingParameter", "Give a launch template's id or name.")
        for template in self.templates.values():
            if template.name == name or template.id == template_id:
                return template
        code = "Name.NotFoundException" if name else "Id.NotFound"
        message = f"The specified launch template, {name or template_id}, does not exist."
        raise AwsError(f"InvalidLaunchTemplate{code}", message)

    def types_meeting(self, requirements: Document) -> list[InstanceType]:
        """Among the groups' own types. Of the requirements, only vCPUs and memory count."""

        def within(requirement: str, amount: int) -> bool:
            bounds = requirements[requirement]
            return bool(bounds["Min"] <= amount <= bounds.get("Max", math.inf))

        return [
            each
            for each in {
                each.own_type.name: each.own_type for each in self.groups.values()
            }.values()
            if within("VCpuCount", each.vcpus) and within("MemoryMiB", each.mebibytes)
        ]

    def zone_id(self, zone: str) -> str:
        """As in a real account, a zone's letter does not tell its id."""
        return f"euw1-az{self._zone_ids.setdefault(zone, len(self._zone_ids) + 1)}"

    def record(
        self,
        group: ScalingGroup,
        description: str,
        cause: str,
        failure: str = "",
        wait: Wait | None = None,
    ) -> Activity:
        due_at = self.now + (0 if failure else self.datacenter.boot_time / 2)
        self._activity_count += 1
        key = str(uuid.UUID(int=self._activity_count))
        activity = Activity(key, group.name, description, cause, self.now, due_at, failure, wait)
        self.activities[group.name].append(activity)
        return activity

    def admit(self, group: ScalingGroup, instance: Instance, cause: str) -> None:
        machine = instance.machine
        wait = group.wait_in(Waiting.LAUNCH_HOOK, machine.running_at)
        self.instances[machine.id] = instance
        group.members[machine.id] = Member(
            instance, machine.running_at, group.protects_new_instances, wait=wait
        )
        self.record(group, f"Launching a new EC2 instance: {machine.id}", cause, wait=wait)

    def terminate(
        self, group: ScalingGroup, member: Member, chosen_by: Chooser, cause: str
    ) -> Activity:
        machine = member.machine
        if member.wait:
            member.wait.end(self.now)
        if wait := group.wait_in(Waiting.TERMINATION_HOOK, self.now):
            dismissal = Dismissal(chosen_by, cause)
            group.members[machine.id] = replace(member, wait=wait, dismissal=dismissal)
        else:
            self.datacenter.terminate(machine, chosen_by, cause, at=self.now)
        return self.record(group, f"Terminating EC2 instance: {machine.id}", cause, wait=wait)

    def begin_rebalancing(self, name: str) -> Machine:
        self._rebalancing.add(name)
        self.advance()
        return self.datacenter.machines(name)[-1]

    def end_rebalancing(self, name: str) -> None:
        self._rebalancing.discard(name)
        self.advance()

    def _create(self, group: Group) -> None:
        hardware = hardware_of(group, REGION, f"{REGION}a")
        data: Document = {"ImageId": FIRST_IMAGE, "InstanceType": hardware.instance_type}
        if group.spot:
            data["InstanceMarketOptions"] = {"MarketType": "spot"}
        template_id = f"lt-{len(self.templates) + 1:017x}"
        template = LaunchTemplate(template_id, group.key, [TemplateVersion(1, self.now, data)])
        self.templates[template_id] = template
        own_type = self.instance_types[hardware.instance_type] = type_of(hardware)
        self.groups[group.key] = ScalingGroup(
            name=group.key,
            hardware=hardware,
            own_type=own_type,
            template=template,
            template_version="$Latest",
            zones=hardware.zones,
            min_size=group.min_size,
            max_size=group.max_size,
            desired=group.min_size if group.target_size is None else group.target_size,
            created_at=self.now,
            tags=tags_of(group, hardware),
        )
        self._history[group.key] = deque()

    def _settle(self) -> None:
        for group in self.groups.values():
            self._finish_waits(group)
            group.members = {member.machine.id: member for member in group.listed(self.now)}
            surplus = group.name in self._rebalancing
            shortfall = group.desired + surplus - len(group.counted(self.now))
            if shortfall <= 0:
                self._shortages.pop(group.name, None)
            if shortfall > 0 and "Launch" not in group.suspended:
                ScaleOut(self, group, self._shortages[group.name]).run(shortfall)
            elif shortfall < 0 and "Terminate" not in group.suspended:
                self._scale_in(group, -shortfall)
            self._remember(group)
        self._forget_instances()

    def _finish_waits(self, group: ScalingGroup) -> None:
        for member in group.members.values():
            if wait := member.wait:
                wait.end(member.machine.terminated_at)
                if (dismissal := member.dismissal) and wait.until <= self.now:
                    self.datacenter.terminate(
                        member.machine, dismissal.chosen_by, dismissal.cause, at=wait.until
                    )

    def _forget_instances(self) -> None:
        """Drops those that no read can show any more, however much it lags."""
        terminations = self.datacenter.terminations
        while self._forgotten_count < len(terminations):
            machine = terminations[self._forgotten_count].machine
            if self.now < machine.gone_at + TERMINATED_SHOWN_FOR + AGE:
                return
            self.instances.pop(machine.id, None)
            self._forgotten_count += 1

    def _remember(self, group: ScalingGroup) -> None:
        history = self._history[group.name]
        if not history or history[-1][1] != group:
            history.append((self.now, group.copy()))
        while len(history) > 1 and history[1][0] <= self.now - AGE:
            history.popleft()

    def _scale_in(self, group: ScalingGroup, count: int) -> None:
        """AWS evens out the zones but knows nothing of pods, so this one ends the busiest."""
        members = group.counted(self.now)
        spread = Counter(member.machine.zone for member in members)
        exposed = [member for member in members if not member.protected]
        exposed.sort(key=lambda member: -len(member.machine.pods))
        for _ in range(min(count, len(exposed))):
            index = max(range(len(exposed)), key=lambda each: spread[exposed[each].machine.zone])
            member = exposed.pop(index)
            spread[member.machine.zone] -= 1
            self.terminate(group, member, Chooser.CLOUD, "the desired capacity was lowered")
