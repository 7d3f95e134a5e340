"""A price for a group that has none."""

from nodeherd.model.groups import Group, Price
from nodeherd.model.nodes import NodeTemplate
from nodeherd.model.quantities import CPU, MEMORY, Resources
from nodeherd_planner.decide.fleet.totals import SLICES_PER_GPU, count_gpu_slices, size_of

# Dollars an hour. Four cores and 16 GiB come to 0.192, a usual price for such a machine.
_CORE = 0.032
_GIB = 0.004
_GPU = 0.7
SPOT_SHARE = 0.4


def estimate_price(group: Group, template: NodeTemplate | None) -> Price:
    per_hour = sum(usual_prices(size_of(template) if template else {}).values())
    per_hour *= group.currency_per_dollar * (SPOT_SHARE if group.spot else 1)
    return Price(round(per_hour, 4), estimated=True)


def usual_prices(size: Resources) -> dict[str, float]:
    """For those of a machine's resources that have one: what so much of it costs an hour."""
    cpu_and_memory = {
        CPU: _CORE * size.get(CPU, 0) / 1000,
        MEMORY: _GIB * size.get(MEMORY, 0) / 2**30,
    }
    gpus = {name: _GPU * count_gpu_slices({name: n}) / SLICES_PER_GPU for name, n in size.items()}
    return {name: price for name, price in (gpus | cpu_and_memory).items() if price > 0}
