"""List limits, filters and paging, which all of AWS's calls share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from itertools import islice
from typing import TypeVar

from nodeherd.clouds.aws.api import AwsError
from nodeherd_lab.aws.errors import invalid
from nodeherd_lab.faults import Document

T = TypeVar("T")
_TOKEN_PREFIX = "after-"


def timestamp(instant: float) -> datetime:
    return datetime.fromtimestamp(instant, UTC)


def at_most(limit: int, params: Document, name: str) -> list[str]:
    values: list[str] = params.get(name, [])
    if len(values) > limit:
        raise invalid(
            f"1 validation error detected: Value at '{name}' failed to satisfy constraint: "
            f"Member must have length less than or equal to {limit}"
        )
    return values


@dataclass(frozen=True)
class Paging:
    parameter: str
    default: int
    largest: int
    smallest: int = 1

    @property
    def _bad_size(self) -> str:
        return "ValidationError" if self.parameter == "MaxRecords" else "InvalidParameterValue"

    def size(self, params: Document) -> int:
        size: int = params.get(self.parameter, self.default)
        if not self.smallest <= size <= self.largest:
            bounds = f"between {self.smallest} and {self.largest}"
            raise AwsError(self._bad_size, f"{self.parameter} must be {bounds}, not {size}.")
        return size

    def page(
        self, params: Document, name: str, items: Iterable[T], show: Callable[[T], object]
    ) -> Document:
        token = params.get("NextToken", f"{_TOKEN_PREFIX}0")
        offset = token.removeprefix(_TOKEN_PREFIX)
        if offset == token or not offset.isdecimal() or len(offset) > 9:
            raise AwsError("InvalidNextToken", f"The token '{token}' is invalid.")
        size = self.size(params)
        end = int(offset) + size
        rest = list(islice(items, int(offset), end + 1))
        reply: Document = {name: [show(item) for item in rest[:size]]}
        if len(rest) > size:
            reply["NextToken"] = f"{_TOKEN_PREFIX}{end}"
        return reply


@dataclass(frozen=True)
class Filters:
    """An item passes if, for every filter, one of its values is among the filter's."""

    # A name that ends in a colon, such as `tag:`, is a prefix.
    names: tuple[str, ...]
    # EC2 takes wildcards, and has an error code of its own.
    ec2: bool = False

    def select(
        self, params: Document, items: Iterable[T], facts: Callable[[T], Mapping[str, list[str]]]
    ) -> Iterator[T]:
        filters = [
            (each.get("Name", ""), each.get("Values", [])) for each in params.get("Filters", ())
        ]
        for name, _ in filters:
            if "".join(name.partition(":")[:2]) not in self.names:
                code = "InvalidParameterValue" if self.ec2 else "ValidationError"
                raise AwsError(code, f"The filter '{name}' is invalid")
        return (
            item
            for item in items
            if all(self._overlap(facts(item).get(name, []), wanted) for name, wanted in filters)
        )

    def _overlap(self, values: list[str], wanted: list[str]) -> bool:
        if self.ec2:
            return any(fnmatchcase(value, pattern) for value in values for pattern in wanted)
        return any(value in wanted for value in values)


def tag_facts(tags: Mapping[str, str]) -> dict[str, list[str]]:
    by_key = {f"tag:{key}": [value] for key, value in tags.items()}
    return by_key | {"tag-key": list(tags), "tag-value": list(tags.values())}
