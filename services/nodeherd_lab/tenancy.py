"""What an AWS account and a Compute Engine project have in common: their time."""

from abc import ABC, abstractmethod

from nodeherd_lab.datacenter import Datacenter
from nodeherd_lab.faults import Faults

# It was set up this long ago, so its first machines are ready. No read is staler.
AGE = 3600.0


class Tenancy(ABC):
    def __init__(self, datacenter: Datacenter, faults: Faults) -> None:
        self.datacenter = datacenter
        # The instant of the current step. One call happens all at once.
        self.now = datacenter.clock() - AGE - datacenter.boot_time
        self._faults = faults

    @property
    def read_time(self) -> float:
        """The instant that reads show."""
        return self.now - min(self._faults.read_lag, AGE)

    def advance(self) -> None:
        self.now = max(self.now, self.datacenter.clock())
        self._settle()

    @abstractmethod
    def _settle(self) -> None:
        """Launch and terminate machines, as the cloud does by itself."""
