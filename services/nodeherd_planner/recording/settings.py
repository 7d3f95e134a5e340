"""How much is recorded."""

from functools import partial
from typing import Annotated

from nodeherd.model.quantities import parse_quantity
from nodeherd.model.setting import Section, setting

_MI = 2**20
DEFAULT_HISTORY_SIZE = 256 * _MI


class HistorySettings(Section, frozen=True):
    """History"""

    history_size: Annotated[
        int,
        setting(
            "The most that plans' inputs may take in Redis. The oldest go first. 0 keeps none.",
            parse=partial(parse_quantity, "memory"),
            show=lambda size: f"{size // _MI}Mi",
            metavar="BYTES",
            ge=0,
        ),
    ] = DEFAULT_HISTORY_SIZE
