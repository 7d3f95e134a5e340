"""Picks devices for a pod's requests on one node. A set of devices is an integer, a bit for each.

Nodes that are alike pose the same problem, so it is solved once for all of them.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple

from nodeherd_planner.decide.scheduling.arrays import UNLIMITED

# The API's limit.
_MOST_DEVICES_PER_CLAIM = 32
# Of alternatives and attribute values. The scheduler too gives up on a search that takes long.
_MOST_COMBINATIONS = 2000


class Option(NamedTuple):
    """One way to satisfy a request."""

    claim: int
    matching: int
    wanted: int
    admin_access: bool
    constraints: tuple[int, ...]


class Problem(NamedTuple):
    # For each request, in order of preference.
    options: tuple[tuple[Option, ...], ...]
    # For each constraint: the sets of devices that agree in its attribute.
    agreeing: tuple[tuple[int, ...], ...]


class Pick(NamedTuple):
    claim: int
    device: int
    admin_access: bool


@lru_cache(maxsize=4096)
def allocate(problem: Problem, free: int) -> tuple[Pick, ...] | None:
    """Like the scheduler, it prefers the first alternatives and the first devices."""
    for options, allowed in islice(_combinations(problem, free), _MOST_COMBINATIONS):
        slots = [one for one in options for _ in range(one.wanted)]
        claims = [slot.claim for slot in slots]
        if any(claims.count(claim) > _MOST_DEVICES_PER_CLAIM for claim in set(claims)):
            continue
        if (devices := _match([_usable(slot, free, allowed) for slot in slots])) is not None:
            return tuple(
                Pick(slots[slot].claim, device, slots[slot].admin_access)
                for device, slot in sorted(devices.items())
            )
    return None


def taken_by(picks: Sequence[Pick]) -> int:
    return sum(pick.device for pick in picks if not pick.admin_access)


@lru_cache(maxsize=4096)
def count_copies(first: Problem, further: Problem, free: int) -> int:
    """How many pods get their devices, one after another. The first pays for shared claims."""
    copies = 0
    while (picks := allocate(further if copies else first, free)) is not None:
        if copies and not taken_by(picks):
            return UNLIMITED
        copies, free = copies + 1, free & ~taken_by(picks)
    return copies


def _combinations(
    problem: Problem, free: int
) -> Iterator[tuple[tuple[Option, ...], dict[int, int]]]:
    """An option for each request, and the devices that each constraint then allows."""
    possible = [
        [one for one in options if 0 < one.wanted <= _usable(one, free, {}).bit_count()]
        for options in problem.options
    ]
    for options in product(*possible):
        constraints = sorted({index for one in options for index in one.constraints})
        # With no value to agree on, the combination still counts against the limit.
        for values in product(*(problem.agreeing[index] or (0,) for index in constraints)):
            yield options, dict(zip(constraints, values, strict=True))


def _usable(option: Option, free: int, allowed: dict[int, int]) -> int:
    devices = option.matching if option.admin_access else option.matching & free
    for index in option.constraints:
        devices &= allowed.get(index, devices)
    return devices


def _match(usable: Sequence[int]) -> dict[int, int] | None:
    """By device: the slot that it fills. None unless each slot gets a device of its own."""
    slot_of: dict[int, int] = {}

    def fill(slot: int, tried: set[int]) -> bool:
        for device in sorted(_each(usable[slot]), key=slot_of.__contains__):
            if device not in tried:
                tried.add(device)
                if device not in slot_of or fill(slot_of[device], tried):
                    slot_of[device] = slot
                    return True
        return False

    return slot_of if all(fill(slot, set()) for slot in range(len(usable))) else None


def _each(devices: int) -> Iterator[int]:
    while devices:
        yield (lowest := devices & -devices)
        devices -= lowest
