"""Runs several services on one machine, each in a process of its own."""

import gc
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial

import urllib3
from prometheus_client import Metric
from prometheus_client.parser import text_string_to_metric_families

from nodeherd.model.errors import BadInput
from nodeherd.runtime.health import METRICS, Health
from nodeherd.runtime.metrics import Exposition
from nodeherd.runtime.ports import HOST, reserve_port
from nodeherd.runtime.processes import Child, stop_all, until_stopped
from nodeherd_cli.main import main

NODEHERD = (sys.executable, "-m", "nodeherd_cli")

# Libraries are most of a service's memory, and forks share them. On macOS, forking is not safe.
_FORKS = sys.platform == "linux"
_GRACE = 20.0
_http = urllib3.PoolManager(retries=False, timeout=2.0)


def supervise(
    commands: Mapping[str, Sequence[str]],
    load_shared: Callable[[], None],
    health: Health,
    exposition: Exposition,
    serve_health: Callable[[], None],
) -> None:
    """Returns on SIGTERM or Ctrl-C. If one service ends, all are stopped, and that is an error.

    `load_shared` loads, once for all services, what several of them would.
    """
    if _FORKS:
        load_shared()
    # Or each child's collector would write to these objects, and so copy their pages.
    gc.freeze()
    children: list[Child] = []
    with until_stopped(), ExitStack() as stack:
        stack.callback(stop_all, children, _GRACE)
        for name, arguments in commands.items():
            address = f"{HOST}:{reserve_port(stack)}"
            words = [*arguments, "--address", address]
            command = partial(main, words, prog_name="nodeherd") if _FORKS else [*NODEHERD, *words]
            children.append(Child(name, command))
            health.delegate(name, partial(_ask, address))
            exposition.children.append(partial(_scrape, address))
        # Only now, since it starts a thread.
        serve_health()
        while all(child.running for child in children):
            time.sleep(0.25)
        for child in children:
            if child.process.returncode == 2:
                raise BadInput(f"{child.name} could not start")
            child.check()


def _scrape(address: str) -> Iterable[Metric]:
    """A child that does not answer has no metrics, and makes its parent unready."""
    try:
        reply = _http.request("GET", f"http://{address}{METRICS}")
    except urllib3.exceptions.HTTPError:
        return ()
    return text_string_to_metric_families(reply.data.decode())


def _ask(address: str, path: str) -> list[str]:
    try:
        reply = _http.request("GET", f"http://{address}{path}")
    except urllib3.exceptions.HTTPError:
        return ["does not answer"]
    return [] if reply.status == 200 else reply.data.decode().splitlines()
