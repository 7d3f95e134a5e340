"""What the grow scope carries from one plan to the next. Losing it is safe."""

from nodeherd.model.base import Value


class GrowMemory(Value, frozen=True):
    last_scale_up_at: float | None = None
