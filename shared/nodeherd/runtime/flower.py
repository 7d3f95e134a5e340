"""Flower, read-only, on nodeherd's queues."""

import ipaddress
import signal
from typing import Annotated

import structlog

from nodeherd.model.errors import BadInput
from nodeherd.model.setting import Section, setting
from nodeherd.runtime.settings import ServiceSettings, host_and_port, parse_address

log = structlog.get_logger()


def _parse_login(login: str) -> str:
    user, _, password = login.partition(":")
    if not (user and password):
        raise ValueError("expected USER:PASSWORD")
    return login


class FlowerSettings(Section, frozen=True):
    """Flower"""

    flower_address: Annotated[
        str, setting("Where Flower listens.", parse=parse_address, metavar="HOST:PORT")
    ] = "127.0.0.1:5555"
    flower_login: Annotated[
        str,
        setting("Needed to listen beyond loopback.", parse=_parse_login, metavar="USER:PASSWORD"),
    ] = ""

    def problems(self) -> list[str]:
        if self.flower_login or _is_loopback(host_and_port(self.flower_address)[0]):
            return []
        return [f"--flower-address: {self.flower_address} is not loopback, so set --flower-login"]


def run_flower(service: ServiceSettings, settings: FlowerSettings) -> None:
    """Returns after SIGTERM or Ctrl-C."""
    from flower.app import Flower
    from flower.options import options
    from flower.urls import settings as site
    from flower.views import BaseHandler

    from nodeherd.runtime.tasks import QUEUES, celery_app

    options.address, options.port = host_and_port(settings.flower_address)
    options.basic_auth = [settings.flower_login] if settings.flower_login else []
    options.read_only = True
    # The workers send events unasked.
    options.enable_events = False
    options.purge_offline_workers = 300
    # Flower lists only the queues that a live worker reports, and so hides the one that matters.
    BaseHandler.get_active_queue_names = lambda _handler: sorted(QUEUES)
    flower = Flower(capp=celery_app(service), options=options, **site)
    try:
        port = flower.start_http_server()
    except OSError as error:
        address = settings.flower_address
        raise BadInput(f"--flower-address: cannot listen on {address}: {error.strerror}") from error
    log.info(f"Flower is at http://{options.address or 'localhost'}:{port}")
    for number in (signal.SIGTERM, signal.SIGINT):
        flower.io_loop.asyncio_loop.add_signal_handler(number, flower.stop)
    flower.start()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
