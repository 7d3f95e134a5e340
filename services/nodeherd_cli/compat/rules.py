"""What becomes of another program's flags that are not settings of ours."""

from dataclasses import dataclass


@dataclass(frozen=True)
class _Rule:
    # Without dashes, and apart by spaces. As in getopt, `=` ends one that takes a value.
    flags: str

    @property
    def names(self) -> list[str]:
        return [flag.removesuffix("=") for flag in self.flags.split()]

    def takes_value(self, name: str) -> bool:
        return f"{name}=" in self.flags.split()


@dataclass(frozen=True)
class Renamed(_Rule):
    """Works as one of our settings, which wins if both are given."""

    setting: str
    # For a switch that stands for one value of that setting.
    value: str = ""


@dataclass(frozen=True)
class Ignored(_Rule):
    """Accepted with a warning."""

    why: str


@dataclass(frozen=True)
class Fixed(_Rule):
    """Accepted with a warning at the values that describe nodeherd, and otherwise refused."""

    values: tuple[str, ...]
    why: str


Rule = Renamed | Ignored | Fixed

OFF = ("false",)
ON = ("true",)
EMPTY = ("",)
