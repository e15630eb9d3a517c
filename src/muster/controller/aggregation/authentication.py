"""Who is asking. The API server says so in headers, and proves itself by a client certificate."""

import ssl
from collections.abc import Iterable, Mapping
from typing import Self
from urllib.parse import unquote

import msgspec
from msgspec import Struct

from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import CONFIG_MAPS, Json, Key

SETTINGS = Key("kube-system", "extension-apiserver-authentication")


class User(Struct, frozen=True):
    """The fields are those of a SubjectAccessReview."""

    user: str
    uid: str
    groups: list[str]
    extra: dict[str, list[str]]


class FrontProxy(Struct, frozen=True):
    """The API server's `--requestheader-*` flags."""

    authorities: str
    allowed_names: tuple[str, ...]  # if there are none, any name that the authorities sign
    username_headers: tuple[str, ...]
    uid_headers: tuple[str, ...] = ()
    group_headers: tuple[str, ...] = ()
    extra_prefixes: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: Mapping[str, str]) -> Self:
        def listed(flag: str) -> tuple[str, ...]:
            text = data.get(f"requestheader-{flag}") or "null"
            return tuple(msgspec.json.decode(text, type=list[str] | None) or ())

        return cls(
            data["requestheader-client-ca-file"],
            listed("allowed-names"),
            listed("username-headers"),
            listed("uid-headers"),
            listed("group-headers"),
            listed("extra-headers-prefix"),
        )

    def tls(self) -> ssl.SSLContext:
        """It completes no handshake without a certificate that these authorities have signed."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # an authority need not be a root
        context.load_verify_locations(cadata=self.authorities)
        return context

    def user(self, certificate: Json, headers: Iterable[tuple[str, str]]) -> User | None:
        """`certificate` is the one that `tls` has verified, as `getpeercert` gives it."""
        subject = dict(pair for part in certificate["subject"] for pair in part)
        if self.allowed_names and subject.get("commonName") not in self.allowed_names:
            return None
        given = [(name.lower(), value) for name, value in headers if value]

        def values(names: Iterable[str]) -> list[str]:
            return [value for wanted in names for name, value in given if name == wanted.lower()]

        extra: dict[str, list[str]] = {}
        for prefix in map(str.lower, self.extra_prefixes):
            for name, value in given:
                if name.startswith(prefix):
                    extra.setdefault(unquote(name.removeprefix(prefix)), []).append(value)
        if not (names := values(self.username_headers)):
            return None
        uid = next(iter(values(self.uid_headers)), "")
        return User(names[0], uid, values(self.group_headers), extra)


class NoAggregationLayer(KubeError):
    """The API server has no way to prove itself."""


async def read_front_proxy(client: Client) -> FrontProxy:
    stored = await client.get(CONFIG_MAPS, SETTINGS, Json)
    try:
        front_proxy = FrontProxy.of(stored["data"])
        front_proxy.tls()
    except (KeyError, ValueError, TypeError, msgspec.DecodeError, ssl.SSLError):
        raise NoAggregationLayer(
            f"the ConfigMap {SETTINGS} has no usable requestheader-client-ca-file; start the API"
            " server with the --requestheader-* and --proxy-client-* flags"
        ) from None
    return front_proxy
