"""Managed instance groups as Compute Engine describes them, and which of them are ours."""

from collections.abc import Iterator
from dataclasses import dataclass

from nodeherd.clouds.flags import MIG_URL, PrefixDiscovery
from nodeherd.clouds.gce.api import Compute, Faults, Resource
from nodeherd.clouds.gce.location import Location, home_of
from nodeherd.clouds.settings import CloudSettings
from nodeherd.model.errors import NotFound
from nodeherd.model.groups import Instance, InstanceState

_CREATING = ("CREATING", "CREATING_WITHOUT_RETRIES")


class _Version(Resource, frozen=True):
    instance_template: str = ""


class _Attempt(Resource, frozen=True):
    errors: Faults = Faults()


class Member(Resource, frozen=True):
    name: str
    current_action: str = "NONE"
    # Empty while there is no machine.
    instance_status: str = ""
    target_status: str = "RUNNING"
    version: _Version = _Version()
    last_attempt: _Attempt = _Attempt()

    @property
    def is_unmet(self) -> bool:
        """Asked for, but with no machine, or only the passing one of an attempt that fails."""
        failing = bool(self.last_attempt.errors.errors) and self.instance_status != "RUNNING"
        return self.current_action in _CREATING and (not self.instance_status or failing)

    @property
    def state(self) -> InstanceState:
        if self.current_action in ("DELETING", "ABANDONING"):
            return InstanceState.LEAVING
        if self.target_status in ("STOPPED", "SUSPENDED"):
            return InstanceState.ASIDE
        if self.current_action in (*_CREATING, "RECREATING", "STARTING", "RESUMING"):
            return InstanceState.ARRIVING
        return InstanceState.RUNNING


class _VersionTarget(Resource, frozen=True):
    is_reached: bool = True


class _Status(Resource, frozen=True):
    autoscaler: str = ""
    version_target: _VersionTarget = _VersionTarget()


class _UpdatePolicy(Resource, frozen=True):
    type: str = ""


class _Patch(Resource, frozen=True):
    metadata: dict[str, str] = {}


class _AllInstances(Resource, frozen=True):
    properties: _Patch = _Patch()


class _Selection(Resource, frozen=True):
    machine_types: tuple[str, ...] = ()


class _Flexibility(Resource, frozen=True):
    instance_selections: dict[str, _Selection] = {}


class Manager(Resource, frozen=True):
    name: str
    base_instance_name: str = ""
    target_size: int = 0
    instance_template: str = ""
    versions: tuple[_Version, ...] = ()
    current_actions: dict[str, int] = {}
    status: _Status = _Status()
    update_policy: _UpdatePolicy = _UpdatePolicy()
    all_instances_config: _AllInstances = _AllInstances()
    instance_flexibility_policy: _Flexibility = _Flexibility()

    @property
    def templates(self) -> list[str]:
        """More than one during a canary."""
        urls = [version.instance_template for version in self.versions] or [self.instance_template]
        return list(dict.fromkeys(map(path_of, urls)))

    @property
    def flexible_types(self) -> list[str]:
        selections = self.instance_flexibility_policy.instance_selections.values()
        return sorted({name for selection in selections for name in selection.machine_types})

    @property
    def updating(self) -> bool:
        return self.update_policy.type == "PROACTIVE" and not self.status.version_target.is_reached

    @property
    def unmanageable(self) -> str:
        """Why nothing at all may be done to the group, or nothing."""
        return self.status.autoscaler and f"Compute Engine's own autoscaler resizes {self.name}"


@dataclass(frozen=True)
class Mig:
    """A group that our flags cover. Compute Engine stores no bounds."""

    location: Location
    name: str
    min_size: int
    max_size: int

    @property
    def path(self) -> str:
        return f"{self.location.path}/instanceGroupManagers/{self.name}"

    def members(self, compute: Compute) -> list[Member]:
        path = f"{self.path}/listManagedInstances"
        return sorted(compute.items("POST", path, "managedInstances", Member), key=lambda m: m.name)

    def instances(self, members: list[Member]) -> tuple[Instance, ...]:
        # Machines only ever go by name here, so every one counts as shielded.
        return tuple(
            Instance(
                f"gce://{self.location.project}/{self.location.zone}/{member.name}",
                member.state,
                path_of(member.version.instance_template),
                shielded=True,
            )
            for member in members
            if not member.is_unmet
        )


class _Region(Resource, frozen=True):
    zones: tuple[str, ...] = ()


class Discovery:
    """A group's key is its name or, where the flags let two share it, `PROJECT/ZONE/NAME`."""

    def __init__(self, settings: CloudSettings, compute: Compute) -> None:
        self._compute = compute
        self._home = home_of(settings)
        self._regional = settings.regional
        self._zones: list[Location] = []
        specs = settings.node_group_auto_discovery
        self._prefixes = [spec for spec in specs if isinstance(spec, PrefixDiscovery)]
        self.named = [
            Mig(Location(url["project"], url["zone"]), url["name"], named.min_size, named.max_size)
            for named in settings.nodes
            if (url := MIG_URL.fullmatch(named.name))
        ]

    def all(self) -> Iterator[tuple[Mig, Manager]]:
        for location in sorted({*self._searched(), *(mig.location for mig in self.named)}):
            path = f"{location.path}/instanceGroupManagers"
            for manager in self._compute.items("GET", path, "items", Manager):
                if mig := self._at(location, manager.name):
                    yield mig, manager

    def one(self, key: str) -> Mig:
        mig = None
        match key.split("/"):
            case [project, zone, name]:
                mig = self._at(Location(project, zone), name)
            case [name] if places := self._places(name):
                mig = self._at(places.pop(), name)
        if mig is None or self.key_of(mig) != key:
            raise NotFound(f"neither --nodes nor --node-group-auto-discovery covers {key}")
        return mig

    def key_of(self, mig: Mig) -> str:
        anywhere = self._regional and self._prefix_of(mig.name)
        if anywhere or len(self._places(mig.name)) > 1:
            return f"{mig.location.project}/{mig.location.zone}/{mig.name}"
        return mig.name

    def _at(self, location: Location, name: str) -> Mig | None:
        for mig in self.named:
            if (mig.location, mig.name) == (location, name):
                return mig
        if (spec := self._prefix_of(name)) and location in self._searched():
            return Mig(location, name, spec.min_size, spec.max_size)
        return None

    def _prefix_of(self, name: str) -> PrefixDiscovery | None:
        return next((spec for spec in self._prefixes if spec.covers(name)), None)

    def _places(self, name: str) -> set[Location]:
        places = {mig.location for mig in self.named if mig.name == name}
        return places | {self._home} if self._home and self._prefix_of(name) else places

    def _searched(self) -> list[Location]:
        home = self._home
        if home is None or not self._regional:
            return [home] if home else []
        if not self._zones:
            region = self._compute.get(f"projects/{home.project}/regions/{home.region}", _Region)
            self._zones = [Location(home.project, url.rpartition("/")[2]) for url in region.zones]
        return self._zones


def path_of(url: str) -> str:
    """Hosts and API versions vary between URLs of the same resource."""
    return "".join(url.partition("projects/")[1:])
