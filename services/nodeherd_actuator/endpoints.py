"""Calls the endpoints of health and pre-termination checks: no redirects, proxies or retries."""

import os
import socket
import ssl
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection, HTTPException
from tempfile import NamedTemporaryFile
from urllib.parse import SplitResult, urlsplit

from nodeherd.model.cycling_faults import endpoint_for, matches
from nodeherd.model.cycling_spec import Call, HealthCheck, PreTerminationCheck, Tls
from nodeherd.model.errors import Refused
from nodeherd_actuator.check_settings import CheckSettings

LARGEST_BODY = 2**20
_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Endpoints:
    """Each call returns why it missed, or nothing. It raises Refused if it may not be made.

    No message holds a query or a body, which could be secret.
    """

    settings: CheckSettings = field(default_factory=CheckSettings)

    def check(self, check: HealthCheck, node_ip: str) -> str:
        url = endpoint_for(check.endpoint, node_ip)
        return self._try("GET", url, check.tls, check.valid_status_codes, check.regex_match)

    def trigger(self, check: PreTerminationCheck, node_ip: str) -> str:
        url = endpoint_for(check.trigger_endpoint, node_ip)
        return self._try("POST", url, check.tls, check.valid_status_codes, "")

    def vet(self, call: Call, node_ip: str) -> None:
        """Refuses what a call would, with no connection. An unknown name may yet come to exist."""
        url = urlsplit(endpoint_for(call.endpoint, node_ip))
        if url.scheme == "https":
            tls_context(call.tls or Tls())
        with suppress(OSError, UnicodeError):
            self._addresses(url.hostname or "")

    def _try(
        self, method: str, url: str, tls: Tls | None, codes: tuple[int, ...], pattern: str
    ) -> str:
        parts = urlsplit(url)
        where = parts.netloc.rpartition("@")[2] + parts.path
        try:
            status, body = self._call(method, parts, tls)
        except (OSError, UnicodeError) as error:
            return f"{where}: {error}"
        except HTTPException:
            return f"{where} did not answer in HTTP"
        if status not in (codes or (200,)):
            return f"{where} answered {status}"
        if pattern and not matches(pattern, body):
            cut = " in its first MiB" if len(body) == LARGEST_BODY else ""
            return f"{where} answered with no match for {pattern!r}{cut}"
        return ""

    def _call(self, method: str, url: SplitResult, tls: Tls | None) -> tuple[int, bytes]:
        host, port = url.hostname or "", url.port or _PORTS[url.scheme]
        context = tls_context(tls or Tls()) if url.scheme == "https" else None
        overdue = threading.Event()
        with (
            self._connect(host, port) as plain,
            plain.dup() as handle,
            closing(HTTPConnection(host, port)) as connection,
        ):
            # A socket's own time-out starts again with each byte, so a slow reply is cut off.
            timer = threading.Timer(self.settings.health_check_timeout, _cut, (handle, overdue))
            timer.start()
            try:
                connection.sock = (
                    context.wrap_socket(plain, server_hostname=host) if context else plain
                )
                connection.request(method, (url.path or "/") + (url.query and f"?{url.query}"))
                with connection.getresponse() as response:
                    return response.status, response.read(LARGEST_BODY)
            finally:
                timer.cancel()
                if overdue.is_set():
                    raise TimeoutError("timed out")

    def _addresses(self, host: str) -> list[str]:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
        for address in addresses:
            if refusal := self.settings.refusal(host, address):
                raise Refused(refusal)
        return addresses

    def _connect(self, host: str, port: int) -> socket.socket:
        """To the very addresses that were vetted, so that a second look-up cannot swap them."""
        addresses = self._addresses(host)
        timeout = self.settings.health_check_timeout / len(addresses)
        for address in addresses[:-1]:
            with suppress(OSError):
                return _untimed(socket.create_connection((address, port), timeout))
        return _untimed(socket.create_connection((addresses[-1], port), timeout))


def tls_context(tls: Tls) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=_pem(tls.root_ca) if tls.root_ca else None)
        if tls.crt:
            with NamedTemporaryFile("w") as chain:
                print(_pem(tls.crt), _pem(tls.key), sep="\n", file=chain, flush=True)
                context.load_cert_chain(chain.name, password="")
    except (ssl.SSLError, TypeError) as error:
        raise Refused("tls: the variables hold no usable certificate and key") from error
    return context


def _pem(variable: str) -> str:
    text = os.environ.get(variable, "")
    if "-----BEGIN " not in text:
        raise Refused(f"tls: the actuator has no variable {variable!r} that holds PEM text")
    return text


def _untimed(connected: socket.socket) -> socket.socket:
    connected.settimeout(None)
    return connected


def _cut(connected: socket.socket, overdue: threading.Event) -> None:
    overdue.set()
    with suppress(OSError):
        connected.shutdown(socket.SHUT_RDWR)
