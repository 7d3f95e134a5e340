"""What the disrupt scope carries from one plan to the next. Losing it is safe."""

from nodeherd.model.base import Value


class DisruptMemory(Value, frozen=True):
    unneeded_since: dict[str, float] = {}
