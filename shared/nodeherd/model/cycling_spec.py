"""What a CycleNodeRequest or a NodeGroup asks for, under the names that Cyclops gave the fields."""

from collections.abc import Mapping

import msgspec

from nodeherd.model.base import Value
from nodeherd.model.durations import parse_duration
from nodeherd.model.keys import HOSTNAME
from nodeherd.model.selectors import Labels, Requirement, selects

DRAIN, WAIT = "Drain", "Wait"


class Fields(Value, frozen=True, rename="camel"):
    """Encodes as the API server holds it. Durations stay text, and `cycling_faults` checks them."""


class Tls(Fields, frozen=True):
    """Names of the actuator's environment variables that hold PEM text."""

    root_ca: str = msgspec.field(name="rootCA", default="")
    crt: str = ""
    key: str = ""


class HealthCheck(Fields, frozen=True):
    endpoint: str
    wait_period: str
    valid_status_codes: tuple[int, ...] = ()
    regex_match: str = ""
    tls: Tls | None = None


class PreTerminationCheck(Fields, frozen=True):
    trigger_endpoint: str
    health_check: HealthCheck
    valid_status_codes: tuple[int, ...] = ()
    tls: Tls | None = None


class Call(Value, frozen=True):
    """An endpoint that a request will call."""

    field: str
    endpoint: str
    tls: Tls | None = None


class CycleSettings(Fields, frozen=True):
    method: str
    concurrency: int = 0
    labels_to_remove: tuple[str, ...] = ()
    ignore_pods_labels: dict[str, tuple[str, ...]] = {}
    ignore_namespaces: tuple[str, ...] = ()
    cycling_timeout: str = ""

    @property
    def timeout(self) -> float | None:
        seconds = parse_duration(self.cycling_timeout or "0")
        return seconds if seconds > 0 else None


class NodeChoice(Fields, frozen=True):
    match_labels: Labels = {}
    match_expressions: tuple[Requirement, ...] = ()

    def selects(self, labels: Mapping[str, str]) -> bool:
        has_labels = self.match_labels.items() <= labels.items()
        return has_labels and selects(self.match_expressions, labels)


# The selector of the requests of --cycle-groups. It stands for the nodes of a request's own groups,
# which no label need set apart.
WHOLE_GROUP = NodeChoice(match_expressions=(Requirement(HOSTNAME, "Exists"),))


class Validation(Fields, frozen=True):
    skip_missing_named_nodes: bool = False


class CommonSpec(Fields, frozen=True, kw_only=True):
    node_group_name: str
    cycle_settings: CycleSettings
    node_groups_list: tuple[str, ...] = ()
    validation_options: Validation = Validation()
    health_checks: tuple[HealthCheck, ...] = ()
    pre_termination_checks: tuple[PreTerminationCheck, ...] = ()
    skip_initial_health_checks: bool = False
    skip_pre_termination_checks: bool = False

    @property
    def groups(self) -> tuple[str, ...]:
        """The cloud's groups. Two objects are about the same nodes when these are equal."""
        return tuple(sorted({self.node_group_name, *self.node_groups_list} - {""}))

    @property
    def calls(self) -> tuple[Call, ...]:
        found = [
            Call(f"spec.healthChecks[{number}]", check.endpoint, check.tls)
            for number, check in enumerate(self.health_checks)
        ]
        lasts = () if self.skip_pre_termination_checks else self.pre_termination_checks
        for number, last in enumerate(lasts):
            field, check = f"spec.preTerminationChecks[{number}]", last.health_check
            found.append(Call(field, last.trigger_endpoint, last.tls))
            found.append(Call(f"{field}.healthCheck", check.endpoint, check.tls))
        return tuple(found)


class RequestSpec(CommonSpec, frozen=True, kw_only=True):
    selector: NodeChoice
    node_names: tuple[str, ...] = ()


class NodeGroupSpec(CommonSpec, frozen=True, kw_only=True):
    node_selector: NodeChoice
    max_failed_cycle_node_requests: int = 0
    priority: int = 0

    def request(self, node_names: tuple[str, ...] = ()) -> RequestSpec:
        common = {name: getattr(self, name) for name in CommonSpec.__struct_fields__}
        return RequestSpec(**common, selector=self.node_selector, node_names=node_names)


class CycleRules(Value, frozen=True):
    """What a request adds to the retirement of one of its nodes."""

    request: str  # namespace/name
    request_uid: str
    settings: CycleSettings
    checks: tuple[PreTerminationCheck, ...] = ()
    # The instance has left its group, so ending it lowers no size.
    detached: bool = False
    # Delete a pod that a budget holds once it has been unready this long. None never does.
    force_after: float | None = None

    @property
    def has_preliminaries(self) -> bool:
        settings = self.settings
        return bool(self.checks or settings.method == WAIT or settings.labels_to_remove)
