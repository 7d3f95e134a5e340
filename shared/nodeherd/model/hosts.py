"""A pod as the host of Resque workers: what it is called inside, and when its containers ran."""

from nodeherd.model.base import Value
from nodeherd.model.selectors import Labels


class Container(Value, frozen=True):
    name: str
    running_since: float | None = None
    # The end of its latest run that is over. It may have been restarted since.
    ended_at: float | None = None


class Host(Value, frozen=True):
    key: str  # namespace/name
    uid: str = ""
    # What a process in the pod may call its host. A full name stops at `.svc`.
    hostnames: tuple[str, ...] = ()
    # Such a pod shares its hostname with the node and with other pods.
    host_network: bool = False
    labels: Labels = {}
    node: str = ""
    phase: str = "Pending"
    terminating: bool = False
    created_at: float = 0.0
    # Without init containers and native sidecars.
    containers: tuple[Container, ...] = ()

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def ended_at(self) -> float | None:
        """When a container last ended."""
        ends = [each.ended_at for each in self.containers if each.ended_at is not None]
        return max(ends, default=None)
