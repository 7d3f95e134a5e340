"""CEL selectors mean here what they mean to kube-scheduler."""

import sys

import pytest

from nodeherd.model.devices import Device
from nodeherd_planner.decide.scheduling.devices.selectors import Selector, _environment

GPU = Device(
    "gpu.example.com",
    "d0",
    {"gpu.example.com/model": "a100", "gpu.example.com/index": 1, "pci.example.com/ecc": True},
    {"gpu.example.com/firmware": "1.10.0-rc.2+build5"},
    {"gpu.example.com/memory": "40Gi"},
)
OF = "device.attributes['gpu.example.com']"
MEMORY = "device.capacity['gpu.example.com'].memory"


@pytest.mark.parametrize(
    ("expression", "answer"),
    [
        ("true || false // A comment.", True),
        (f"cel.bind(a, {OF}, a.exists(name, name == 'index')) && {OF}.all(name, name != '')", True),
        (f"cel.bind(a, {OF}, a.index == 1) && cel.bind(b, {MEMORY}, b.isInteger())", True),
        (f"device.driver == 'gpu.example.com' && {OF}.model.startsWith('a')", True),
        ('device.attributes["pci.example.com"].ecc', True),
        ("has(device.attributes['other.example.com'].ecc)", False),
        ("'other.com' in device.attributes && device.attributes['other.com'].ecc", False),
        (f"{OF}.?slot.orValue(3) == 3", True),
        (f"cel.bind(gpu, {OF}, gpu.index == 1 && gpu.model.upperAscii() == 'A100')", True),
        (f"{MEMORY} == quantity('40960Mi')", True),
        (f"{MEMORY}.compareTo(quantity('40G'))", None),
        (
            f"{MEMORY}.isGreaterThan(quantity('40G')) && !{MEMORY}.isLessThan(quantity('40Gi'))",
            True,
        ),
        (f"{MEMORY}.add(1).sub(quantity('40Gi')).asInteger() == 1", True),
        (
            "quantity('1500m').isInteger() || isQuantity('lots') || sign(quantity('-1')) != -1",
            False,
        ),
        ("quantity('1500m').asApproximateFloat() == 1.5", True),
        (f"{OF}.firmware == semver('1.10.0-rc.2')", True),
        (f"{OF}.firmware.isLessThan(semver('1.10.0-rc.10'))", True),
        (f"{OF}.firmware.isGreaterThan(semver('1.10.0'))", False),
        (
            f"{OF}.firmware.compareTo(semver('v1.09', true)) == 1 && {OF}.firmware.minor() == 10",
            True,
        ),
        ("isSemver('1.2') || !isSemver('1.2', true)", False),
        (f"{OF}.absent == 1", None),
        ("quantity('lots') == quantity('1')", None),
    ],
)
def test_answers(expression, answer):
    selector = Selector(expression)
    assert (selector.problem, selector.selects(GPU)) == ("", answer)


@pytest.mark.parametrize(
    "expression",
    [
        f"{OF}.model == 'a100'",
        f"{OF}['model'] == 'a100'",
        f"{OF}['mo' + 'del'] == 'a100'",
        f"{OF}['MODEL'.lowerAscii()] == 'a100'",
        f"{OF}.exists(name, {OF}[name] == 'a100')",
    ],
)
def test_an_answer_is_not_kept_for_a_device_that_differs_in_what_is_read(expression):
    selector = Selector(expression)
    devices = [Device(GPU.driver, "d", {f"{GPU.driver}/model": name}) for name in ("a100", "l4")]
    assert [selector.selects(device) for device in devices] == [True, False]


def test_a_function_that_we_lack_is_named():
    assert "isSorted" in Selector("[1, 2].isSorted()").problem


def test_what_the_library_gets_wrong_is_refused():
    assert "cel.bind" in Selector("[1].exists(n, n == 1) && cel.bind(m, 2, m == 2)").problem


def test_without_the_library_a_selector_says_what_is_missing(monkeypatch):
    monkeypatch.setitem(sys.modules, "cel_expr_python", None)
    monkeypatch.setattr(f"{Selector.__module__}._environment", _environment.__wrapped__)
    selector = Selector("true")
    assert selector.problem.startswith("cel-expr-python is not installed")
    assert selector.selects(GPU) is None
