"""Arrays with one entry for each node."""

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Amounts = NDArray[np.int64]

UNLIMITED = 2**62


def zeros(size: int) -> Amounts:
    return np.zeros(size, np.int64)


def padded(array: Amounts, size: int) -> Amounts:
    """The array itself if it has `size` entries, or else a copy with zeros to spare."""
    if len(array) >= size:
        return array
    return np.concatenate([array, zeros(size + size // 4 - len(array))])
