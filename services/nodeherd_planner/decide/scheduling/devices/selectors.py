"""Evaluates the CEL expressions that select devices, with Kubernetes's functions for them."""

import re
from collections.abc import Callable, Hashable
from fractions import Fraction
from functools import cache, lru_cache
from itertools import chain
from typing import Any

from nodeherd.model.devices import Device
from nodeherd.model.quantities import exact_quantity

# CEL expressions, all of which a device must satisfy.
Selectors = tuple[str, ...]

_KEPT_ANSWERS = 4096
_STRING = re.compile(r"""["']([\w.-]+)["']""")
_BY_DOMAIN = re.compile(r"\.\s*(attributes|capacity)\s*\[")
# Whatever could reach an attribute without spelling out its name: a macro, a size, a map literal,
# a computed key or an escape.
_READS_UNNAMED = re.compile(
    r"\b(?:all|exists\w*|map|filter|size|transform\w+)\s*\(|[{+\\]|\[(?!\??\s*([\"'])[^\"']*\1\s*[],])"
)
# The library (0.1.4) lets a macro's variable leak into a later `cel.bind`.
_BIND_AFTER_MACRO = re.compile(
    r"\.\s*(?:all|exists\w*|map|filter)\s*\(.*\bcel\s*\.\s*bind", re.DOTALL
)
_SEMVER = re.compile(
    r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(?:-([\w.-]+))?(?:\+[\w.-]+)?", re.ASCII
)
# The library has no opaque types. So a quantity or a version is bytes, which equal values share.
_QUANTITY, _VERSION = b"q", b"v"


class Selector:
    def __init__(self, expression: str) -> None:
        self._expression = expression
        self._domains = _STRING.findall(expression)
        self._reads_unnamed = bool(_READS_UNNAMED.search(expression))
        self._answers: dict[Hashable, bool | None] = {}
        # By all the names that a device has: those whose values the expression may read.
        self._read_among: dict[Hashable, list[str]] = {}
        # Why it cannot be evaluated here, if it cannot.
        self.problem = "cel.bind follows a macro" if _BIND_AFTER_MACRO.search(expression) else ""
        try:
            self._program = _environment().compile(_BY_DOMAIN.sub(r".\1OrEmpty[", expression))
        except RuntimeError as error:
            self.problem = str(error).splitlines()[0].rpartition(": ")[2]
        except ModuleNotFoundError:
            self.problem = "cel-expr-python is not installed; it needs Python 3.14 or earlier"

    def selects(self, device: Device) -> bool | None:
        """None if it ends in an error, as it does on an attribute that the device lacks."""
        if self.problem:
            return None
        # Devices differ in serial numbers and the like, but seldom in what a selector reads.
        attributes, versions, capacity = device.attributes, device.versions, device.capacity
        names = device.driver, tuple(attributes), tuple(versions), tuple(capacity)
        if (read := self._read_among.get(names)) is None:
            read = self._read_among[names] = [*filter(self._may_read, chain(*names[1:]))]
        values = [(attributes.get(one), versions.get(one), capacity.get(one)) for one in read]
        # As text, since 1 equals True in Python but not in CEL.
        key = names, repr(values)
        if key not in self._answers:
            if len(self._answers) >= _KEPT_ANSWERS:
                self._answers.clear()
                self._read_among.clear()
            self._answers[key] = self._evaluate(device)
        return self._answers[key]

    def _may_read(self, name: str) -> bool:
        return self._reads_unnamed or name.partition("/")[2] in self._expression

    def _evaluate(self, device: Device) -> bool | None:
        try:
            versions = {name: _version(text) for name, text in device.versions.items()}
            capacity = {name: _quantity(text) for name, text in device.capacity.items()}
        except ValueError:
            return None
        variable: dict[str, object] = {"driver": device.driver, "allowMultipleAllocations": False}
        for field, values in (
            ("attributes", {**device.attributes, **versions}),
            ("capacity", capacity),
        ):
            by_domain: dict[str, dict[str, object]] = {}
            for name, value in values.items():
                domain, _, identifier = name.partition("/")
                by_domain.setdefault(domain, {})[identifier] = value
            variable[field] = by_domain
            # In Kubernetes, indexing by a domain that the device lacks gives an empty map.
            variable[f"{field}OrEmpty"] = {one: {} for one in self._domains} | by_domain
        answer = self._program.eval(data={"device": variable}).value()
        return answer if isinstance(answer, bool) else None


@lru_cache(maxsize=256)
def selector(expression: str) -> Selector:
    return Selector(expression)


def _quantity(text: str) -> bytes:
    amount = exact_quantity(text.removeprefix("-"))
    return _as_quantity(-amount if text.startswith("-") else amount)


def _as_quantity(amount: Fraction) -> bytes:
    return _QUANTITY + str(amount).encode()


def _amount(value: bytes | int) -> Fraction:
    return Fraction(value if isinstance(value, int) else value.removeprefix(_QUANTITY).decode())


def _version(text: str, normalize: bool = False) -> bytes:
    if normalize:
        numbers, suffix = re.findall(r"v?([0-9.]*)(.*)", text)[0]
        parts = [str(int(part)) for part in numbers.split(".")]
        text = ".".join(parts + ["0"] * (3 - len(parts))) + suffix
    if not _SEMVER.fullmatch(text):
        raise ValueError(f"{text!r} is not a semantic version")
    return _VERSION + text.partition("+")[0].encode()


def _precedence(version: bytes) -> tuple[Any, ...]:
    found = _SEMVER.fullmatch(version.removeprefix(_VERSION).decode())
    if found is None:
        raise ValueError("it is not a semantic version")
    *numbers, prerelease = found.groups("")
    names = [(0, int(one), "") if one.isdigit() else (1, 0, one) for one in prerelease.split(".")]
    return *map(int, numbers), not prerelease, names


def _compare(one: bytes, other: bytes) -> int:
    read: Callable[[bytes], Any] = _precedence if one.startswith(_VERSION) else _amount
    return int(read(one) > read(other)) - int(read(one) < read(other))


def _as_integer(quantity: bytes) -> int:
    amount = _amount(quantity)
    if amount.denominator != 1 or abs(amount) >= 2**63:
        raise ValueError("the quantity is not an integer")
    return int(amount)


def _succeeds(read: Callable[..., object]) -> Callable[..., bool]:
    def succeeds(*arguments: object) -> bool:
        try:
            read(*arguments)
        except ValueError:
            return False
        return True

    return succeeds


@cache
def _environment() -> Any:
    # Imported here, so that only a cluster with device claims pays for it.
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings

    kinds = cel.Type
    text, truth, whole, value = kinds.STRING, kinds.BOOL, kinds.INT, kinds.BYTES
    # By name: the result's type, each list of parameters, and the function.
    functions: dict[str, tuple[Any, list[list[Any]], Callable[..., object]]] = {
        "quantity": (value, [[text]], _quantity),
        "isQuantity": (truth, [[text]], _succeeds(_quantity)),
        "sign": (whole, [[value]], lambda one: _compare(one, _quantity("0"))),
        "semver": (value, [[text], [text, truth]], _version),
        "isSemver": (truth, [[text], [text, truth]], _succeeds(_version)),
    }
    two, sums = [[value, value]], [[value, value], [value, whole]]
    methods: dict[str, tuple[Any, list[list[Any]], Callable[..., object]]] = {
        "compareTo": (whole, two, _compare),
        "isGreaterThan": (truth, two, lambda one, other: _compare(one, other) > 0),
        "isLessThan": (truth, two, lambda one, other: _compare(one, other) < 0),
        "add": (value, sums, lambda one, other: _as_quantity(_amount(one) + _amount(other))),
        "sub": (value, sums, lambda one, other: _as_quantity(_amount(one) - _amount(other))),
        "asInteger": (whole, [[value]], _as_integer),
        "isInteger": (truth, [[value]], _succeeds(_as_integer)),
        "asApproximateFloat": (kinds.DOUBLE, [[value]], lambda one: float(_amount(one))),
        "major": (whole, [[value]], lambda one: _precedence(one)[0]),
        "minor": (whole, [[value]], lambda one: _precedence(one)[1]),
        "patch": (whole, [[value]], lambda one: _precedence(one)[2]),
    }
    declarations = [
        cel.FunctionDecl(
            name,
            [
                cel.Overload(f"{name}_{n}", result, each, is_member=name in methods, impl=function)
                for n, each in enumerate(parameters)
            ],
        )
        for name, (result, parameters, function) in (functions | methods).items()
    ]
    return cel.NewEnv(
        variables={"device": kinds.Map(text, kinds.DYN)},
        extensions=[
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
            cel.CelExtension("kubernetes", declarations),
        ],
    )
