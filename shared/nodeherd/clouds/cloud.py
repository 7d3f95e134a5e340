"""What nodeherd asks of a cloud.

Every method raises the errors of `nodeherd.model.errors`. Reads may be stale. No write is ever
retried here: after `Unavailable` the caller looks again, since the write may have happened.
"""

from collections.abc import Collection, Sequence
from typing import Protocol

from nodeherd.model.base import Value
from nodeherd.model.errors import NotFound, Refused
from nodeherd.model.groups import Group, Instance, InstanceState


class AtMinimum(Refused):
    """The group's size may not go lower, so the instance stays."""


class LiveGroup(Value, frozen=True):
    """A group as the cloud shows it now, read just before a write."""

    name: str
    min_size: int
    max_size: int
    target_size: int
    instances: tuple[Instance, ...] = ()
    # The EKS node group that this belongs to, if any.
    owner: str = ""
    # On Compute Engine, how the names of its instances begin.
    instance_prefix: str = ""
    # On AWS, states of its instances that we do not know, and that its size may or may not count.
    unknown_states: tuple[str, ...] = ()

    @property
    def running(self) -> list[Instance]:
        return [found for found in self.instances if found.state is InstanceState.RUNNING]

    def instance(self, provider_id: str) -> Instance | None:
        return next((found for found in self.instances if found.provider_id == provider_id), None)

    def require_member(self, provider_id: str) -> Instance:
        found = self.instance(provider_id)
        if found is None or found.state is InstanceState.LEAVING:
            raise NotFound(f"{provider_id} has left {self.name}, or is leaving")
        if found.state is InstanceState.ASIDE:
            raise Refused(f"{provider_id} is set aside in {self.name}, so it is left alone")
        return found

    def require_room_for(self, size: int) -> None:
        if size > self.max_size:
            raise Refused(f"{size} is above the maximum of {self.name}, {self.max_size}")

    def require_above_minimum(self) -> None:
        if self.target_size <= self.min_size:
            raise AtMinimum(f"{self.name} is at its minimum of {self.min_size}")

    def holds(self, provider_id: str) -> bool:
        """Whether that instance is in the group, and not already leaving or set aside."""
        found = self.instance(provider_id)
        return found is not None and found.state.counts

    @property
    def machines(self) -> int:
        """How many instances count toward the size."""
        return sum(instance.state.counts for instance in self.instances)


class Cloud(Protocol):
    def poll(self, only: Collection[str] | None = None) -> list[Group]:
        """Every group that we manage. Fails whole rather than leave one out by accident.

        With `only`, just the groups with those keys, at a cost that does not grow with the number
        of other groups. One that is gone, or is not ours to manage, is left out.
        """

    def ping(self) -> None:
        """One small read, to see that the cloud answers."""

    def look(self, group: str, *, instances: bool = True) -> LiveGroup:
        """One uncached read. Raises NotFound for a group that is gone, or is not ours to manage.

        Without `instances` it is as quick for a large group as for a small one, and lists none.
        """

    def grow(self, group: LiveGroup, target: int, token: str) -> None:
        """Raise the size to `target`. A repeat with the same token adds nothing more."""

    def remove(self, group: LiveGroup, provider_id: str, *, lower_target: bool) -> None:
        """Terminate that instance. Raises AtMinimum, or NotFound if it has left or is leaving."""

    def protect(self, group: LiveGroup, provider_ids: Sequence[str], *, on: bool) -> None:
        """Keep the cloud from choosing these running instances when the size is lowered."""

    def cancel_unmet(self, group: LiveGroup) -> int:
        """Stop asking for machines that do not exist yet, and return the new size.

        Refuses unless every running instance is protected. Never goes below the minimum.
        """

    def begin_replacement(self, group: LiveGroup, provider_id: str) -> None:
        """Take an instance out of its group, still running, and have another launched for it.

        Compute Engine refuses this and the two below, since its groups adopt no machines.
        """

    def undo_replacement(self, group: LiveGroup, provider_id: str) -> None:
        """Put a detached instance back, which raises the size by one. Refused at the maximum."""

    def terminate_detached(self, provider_id: str) -> None:
        """Terminate an instance that `begin_replacement` took out. Does nothing if it is gone."""
