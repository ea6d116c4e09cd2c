"""The addresses by which the web app may be reached."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from acpmux.store.config import WebConfig
from acpmux.wire.errors import AcpmuxError

_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}
"""The hosts that mean every interface, each with the loopback address that reaches it."""
_DEFAULT_PORTS = {"http": 80, "https": 443}


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _origin_of(url: str) -> str:
    """The origin of a URL, spelled as a browser sends it in the Origin header."""
    try:
        parts = urlsplit(url.strip())
        if parts.hostname and not (parts.path.strip("/") or parts.query or parts.fragment or parts.username):
            port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
            host = _bracketed(parts.hostname.encode("idna").decode())
            if parts.scheme in _DEFAULT_PORTS and re.fullmatch(r"[\w.:\[\]-]+", host):
                return f"{parts.scheme}://{host}{port}"
    except (ValueError, KeyError):
        pass
    message = f'web.public_url is a scheme and a host with no path, such as "https://box.example.com", not {url!r}.'
    raise AcpmuxError("config.invalid", message)


@dataclass(frozen=True)
class ListenAddress:
    """Where the web app listens, and which Host and Origin headers it accepts."""

    host: str
    """The name or address on which the daemon listens."""
    public: str | None
    """The origin of `web.public_url`, which usually leads here through a tunnel."""

    @classmethod
    def of(cls, config: WebConfig) -> ListenAddress:
        address = cls(config.host.strip().strip("[]").lower(), config.public_url and _origin_of(config.public_url))
        if _bracketed(address.host) in _EVERYWHERE and not address.public:
            message = f"web.host is {address.host}, so set web.public_url to the address that browsers use."
            raise AcpmuxError("config.invalid", message)
        return address

    @property
    def _name(self) -> str:
        """The host as it is written in a URL that works on this machine."""
        name = _bracketed(self.host)
        return _EVERYWHERE.get(name, name)

    @property
    def is_public(self) -> bool:
        return bool(self.public) or self._name not in _LOOPBACK

    def local_url(self, port: int) -> str:
        return f"http://{self._name}:{port}"

    def allows_host(self, host: str) -> bool:
        """Whether a Host header names this server. This stops another site that points its own name at this machine.

        Any port is accepted, since `ssh -L` may forward from another.
        """
        names = [*_LOOPBACK, self._name]
        if self.public:
            names.append(_bracketed(urlsplit(self.public).hostname or ""))
        return re.sub(r":\d+\Z", "", host.lower()) in names

    def allows_origin(self, origin: str, host: str) -> bool:
        """Whether a request comes from the app's own page. A tunnel may rewrite the Host, but not the Origin."""
        if self.public and urlsplit(self.public).netloc == host.lower():
            return origin == self.public
        return origin in (self.public, f"http://{host.lower()}")

    def is_https(self, origin: str | None, host: str) -> bool:
        """Whether the browser came through `web.public_url`, and that is an HTTPS address."""
        return (self.public or "").startswith("https:") and self.public in (origin, f"https://{host.lower()}")
