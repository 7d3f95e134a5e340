import time


def wait_for(condition, what, timeout=90.0):
    """Return the first true value of `condition`. The time-out only guards against a hang."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.1)
    return value


def wait_until_none(complaints, timeout=90.0):
    """Until `complaints` yields nothing. A time-out says what was still wrong."""
    deadline = time.monotonic() + timeout
    while found := list(complaints()):
        if time.monotonic() > deadline:
            raise AssertionError("; ".join(found))
        time.sleep(0.3)
