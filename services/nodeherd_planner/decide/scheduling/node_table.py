"""Nodes as rows, and anything about them as a column, so that a rule tests all nodes at once."""

import copy
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, TypeVar

import numpy as np

from nodeherd.model.base import Value
from nodeherd.model.nodes import LocalResources, Node
from nodeherd_planner.decide.scheduling.arrays import Amounts, Mask, padded, zeros

KEPT_COLUMNS = 128

V = TypeVar("V", bound=Hashable)


class Host(Value, frozen=True):
    node: Node
    attach_limits: dict[str, int] = {}
    closed: bool = False
    # What a new or starting node is expected to have, and no driver has published yet.
    brings: LocalResources | None = None
    # The group in which this plan buys it. Empty for a node that exists or is on its way.
    bought_in: str = ""


class Column(Generic[V]):
    """Each row holds the code of its value. Codes are arbitrary, and some may be unused."""

    def __init__(self, values: list[V]) -> None:
        self.values = list(dict.fromkeys(values))
        self._code_of = {value: code for code, value in enumerate(self.values)}
        self._codes = np.fromiter(map(self._code_of.__getitem__, values), np.int64, len(values))
        self._size = len(values)
        self._in_use: Mask | None = None

    @property
    def codes(self) -> Amounts:
        return self._codes[: self._size]

    def where(self, holds: Callable[[V], bool]) -> Mask:
        held = [code for code, value in enumerate(self.values) if holds(value)]
        if len(held) == 1:
            # The usual case for taints, and several times quicker.
            return np.asarray(self.codes == held[0])
        by_code = np.zeros(len(self.values), np.bool_)
        by_code[held] = True
        return by_code.take(self.codes)

    def among(self, values: Iterable[V]) -> Mask:
        found = np.zeros(self._size, np.bool_)
        for value in values:
            if value in self._code_of:
                found |= self.codes == self._code_of[value]
        return found

    def in_use(self, rows: Mask) -> Mask:
        """By code: whether one of these rows has it."""
        if not rows.all():
            return self._marked(self.codes[rows])
        if self._in_use is None:
            self._in_use = self._marked(self.codes)
        return self._in_use

    def lacks(self, value: V) -> Mask:
        if value not in self._code_of:
            return np.ones(self._size, np.bool_)
        return np.asarray(self.codes != self._code_of[value])

    def amounts(self: "Column[int]") -> Amounts:
        return np.array(self.values, np.int64).take(self.codes)

    def put(self, row: int, value: V) -> None:
        if row < self._size and self.values[self._codes.item(row)] == value:
            return
        self._in_use = None
        if value not in self._code_of:
            self._code_of[value] = len(self.values)
            self.values.append(value)
        self._size = max(self._size, row + 1)
        self._codes = padded(self._codes, self._size)
        self._codes[row] = self._code_of[value]

    def pop(self) -> None:
        self._in_use = None
        self._size -= 1

    def fork(self) -> "Column[V]":
        fork = copy.copy(self)
        fork.values = self.values.copy()
        fork._code_of = self._code_of.copy()
        fork._codes = self._codes.copy()
        return fork

    def _marked(self, codes: Amounts) -> Mask:
        marked = np.zeros(len(self.values), np.bool_)
        marked[codes] = True
        return marked


class NodeTable:
    def __init__(self, hosts: list[Host]) -> None:
        self.hosts = hosts
        self.names = [host.node.key for host in hosts]
        self.rows = {name: row for row, name in enumerate(self.names)}
        self._columns: dict[tuple[Callable[[Host, str], Hashable], str], Column[Any]] = {}
        self._origin: NodeTable | None = None
        self._changed: set[int] = set()
        # Each with the length that `_touched` had when it was last brought up to date.
        self._derived: dict[Hashable, tuple[Amounts, int]] = {}
        self._touched: list[int] = []

    def __len__(self) -> int:
        return len(self.hosts)

    def fork(self) -> "NodeTable":
        """A table to change freely, which starts from this one's columns."""
        fork = NodeTable([])
        fork.hosts, fork.names, fork.rows = self.hosts.copy(), self.names.copy(), self.rows.copy()
        fork._origin = self
        return fork

    def column(self, read: Callable[[Host, str], V], name: str = "") -> Column[V]:
        """`read(host, name)` for every row."""
        if (read, name) not in self._columns:
            if len(self._columns) >= KEPT_COLUMNS:
                del self._columns[next(iter(self._columns))]
            self._columns[read, name] = self._read_column(read, name)
        return self._columns[read, name]

    def derived(self, key: Hashable, compute: Callable[[int], int]) -> Amounts:
        """`compute(row)` for every row, called again only for rows that were put or touched since.

        Do not change it.
        """
        stale: Iterable[int]
        if key in self._derived:
            values, seen = self._derived[key]
            stale = {row for row in self._touched[seen:] if row < len(self)}
        else:
            values, stale = zeros(0), range(len(self))
        values = padded(values, len(self))
        for row in stale:
            values[row] = compute(row)
        self._derived[key] = values, len(self._touched)
        return values[: len(self)]

    def touch(self, rows: Iterable[int]) -> None:
        if self._derived:
            self._touched += rows

    def label(self, key: str) -> Column[str | None]:
        return self.column(_label, key)

    def has_label(self, key: str) -> Mask:
        return self.label(key).lacks(None)

    def append(self, host: Host) -> int:
        name, row = host.node.key, len(self)
        if name in self.rows:
            raise ValueError(f"there is already a node named {name}")
        self.hosts.append(host)
        self.names.append(name)
        self.rows[name] = row
        self.put(row, host)
        return row

    def put(self, row: int, host: Host) -> None:
        self.hosts[row] = host
        self._changed.add(row)
        if self._derived:
            self._touched.append(row)
        for (read, name), column in self._columns.items():
            column.put(row, read(host, name))

    def pop(self) -> None:
        """Undo the last `append`."""
        self.hosts.pop()
        self._changed.discard(self.rows.pop(self.names.pop()))
        for column in self._columns.values():
            column.pop()

    def _read_column(self, read: Callable[[Host, str], V], name: str) -> Column[V]:
        if self._origin is None:
            return Column([read(host, name) for host in self.hosts])
        column = self._origin.column(read, name).fork()
        for row in self._changed:
            column.put(row, read(self.hosts[row], name))
        return column


def _label(host: Host, key: str) -> str | None:
    return host.node.labels.get(key)
