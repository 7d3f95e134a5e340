from collections import Counter
from contextlib import ExitStack

import pytest

from tests.faults.rig import Rig


@pytest.fixture(scope="module")
def rigs():
    """Holds the rig that is in use, since starting one costs more than most faults."""
    with ExitStack() as stack:
        yield stack, []


@pytest.fixture
def rig(rigs, tmp_path_factory, request):
    stack, in_use = rigs
    if not in_use:
        in_use.append(stack.enter_context(Rig(tmp_path_factory.mktemp("rig"))))
    failures = request.session.testsfailed
    yield in_use[0]
    if request.session.testsfailed > failures:
        # The next test should not inherit the damage.
        in_use.clear()
        stack.close()
    else:
        in_use[0].lab.check()
        in_use[0].calm_the_cloud()


def pytest_terminal_summary(terminalreporter):
    hits = Counter(
        activity
        for report in terminalreporter.getreports("passed")
        for name, activity in report.user_properties
        if name == "fault hit"
    )
    if hits:
        each = ", ".join(f"{activity} {count}" for activity, count in sorted(hits.items()))
        terminalreporter.write_line(f"{hits.total()} faults hit and broke no promise: {each}")
