"""Where the server listens, and what it is called by those who reach it, perhaps through a proxy."""

import ipaddress
import re
import socket
import ssl
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from readmit.core.errors import InputError

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
HOST = re.compile(r"(\[(?P<ipv6>[\da-f:.]+)\]|(?P<name>[\w.-]+))(:(?P<port>\d{1,5}))?")


@dataclass(frozen=True)
class Address:
    """Where the server listens, and how its traffic is kept private.

    Attributes:
        names: What users call it, each perhaps with a port.
        proxies: The addresses or networks whose X-Forwarded-For is believed.
        origins: The other sites whose pages may call the API.
    """

    host: str = "127.0.0.1"
    port: int = 8000
    names: Sequence[str] = ()
    certificate: Path | None = None
    key: Path | None = None
    behind_tls_proxy: bool = False
    proxies: Sequence[str] = ()
    origins: Sequence[str] = ()

    @property
    def secure(self) -> bool:
        return self.behind_tls_proxy or self.certificate is not None

    def own_origins(self, host_header: str) -> list[str]:
        """Return the origins by which the client may have called this server, the likeliest first.

        There are none if the server does not go by the header's name. A proxy may leave the port out of the header, or
        put this server's own address there.
        """
        host, names = host_header.lower(), [_as_host(name) for name in self.names]
        matching = [each for each in names if _name_in(each) == _name_in(host)]
        if matching:
            has_a_port = re.search(r":\d+$", host)
            hosts = [host, *matching] if has_a_port else [*matching, host]
        elif _name_in(host) in (self.host.lower(), *LOOPBACK_NAMES):
            hosts = [*names, host] if self.behind_tls_proxy else [host]
        else:
            return []
        scheme, usual_port = ("https", ":443") if self.secure else ("http", ":80")
        return [f"{scheme}://{each.removesuffix(usual_port)}" for each in hosts]

    def check(self) -> None:
        """Raise `InputError` for a name or a proxy that is misspelt, or if patient data would travel unencrypted."""
        for name in self.names:
            if not HOST.fullmatch(_as_host(name)):
                raise InputError(f"--name {name} must be a host's name, as in calls.example.org, perhaps with a port.")
        for proxy in self.proxies:
            if not _is_a_network(proxy):
                raise InputError(f"--proxy {proxy} must be a proxy's address, as in 127.0.0.1 or 172.17.0.0/16.")
        if not self.secure and (self.proxies or not self._is_loopback()):
            raise InputError(
                f"{'A proxy' if self.proxies else self.host} can be reached from other machines, and this is patient "
                "data. Give --tls-cert and --tls-key, or state with --behind-tls-proxy that a proxy encrypts it."
            )
        if self.certificate:
            ssl.create_default_context(ssl.Purpose.CLIENT_AUTH).load_cert_chain(self.certificate, self.key)

    def listen(self) -> socket.socket:
        family, ip = self._resolved()
        listener = socket.create_server((ip, self.port), family=family)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def url_of(self, listener: socket.socket) -> str:
        return f"{'https' if self.certificate else 'http'}://{_as_host(self.host)}:{listener.getsockname()[1]}"

    def cors_origins(self) -> list[str]:
        for written in self.origins:
            if not re.fullmatch(r"https?://[\w.:\[\]-]+/*", written.lower()):
                raise InputError(f"--cors-origin {written} must name one site, as in https://ehr.example.org.")
        return [written.lower().rstrip("/") for written in self.origins]

    def _is_loopback(self) -> bool:
        _, ip = self._resolved()
        return ipaddress.ip_address(ip).is_loopback

    def _resolved(self) -> tuple[socket.AddressFamily, str]:
        family, *_, address = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)[0]
        return family, str(address[0])


def is_private(url: str) -> bool:
    """Say whether what is sent to this URL is encrypted, or stays on this machine."""
    try:
        address = urlsplit(url)
    except ValueError:
        return False
    is_here = address.scheme == "http" and address.hostname in LOOPBACK_NAMES
    return is_here or (address.scheme == "https" and bool(address.hostname))


def _as_host(name: str) -> str:
    """Spell a name as in a URL: in lower case, and an IPv6 address in brackets."""
    return f"[{name.lower()}]" if name.count(":") > 1 and "[" not in name else name.lower()


def _name_in(host: str) -> str | None:
    parts = HOST.fullmatch(host)
    return (parts["ipv6"] or parts["name"]) if parts else None


def _is_a_network(written: str) -> bool:
    """The network of all addresses does not count, since then any client could claim to be any other."""
    try:
        return ipaddress.ip_network(written).prefixlen > 0
    except ValueError:
        return False
