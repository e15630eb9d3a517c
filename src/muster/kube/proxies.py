"""Which proxy the environment names for a server, by the rules of Go and so of kubectl.

Python's own rules differ: they know no CIDR ranges, and send loopback through the proxy too.
"""

import ipaddress
from collections.abc import Mapping
from urllib.parse import urlsplit

SOCKS_SCHEMES = ("socks5", "socks5h")  # with either, the proxy resolves the server's name
SCHEMES = ("http", "https", *SOCKS_SCHEMES)


def variable_for(server: str) -> str:
    return f"{urlsplit(server).scheme.upper()}_PROXY"


def from_environment(server: str, environ: Mapping[str, str]) -> str:
    """The URL of the proxy for this server's URL. Empty if it is to be reached directly."""

    def read(name: str) -> str:
        return environ.get(name) or environ.get(name.lower(), "")

    url, proxy = urlsplit(server), read(variable_for(server))
    host, port = url.hostname or "", str(url.port or (443 if url.scheme == "https" else 80))
    exempt = ["127.0.0.0/8", "::1", *read("NO_PROXY").lower().split(",")]
    if not proxy or host == "localhost" or any(_covers(e.strip(), host, port) for e in exempt):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, port: str) -> bool:
    """Whether one entry of NO_PROXY matches."""
    if entry == "*":
        return True
    if entry.count(":") == 1 or "]:" in entry:
        entry, _, only_port = entry.rpartition(":")
        if only_port not in ("", port):
            return False
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    except ValueError:
        pass
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and f".{host}".endswith(f".{entry}")
