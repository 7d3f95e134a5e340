"""The front door of the simulated AWS: permissions, faults and the record of calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import replace

from botocore import xform_name
from msgspec import structs

from nodeherd.clouds.aws.api import AwsError
from nodeherd.model.errors import Unavailable
from nodeherd.model.groups import Group
from nodeherd.model.quantities import Resources
from nodeherd.model.selectors import Labels, Taint
from nodeherd_lab.aws import (
    autoscaling_members,
    autoscaling_reads,
    autoscaling_writes,
    catalog,
    eks,
    instances,
    launch_templates,
    pricing,
    ssm,
)
from nodeherd_lab.aws.account import Account
from nodeherd_lab.aws.errors import ReplyLost, denial
from nodeherd_lab.aws.images import ALIAS_PREFIX, AMAZON_LINUX, Image
from nodeherd_lab.aws.service_models import validate
from nodeherd_lab.aws.state import Wait, Waiting
from nodeherd_lab.aws.tags import NODE_TAG_PREFIXES
from nodeherd_lab.datacenter import NEVER, Clock, Machine
from nodeherd_lab.faults import Call, Document, Fault, Mishap
from nodeherd_lab.simulated_cloud import SimulatedCloud

_MODULES = {
    "autoscaling": (autoscaling_members, autoscaling_reads, autoscaling_writes),
    "ec2": (catalog, instances, launch_templates),
    "eks": (eks,),
    "pricing": (pricing,),
    "ssm": (ssm,),
}
_OPERATIONS: dict[tuple[str, str], Callable[[Account, Document], Document]] = {
    (service, operation.__name__): operation
    for service, modules in _MODULES.items()
    for module in modules
    for operation in module.OPERATIONS
}


class SimulatedAws(SimulatedCloud):
    # aws-node-termination-handler's taint. Its value is the id of the event.
    spot_notice = Taint("aws-node-termination-handler/spot-itn", "NoSchedule", "spot-itn-lab")

    def __init__(self, groups: Sequence[Group], clock: Clock, boot_time: float = 2.0) -> None:
        super().__init__(clock, boot_time)
        self.account = Account(groups, self.datacenter, self.faults)

    def desired(self, group: str) -> int:
        return self.account.group(group).desired

    def advance(self) -> None:
        with self.datacenter.lock:
            self.account.advance()

    @contextmanager
    def rebalancing(self, group: str) -> Iterator[Machine]:
        """Launches a machine beyond the desired capacity. After the block, AWS ends another."""
        with self.datacenter.lock:
            newcomer = self.account.begin_rebalancing(group)
        try:
            yield newcomer
        finally:
            with self.datacenter.lock:
                self.account.end_rebalancing(group)

    def keep_waiting(self, group: str, state: str, seconds: float = NEVER) -> None:
        """From now on its instances stay in `Pending:Wait`, `Terminating:Wait` or `Detaching`."""
        with self._now() as account:
            account.group(group).waits[Waiting(state)] = seconds

    def replace_root_volume(self, machine: Machine, seconds: float = NEVER) -> None:
        with self._now() as account:
            members = account.group(machine.group).members
            wait = Wait(Waiting.ROOT_VOLUME, account.now, account.now + seconds)
            members[machine.id] = replace(members[machine.id], wait=wait)

    def end_waits(self, group: str) -> None:
        """Its waiting instances go on, and no more will wait."""
        with self._now() as account:
            account.group(group).waits.clear()
            for member in account.group(group).members.values():
                if member.wait:
                    member.wait.end(account.now)

    def publish_image(self, parameter: str, image_id: str, image: Image = AMAZON_LINUX) -> str:
        """Points the parameter at the image. Returns the `ImageId` that follows the parameter."""
        with self._now() as account:
            account.images[image_id] = image
            account.parameters.put(parameter, image_id)
        return ALIAS_PREFIX + parameter

    def new_version(self, group: str, **data: object) -> None:
        """A new version of the group's launch template, with these fields changed."""
        with self._now() as account:
            template = account.group(group).template
            source = {"LaunchTemplateId": template.id, "SourceVersion": "$Latest"}
            launch_templates.create_launch_template_version(
                account, source | {"LaunchTemplateData": data}
            )

    def mix_types(self, group: str, *types: str, on_demand_percent: int = 0) -> None:
        with self._now() as account:
            scaling = account.group(group)
            scaling.settings["MixedInstancesPolicy"] = {
                "LaunchTemplate": {
                    "LaunchTemplateSpecification": scaling.template.reference(
                        scaling.template_version
                    ),
                    "Overrides": [{"InstanceType": name} for name in types],
                },
                "InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": on_demand_percent},
            }

    def drop_node_tags(self, group: str) -> None:
        """No tag declares its nodes' labels, taints or allocatable any more. They keep them."""
        with self._now() as account:
            tags = account.group(group).tags
            for key in [key for key in tags if key.startswith(NODE_TAG_PREFIXES)]:
                del tags[key]

    def configure_kubelet(
        self,
        group: str,
        *,
        labels: Labels | None = None,
        taints: Sequence[Taint] = (),
        allocatable: Resources | None = None,
    ) -> None:
        """Its later machines register with these too, and no tag says so."""
        with self._now() as account:
            scaling = account.group(group)
            node = scaling.hardware.node
            amounts = node.allocatable | (allocatable or {})
            raised = {name: max(each, node.capacity.get(name, 0)) for name, each in amounts.items()}
            node = structs.replace(
                node,
                labels=node.labels | (labels or {}),
                taints=(*node.taints, *taints),
                allocatable=amounts,
                capacity=node.capacity | raised,
            )
            scaling.hardware = replace(scaling.hardware, node=node)

    @contextmanager
    def _now(self) -> Iterator[Account]:
        """The account at this instant. It reacts to the block's changes at once."""
        with self.datacenter.lock:
            self.account.advance()
            yield self.account
            self.account.advance()

    def call(self, service: str, operation: str, params: Document, *, key: str = "") -> Document:
        """`operation` is the API's name, such as `SetDesiredCapacity`. `key` is the caller's."""
        call = Call(self.datacenter.clock(), service, operation, deepcopy(params))
        self.faults.run_hooks(call)
        with self.datacenter.lock:
            try:
                reply = self._serve(call, key)
            except AwsError as error:
                call.error = error.code
                raise
            finally:
                self.calls.append(call)
        self.faults.run_reply_hooks(call)
        return reply

    def _serve(self, call: Call, key: str) -> Document:
        if call.service in self.faults.unreachable:
            call.error = "Unreachable"
            raise Unavailable("AWS", f"Connect timeout on the endpoint of {call.service}")
        action = f"{call.service}:{call.operation}"
        if not self.faults.allows(action, key):
            raise denial(action)
        fault = self.faults.take(call.operation)
        if fault is None:
            return self._apply(call)
        if fault.mishap is Mishap.LOSE_REPLY:
            self._apply(call)
        raise _error_for(fault, call.service)

    def _apply(self, call: Call) -> Document:
        operation = _OPERATIONS.get((call.service, xform_name(call.operation)))
        if operation is None:
            raise AwsError("InvalidAction", f"The lab has no {call.service}:{call.operation}.")
        validate(call.service, call.operation, call.params)
        if call.params.get("DryRun"):
            raise AwsError("DryRunOperation", "Request would have succeeded.", 412)
        with self._now() as account:
            return operation(account, call.params)


def _error_for(fault: Fault, service: str) -> AwsError:
    match fault.mishap:
        case Mishap.LOSE_REPLY:
            return ReplyLost()
        case Mishap.THROTTLE if service == "ec2":
            return AwsError("RequestLimitExceeded", "Request limit exceeded.", 503)
        case Mishap.THROTTLE:
            return AwsError("Throttling", "Rate exceeded")
        case Mishap.FAIL:
            return AwsError(fault.code, fault.message, fault.status)
