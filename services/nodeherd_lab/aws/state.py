"""What an account holds: launch templates, and Auto Scaling groups with their members."""

from dataclasses import dataclass, field, replace
from typing import Self

from nodeherd.clouds.aws.api import AwsError
from nodeherd_lab.datacenter import NEVER, Machine
from nodeherd_lab.faults import Document
from nodeherd_lab.hardware import Hardware

REGION = "eu-west-1"
ACCOUNT_ID = "123456789012"
IN_SERVICE = "InService"


@dataclass(frozen=True)
class TemplateVersion:
    number: int
    created_at: float
    data: Document
    description: str = ""


@dataclass
class LaunchTemplate:
    id: str
    name: str
    versions: list[TemplateVersion]
    default: int = 1

    def version(self, name: str) -> TemplateVersion:
        aliases = {"$Latest": len(self.versions), "$Default": self.default}
        number = int(name) if name.isdecimal() else aliases.get(name, 0)
        if not 1 <= number <= len(self.versions):
            raise AwsError(
                "InvalidLaunchTemplateId.VersionNotFound",
                f"Could not find launch template version {name} for template {self.id}.",
            )
        return self.versions[number - 1]

    def reference(self, version: str) -> Document:
        return {"LaunchTemplateId": self.id, "LaunchTemplateName": self.name, "Version": version}


@dataclass(frozen=True)
class Instance:
    """A machine as EC2 knows it, which it stays after leaving its group."""

    machine: Machine
    template: LaunchTemplate
    version: TemplateVersion
    tags: dict[str, str]


@dataclass(frozen=True)
class Member:
    instance: Instance
    in_service_at: float
    protected: bool
    detached_at: float = NEVER
    released_at: float = NEVER

    @property
    def machine(self) -> Machine:
        return self.instance.machine

    def is_listed(self, now: float) -> bool:
        return now < min(self.machine.gone_at, self.released_at)

    def counts(self, now: float) -> bool:
        """Towards the desired capacity."""
        return now < min(self.machine.terminated_at, self.detached_at)

    def lifecycle_state(self, now: float) -> str:
        if self.detached_at <= now:
            return "Detaching"
        if self.machine.terminated_at <= now:
            return "Terminating"
        return IN_SERVICE if self.in_service_at <= now else "Pending"


@dataclass(frozen=True)
class Activity:
    id: str
    group: str
    description: str
    cause: str
    started_at: float
    ends_at: float
    # Empty unless it failed.
    failure: str = ""


@dataclass
class ScalingGroup:
    name: str
    hardware: Hardware
    template: LaunchTemplate
    template_version: str
    zones: tuple[str, ...]
    min_size: int
    max_size: int
    desired: int
    created_at: float
    tags: dict[str, str]
    propagated_tags: frozenset[str] = frozenset()
    suspended: frozenset[str] = frozenset()
    protects_new_instances: bool = False
    members: dict[str, Member] = field(default_factory=dict)
    # Settings that are stored and shown, but have no effect here.
    settings: Document = field(default_factory=dict)

    def copy(self) -> Self:
        return replace(
            self, tags=dict(self.tags), members=dict(self.members), settings=dict(self.settings)
        )

    def counted(self, now: float) -> list[Member]:
        return [member for member in self.members.values() if member.counts(now)]

    def listed(self, now: float) -> list[Member]:
        return [member for member in self.members.values() if member.is_listed(now)]
