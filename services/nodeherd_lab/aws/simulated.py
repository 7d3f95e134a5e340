"""The front door of the simulated AWS: permissions, faults and the record of calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy

from botocore import xform_name

from nodeherd.clouds.aws.api import AwsError
from nodeherd.model.groups import Group
from nodeherd_lab.aws import (
    autoscaling_members,
    autoscaling_reads,
    autoscaling_writes,
    catalog,
    eks,
    instances,
    launch_templates,
)
from nodeherd_lab.aws.account import Account
from nodeherd_lab.aws.errors import ReplyLost
from nodeherd_lab.aws.service_models import validate
from nodeherd_lab.aws.state import ACCOUNT_ID
from nodeherd_lab.datacenter import Clock, Machine
from nodeherd_lab.faults import Call, Document, Fault, Mishap
from nodeherd_lab.simulated_cloud import SimulatedCloud

_MODULES = {
    "autoscaling": (autoscaling_members, autoscaling_reads, autoscaling_writes),
    "ec2": (catalog, instances, launch_templates),
    "eks": (eks,),
}
_OPERATIONS: dict[tuple[str, str], Callable[[Account, Document], Document]] = {
    (service, operation.__name__): operation
    for service, modules in _MODULES.items()
    for module in modules
    for operation in module.OPERATIONS
}


class SimulatedAws(SimulatedCloud):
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
        action = f"{call.service}:{call.operation}"
        if not self.faults.allows(action, key):
            raise _denial(call.service, action)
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
        self.account.advance()
        reply = operation(self.account, call.params)
        self.account.advance()
        return reply


def _denial(service: str, action: str) -> AwsError:
    codes = {"autoscaling": "AccessDenied", "ec2": "UnauthorizedOperation"}
    message = (
        f"User: arn:aws:iam::{ACCOUNT_ID}:user/lab is not authorized to perform: {action} "
        f"because no identity-based policy allows the {action} action"
    )
    return AwsError(codes.get(service, "AccessDeniedException"), message, 403)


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
