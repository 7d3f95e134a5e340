"""Where a request's checks may connect. Anyone who can write a request can name any URL."""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Annotated

from nodeherd.model.setting import Section, duration, setting

# Clouds serve credentials on link-local addresses, and over IPv6 in these ranges.
_METADATA = (ip_network("fd00:ec2::/32"), ip_network("fd20:ce::/32"))


def _parse_hosts(text: str) -> list[str]:
    hosts = [host.strip().lower() for host in text.split(",")]
    for host in hosts:
        if not re.fullmatch(r"[a-z0-9*._-]+", host):
            try:
                ip_network(host, strict=False)
            except ValueError:
                raise ValueError(f"{host!r} is not a host, *.DOMAIN or a CIDR range") from None
    return hosts


class CheckSettings(Section, frozen=True):
    """Health checks of cycled nodes"""

    health_check_timeout: Annotated[
        float, duration("The longest that one call to an endpoint may take.", positive=True)
    ] = 5.0
    health_check_allowed_hosts: Annotated[
        tuple[str, ...],
        setting(
            "All that checks may call: names, `*.DOMAIN` or CIDR ranges. By default any host.",
            parse=_parse_hosts,
            metavar="HOST,...",
        ),
    ] = ()

    def refusal(self, host: str, resolved: str) -> str:
        """Why a check may not connect to that address of the host. Empty if it may."""
        address = ip_address(resolved)
        if isinstance(address, IPv6Address) and address.ipv4_mapped:
            address = address.ipv4_mapped
        if address.is_link_local or any(address in network for network in _METADATA):
            return f"{address} is a link-local or metadata address"
        allowed = self.health_check_allowed_hosts
        if allowed and not any(_allows(entry, host.lower(), address) for entry in allowed):
            return f"{host} is not among --health-check-allowed-hosts"
        return ""


def _allows(entry: str, host: str, address: IPv4Address | IPv6Address) -> bool:
    with suppress(ValueError):
        return address in ip_network(entry, strict=False)
    return fnmatchcase(host, entry)
