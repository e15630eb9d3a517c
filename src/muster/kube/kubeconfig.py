"""Finding a cluster the way kubectl does: merged kubeconfig files, else the pod's own account.

No client library does this job, or that of `credentials.py`, closely enough. Each was run against
a TLS server on loopback, on 11 cases from the tests of these two modules: a plain token, merged
files, token files, exec plugins, renewal at expiry and after a 401, and impersonation.

    library                    cases right   import: CPU, memory   own files
    kubernetes 37.0.3                6         0.34 s   18 MiB      126 MiB
    kubernetes_asyncio 37.3.0        5         0.51 s   40 MiB       53 MiB
    kr8s 0.20.15                     5         0.22 s   19 MiB        2 MiB
    lightkube 1.0.2                  4         0.06 s    5 MiB        5 MiB
    these two modules               11         0.01 s    0 MiB

Imports are the median of three on Python 3.11, after aiohttp, msgspec and yaml. All four ignore
`as:`, so they would act with the user's own rights, and not with those that were asked for.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import yaml

from muster.kube import proxies
from muster.kube.errors import BadConfig
from muster.kube.resource import Json

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_NOT_A_PROXY = "is not an http, https or socks5 URL"


class ExecPlugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[dict[str, str]] | None = None
    install_hint: str = ""
    interactive_mode: str = "IfAvailable"
    provide_cluster_info: bool = False


class User(msgspec.Struct, rename="kebab"):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: bytes = b""
    client_key: str = ""
    client_key_data: bytes = b""
    username: str = ""
    password: str = ""
    exec: ExecPlugin | None = None
    auth_provider: Json | None = None
    impersonate: str = msgspec.field(default="", name="as")
    impersonate_groups: list[str] = msgspec.field(default=[], name="as-groups")
    impersonate_uid: str = msgspec.field(default="", name="as-uid")
    impersonate_extra: dict[str, list[str]] = msgspec.field(default={}, name="as-user-extra")

    def without_secrets(self) -> "User":
        names = (name for name in self.__struct_fields__ if name.startswith("impersonate"))
        return User(**{name: getattr(self, name) for name in names})


class Extension(msgspec.Struct):
    name: str = ""
    extension: Any = None


class Server(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""
    extensions: list[Extension] = []


class _Context(msgspec.Struct):
    cluster: str
    user: str = ""
    namespace: str = ""


class _File(msgspec.Struct, rename="kebab"):
    current_context: str | None = None
    clusters: list[Json] | None = None
    contexts: list[Json] | None = None
    users: list[Json] | None = None


@dataclass(frozen=True)
class Access:
    """One cluster and one identity on it. Paths are absolute."""

    server: Server
    user: User
    namespace: str
    origin: str  # where this came from, for error messages
    default_proxy: str = ""  # the environment's, which counts if the server has no `proxy_url`


def find(kubeconfig: Path | None = None, context: str | None = None) -> Access:
    """The given file, else `$KUBECONFIG`, else `~/.kube/config`, else the in-cluster account."""
    if kubeconfig:
        return load([kubeconfig], context)
    if listed := [Path(p) for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]:
        return load([path for path in listed if _exists(path)] or listed, context)
    # A pod's user may have no home, or one that it may not look into.
    default = Path(os.path.expanduser("~/.kube/config"))  # noqa: PTH111
    if _exists(default):
        return load([default], context)
    if not context and "KUBERNETES_SERVICE_HOST" in os.environ:
        return in_cluster(SERVICE_ACCOUNT)
    raise BadConfig(f"no cluster: $KUBECONFIG is not set, and {default} does not exist")


def in_cluster(account: Path = SERVICE_ACCOUNT) -> Access:
    if not (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
        raise BadConfig("no cluster: this is not a pod, as $KUBERNETES_SERVICE_HOST is not set")
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    url = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    try:
        namespace = (account / "namespace").read_text().strip()
    except OSError:
        raise BadConfig(
            f"no cluster: there is no kubeconfig, and no service account in {account}. "
            "Set the pod's automountServiceAccountToken to true."
        ) from None
    return Access(
        Server(url, certificate_authority=str(account / "ca.crt")),
        User(token_file=str(account / "token")),
        namespace,
        origin="the pod's service account",
    )


def load(paths: Sequence[Path], context: str | None = None) -> Access:
    """Merge files as kubectl does: the first to define a name wins."""
    files = {path: _read(path) for path in paths}
    where = os.pathsep.join(map(str, paths))
    context = context or next((f.current_context for f in files.values() if f.current_context), "")
    if not context:
        raise BadConfig(f"no cluster: {where} has no current-context")

    chosen, _ = _entry(files, "context", context, _Context)
    server, folder = _entry(files, "cluster", chosen.cluster, Server)
    if problem := _problem(server):
        raise BadConfig(f"cluster {chosen.cluster!r} of kubeconfig {where}: {problem}")
    server.certificate_authority = _beside(folder, server.certificate_authority)
    user, folder = _entry(files, "user", chosen.user, User) if chosen.user else (User(), folder)
    if urlsplit(server.server).scheme == "http":  # like kubectl, never send a secret in the clear
        user = user.without_secrets()
    user.token_file = _beside(folder, user.token_file)
    user.client_certificate = _beside(folder, user.client_certificate)
    user.client_key = _beside(folder, user.client_key)
    if user.exec and os.sep in user.exec.command:
        user.exec.command = _beside(folder, user.exec.command)
    origin = f"context {context!r} of {where}"
    return Access(server, user, chosen.namespace or "default", origin, _default_proxy(server))


def _default_proxy(server: Server) -> str:
    proxy = "" if server.proxy_url else proxies.from_environment(server.server, os.environ)
    if proxy and not _is_address(proxy, proxies.SCHEMES):
        raise BadConfig(f"${proxies.variable_for(server.server)} {_NOT_A_PROXY}")
    return proxy


def _exists(path: Path) -> bool:
    """`Path.exists` raises where a folder on the way may not be entered."""
    return os.access(path, os.F_OK)


def _problem(server: Server) -> str:
    if not _is_address(server.server, ("http", "https")):
        return f"its server, {server.server!r}, is not an https URL"
    if server.proxy_url and not _is_address(server.proxy_url, proxies.SCHEMES):
        return f"its proxy-url {_NOT_A_PROXY}"
    authority = server.certificate_authority or server.certificate_authority_data
    if server.insecure_skip_tls_verify and authority:
        return "it has both a certificate authority and insecure-skip-tls-verify; remove one"
    return ""


def _is_address(text: str, schemes: Sequence[str]) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in schemes and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _read(path: Path) -> _File:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _File)
    except msgspec.ValidationError as error:
        raise BadConfig(f"{path} is not a kubeconfig: {error}") from None
    except OSError as error:
        raise BadConfig(f"cannot read kubeconfig {path}: {error.strerror}") from None
    except (yaml.YAMLError, ValueError) as error:
        # The parser's own text quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        raise BadConfig(f"kubeconfig {path} is not valid YAML{line}") from None


_T = TypeVar("_T")


def _entry(files: dict[Path, _File], what: str, name: str, into: type[_T]) -> tuple[_T, Path]:
    """The named context, cluster or user, and the folder that its paths are relative to."""
    entries = [(path, e) for path, f in files.items() for e in getattr(f, f"{what}s") or ()]
    for path, entry in entries:
        if str(entry.get("name")) == name:
            try:
                return msgspec.convert(_tidy(entry.get(what) or {}), into), path.absolute().parent
            except msgspec.ValidationError as error:
                raise BadConfig(f"{what} {name!r} of kubeconfig {path}: {error}") from None
    known = ", ".join(sorted({str(entry.get("name")) for _, entry in entries})) or "none"
    where = os.pathsep.join(map(str, files))
    raise BadConfig(f"kubeconfig {where} has no {what} {name!r} (it has: {known})")


def _tidy(value: Any, field: object = "") -> Any:
    """kubectl takes a null for a field left out, and base64 that is broken into lines."""
    if isinstance(value, dict):
        return {name: _tidy(inner, name) for name, inner in value.items() if inner is not None}
    if isinstance(value, str) and str(field).endswith("-data"):
        return "".join(value.split())
    return value


def _beside(folder: Path, path: str) -> str:
    return str(folder / path) if path else ""
