"""Kubernetes quantities. CPU is counted in millicores, everything else in whole units."""

import math
import re
import reprlib
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

Resources = dict[str, int]

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
EPHEMERAL_STORAGE = "ephemeral-storage"
GPU = "nvidia.com/gpu"

# Leaves room to add up a node's pods in 64 bits.
LARGEST_AMOUNT = 2**55

_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"\+?(?P<number>\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})"
    r"(?:(?P<binary>[KMGTPE]i)|[eE](?P<exponent>[+-]?\d{1,3})|(?P<decimal>[numkMGTPE]?))",
    re.ASCII,
)


@lru_cache(maxsize=4096, typed=True)
def parse_quantity(resource: str, quantity: str | int | float) -> int:
    """Round up, as the scheduler does. Amounts beyond any machine are capped."""
    if isinstance(quantity, int) and abs(quantity) > LARGEST_AMOUNT:
        # Python refuses to write thousands of digits.
        quantity = LARGEST_AMOUNT if quantity > 0 else -LARGEST_AMOUNT
    amount = exact_quantity(quantity)
    return min(math.ceil(amount * 1000 if resource == CPU else amount), LARGEST_AMOUNT)


def exact_quantity(quantity: str | int | float) -> Fraction:
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if match is None:
        raise ValueError(f"{reprlib.repr(quantity)} is not a quantity such as 2, 500m or 1.5Gi")
    amount = Fraction(match["number"])
    if match["binary"]:
        return amount * _BINARY[match["binary"]]
    return amount * Fraction(10) ** int(match["exponent"] or _DECIMAL[match["decimal"]])


def format_quantity(resource: str, amount: int) -> str:
    """For people: `3.77` of CPU, `14.4Gi` of memory."""
    if resource == CPU:
        return _trimmed(amount / 1000, 3)
    if resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith("hugepages-"):
        for suffix, size in reversed(_BINARY.items()):
            if abs(amount) >= size:
                return _trimmed(amount / size, 2) + suffix
    return str(amount)


def _trimmed(number: float, places: int) -> str:
    return f"{number:.{places}f}".rstrip("0").rstrip(".")


def exact_quantities(resources: Resources) -> dict[str, str]:
    """As Kubernetes writes them, with nothing rounded."""
    return {name: _exact(name, amount) for name, amount in resources.items()}


def _exact(resource: str, amount: int) -> str:
    if resource == CPU:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and resource in (MEMORY, EPHEMERAL_STORAGE):
        for suffix, size in (("Gi", 2**30), ("Mi", 2**20)):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def least(all_resources: Sequence[Resources]) -> Resources:
    """What a node is sure to have, when the cloud chooses among several types."""
    return {
        name: min(resources[name] for resources in all_resources)
        for name in (all_resources[0] if all_resources else ())
        if all(name in resources for resources in all_resources)
    }


def most(all_resources: Sequence[Resources]) -> Resources:
    names = dict.fromkeys(name for resources in all_resources for name in resources)
    return {name: max(resources.get(name, 0) for resources in all_resources) for name in names}
