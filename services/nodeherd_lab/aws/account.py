"""The account's own behaviour: keeping each group at its desired capacity, and its history."""

import uuid
from collections import Counter, deque
from collections.abc import Sequence

from nodeherd.clouds.aws.api import AwsError
from nodeherd.model.groups import Group
from nodeherd_lab.aws.errors import invalid
from nodeherd_lab.aws.state import (
    REGION,
    Activity,
    Instance,
    LaunchTemplate,
    Member,
    ScalingGroup,
    TemplateVersion,
)
from nodeherd_lab.aws.tags import tags_of
from nodeherd_lab.datacenter import Chooser, Datacenter, Machine
from nodeherd_lab.faults import Document, Faults
from nodeherd_lab.hardware import hardware_of
from nodeherd_lab.tenancy import AGE, Tenancy

FIRST_IMAGE = "ami-00000000000000001"
_FAILURE_REPORT_INTERVAL = 60.0


class Account(Tenancy):
    def __init__(self, groups: Sequence[Group], datacenter: Datacenter, faults: Faults) -> None:
        super().__init__(datacenter, faults)
        self.groups: dict[str, ScalingGroup] = {}
        self.templates: dict[str, LaunchTemplate] = {}
        self.instances: dict[str, Instance] = {}
        self.activities: list[Activity] = []
        # In the shapes of their `Describe` calls, by group name. Tests put them here.
        self.instance_refreshes: dict[str, list[Document]] = {}
        self.eks_nodegroups: dict[str, Document] = {}
        self._history: dict[str, deque[tuple[float, ScalingGroup]]] = {}
        self._reported_failures: dict[str, tuple[int, float]] = {}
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

    def record(
        self, group: ScalingGroup, description: str, cause: str, failure: str = ""
    ) -> Activity:
        ends_at = self.now + (0 if failure else self.datacenter.boot_time / 2)
        activity_id = str(uuid.UUID(int=len(self.activities) + 1))
        activity = Activity(activity_id, group.name, description, cause, self.now, ends_at, failure)
        self.activities.append(activity)
        return activity

    def terminate(
        self, group: ScalingGroup, member: Member, chosen_by: Chooser, cause: str
    ) -> Activity:
        self.datacenter.terminate(member.machine, chosen_by, cause, at=self.now)
        return self.record(group, f"Terminating EC2 instance: {member.machine.id}", cause)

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
        self.groups[group.key] = ScalingGroup(
            name=group.key,
            hardware=hardware,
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
            group.members = {member.machine.id: member for member in group.listed(self.now)}
            surplus = group.name in self._rebalancing
            shortfall = group.desired + surplus - len(group.counted(self.now))
            if shortfall <= 0:
                self._reported_failures.pop(group.name, None)
            if shortfall > 0 and "Launch" not in group.suspended:
                self._scale_out(group, shortfall)
            elif shortfall < 0 and "Terminate" not in group.suspended:
                self._scale_in(group, -shortfall)
            self._remember(group)

    def _remember(self, group: ScalingGroup) -> None:
        history = self._history[group.name]
        if not history or history[-1][1] != group:
            history.append((self.now, group.copy()))
        while len(history) > 1 and history[1][0] <= self.now - AGE:
            history.popleft()

    def _scale_out(self, group: ScalingGroup, count: int) -> None:
        cause = "an instance was started in response to a difference in capacity"
        spread = Counter(member.machine.zone for member in group.counted(self.now))
        for _ in range(count):
            zone = min(group.zones, key=spread.__getitem__)
            instance = self._launch(group, zone)
            if instance is None:
                self._report_shortage(group, zone, cause)
                return
            spread[zone] += 1
            machine = instance.machine
            member = Member(instance, machine.running_at, group.protects_new_instances)
            group.members[machine.id] = member
            self.record(group, f"Launching a new EC2 instance: {machine.id}", cause)

    def _launch(self, group: ScalingGroup, zone: str) -> Instance | None:
        version = group.template.version(group.template_version)
        serial, name = self.datacenter.next_name(group.name)
        machine = self.datacenter.launch(
            name,
            f"aws:///{zone}/i-{serial:017x}",
            group=group.name,
            zone=zone,
            image=version.data.get("ImageId", ""),
            hardware=group.hardware,
            at=self.now,
        )
        if machine is None:
            return None
        tags = {key: group.tags[key] for key in sorted(group.propagated_tags)} | {
            "aws:ec2launchtemplate:id": group.template.id,
            "aws:ec2launchtemplate:version": str(version.number),
        }
        self.instances[machine.id] = Instance(machine, group.template, version, tags)
        return self.instances[machine.id]

    def _report_shortage(self, group: ScalingGroup, zone: str, cause: str) -> None:
        """Once for each desired capacity, and then once a minute."""
        desired, repeat_at = self._reported_failures.get(group.name, (0, self.now))
        if desired == group.desired and self.now < repeat_at:
            return
        self._reported_failures[group.name] = group.desired, self.now + _FAILURE_REPORT_INTERVAL
        failure = (
            f"We currently do not have sufficient {group.hardware.instance_type} capacity in the "
            f"Availability Zone you requested ({zone}). Our system will be working on "
            "provisioning additional capacity. Launching EC2 instance failed."
        )
        self.record(
            group, f"Launching a new EC2 instance.  Status Reason: {failure}", cause, failure
        )

    def _scale_in(self, group: ScalingGroup, count: int) -> None:
        """AWS knows nothing of pods, so this one makes the worst choice: the busiest machines."""
        exposed = [member for member in group.counted(self.now) if not member.protected]
        exposed.sort(key=lambda member: -len(member.machine.pods))
        for member in exposed[:count]:
            self.terminate(group, member, Chooser.CLOUD, "the desired capacity was lowered")
