"""One poll: read the groups and their instances, then add what their templates say."""

import math
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from nodeherd.clouds.gce.api import Compute
from nodeherd.clouds.gce.discovery import Discovery
from nodeherd.clouds.gce.groups import Manager, Mig
from nodeherd.clouds.gce.inventory import Inventory, KnownGroup
from nodeherd.clouds.gce.location import Location
from nodeherd.clouds.gce.templates import (
    PREPAID_KEY,
    PRICE_KEY,
    Launch,
    MachineType,
    describe_machine_type,
    describe_template,
    next_node,
)
from nodeherd.clouds.hints import HintReader, Warnings
from nodeherd.clouds.lookups import Clock, Lookups, Pace
from nodeherd.clouds.settings import CloudSettings
from nodeherd.model.errors import NotFound
from nodeherd.model.groups import Group, Price

# Neither a template nor a machine type can be changed, so each is read once.
_ONCE = Pace(refresh_after=math.inf, per_poll=100)


class Poller:
    def __init__(
        self, settings: CloudSettings, compute: Compute, discovery: Discovery, clock: Clock
    ) -> None:
        self._max_pods, self._prepaid = settings.template_max_pods, settings.prepaid
        self._prices = {price.name: price.per_hour for price in settings.price}
        self._discovery = discovery
        self._inventory = Inventory(compute, discovery, settings.scan_interval, clock)
        self._clock = clock
        self._lock = threading.Lock()
        self._warnings = Warnings()
        self._templates = Lookups(
            "an instance template", partial(describe_template, compute), clock, _ONCE
        )
        self._types = Lookups(
            "a machine type", partial(describe_machine_type, compute), clock, _ONCE
        )

    def poll(self, only: Collection[str] | None) -> list[Group]:
        with self._lock:
            asked = None if only is None else set(self._migs(only))
            if asked is None:
                self._inventory.read_all()
            else:
                self._inventory.read(asked)
            groups = self._inventory.groups
            self._warnings.next_poll(only)
            existing = {mig.path for mig in groups}
            for mig in self._discovery.named if only is None else ():
                if mig.path not in existing:
                    self._warnings.warn(mig.name, "--nodes names a group that does not exist")
            # These caches forget whatever they are not asked about, so they are asked about all.
            launches = self._launches(groups.values())
            types = self._types.values(
                (mig.location, name)
                for mig, launch in launches.items()
                for name in _machine_types(groups[mig].manager, launch)
            )
            described = (
                self._group(known, launches.get(mig), types)
                for mig, known in groups.items()
                if asked is None or mig in asked
            )
            return sorted(described, key=lambda group: group.key)

    def _migs(self, keys: Collection[str]) -> Iterator[Mig]:
        for key in keys:
            with suppress(NotFound):
                yield self._discovery.one(key)

    def _launches(self, groups: Collection[KnownGroup]) -> dict[Mig, Launch]:
        templates = self._templates.values(known.manager.templates[0] for known in groups)
        return {
            known.mig: launch.with_metadata(known.manager.all_instances_config.properties.metadata)
            for known in groups
            if (launch := templates.get(known.manager.templates[0]))
        }

    def _group(
        self,
        known: KnownGroup,
        launch: Launch | None,
        types: Mapping[tuple[Location, str], MachineType],
    ) -> Group:
        mig, manager = known.mig, known.manager
        canary = len(manager.templates) > 1
        shrink = manager.unmanageable or (
            f"Compute Engine is updating {mig.name}" if manager.updating else ""
        )
        group = Group(
            self._discovery.key_of(mig),
            mig.min_size,
            mig.max_size,
            manager.target_size,
            known.instances(self._clock()),
            zones=(mig.location.zone,),
            launch_spec="" if canary else manager.templates[0],
            launch_failure=known.launch_failure,
            cannot_grow=manager.unmanageable,
            cannot_shrink=shrink,
            cannot_cycle=shrink or (f"{mig.name} has a canary template" if canary else ""),
            updating=manager.updating,
            can_detach=False,
        )
        hints = HintReader(group.key, self._warnings)
        prepaid = hints.prepaid(self._prepaid, PREPAID_KEY, launch.prepaid if launch else None)
        if launch is None:
            return replace(group, price=self._price(group.key, None, []), prepaid=prepaid)
        names = _machine_types(manager, launch)
        machines = {name: types.get((mig.location, name)) for name in names}
        stated = hints.price(PRICE_KEY, launch.price)
        template, nominal = next_node(mig.location, launch, machines, self._max_pods, hints)
        return replace(
            group,
            template=template,
            nominal=nominal,
            price=self._price(group.key, stated, [] if launch.spot else names),
            instance_type=names[0],
            instance_types=tuple(names) if len(names) > 1 else (),
            spot=launch.spot,
            prepaid=prepaid,
            options=hints.options(launch.env.pairs("autoscaling_options")),
            warnings=self._warnings.of(group.key),
        )

    def _price(self, key: str, stated: float | None, machine_types: list[str]) -> Price | None:
        if (per_hour := self._prices.get(key, stated)) is not None:
            return Price(per_hour)
        if machine_types and all(name in self._prices for name in machine_types):
            prices = {self._prices[name] for name in machine_types}
            return Price(max(prices), estimated=len(prices) > 1)
        return None


def _machine_types(manager: Manager, launch: Launch) -> list[str]:
    return manager.flexible_types or [launch.machine_type]
