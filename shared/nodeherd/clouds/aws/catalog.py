"""A region's instance types with their prices, for `nodeherd advise`. Every call only reads."""

from collections import defaultdict
from collections.abc import Iterator

from nodeherd.clouds.aws.api import Aws
from nodeherd.clouds.aws.hardware import Hardware, allocatable_of, linux_types
from nodeherd.clouds.aws.prices import has_price_list, list_prices, spot_prices
from nodeherd.clouds.hints import KUBELET_MAX_PODS
from nodeherd.model.catalog import Catalog, InstanceType, gpu_model_of
from nodeherd.model.errors import Refused
from nodeherd.model.quantities import CPU, MEMORY, PODS


def fetch_catalog(aws: Aws, region: str, now: float) -> Catalog:
    if not has_price_list(region):
        raise Refused(f"AWS serves no price list in {region}: give --catalog a file")
    hardware = dict(linux_types(aws))
    prices = list_prices(aws, region)
    warnings = []
    spot: dict[str, float] = defaultdict(float)
    try:
        for (name, _zone), price in spot_prices(aws, now, windows=False).items():
            spot[name] = max(spot[name], price)
    except Refused as error:
        warnings.append(f"Spot prices are estimated, since AWS gave none: {error}")
    types = {one.name: one for one in _priced(hardware, prices, spot)}
    if not types:
        raise Refused(f"AWS's price list has none of the instance types of {region}")
    return Catalog(types, tuple(warnings))


def _priced(
    hardware: dict[str, Hardware], prices: dict[str, float], spot: dict[str, float]
) -> Iterator[InstanceType]:
    for name in sorted(hardware.keys() & prices.keys()):
        machine = hardware[name]
        size = {
            CPU: machine.cores * 1000,
            MEMORY: machine.visible_memory,
            PODS: machine.eni_pods or KUBELET_MAX_PODS,
        }
        size |= {key: n for key, n in machine.devices.items() if n and key.endswith("/gpu")}
        yield InstanceType(
            name,
            machine.architecture,
            allocatable_of(size, eks=True),
            prices[name],
            size,
            gpu_model_of(machine.gpu_name),
            machine.burstable,
            spot.get(name),
        )
