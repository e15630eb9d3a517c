"""Finding a cluster the way kubectl does: merged kubeconfig files, else the pod's own account."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import yaml

from muster.kube.errors import BadConfig
from muster.kube.resource import Json

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class ExecPlugin(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] | None = None
    env: list[dict[str, str]] | None = None
    install_hint: str = ""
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


class Server(msgspec.Struct, rename="kebab", omit_defaults=True):
    server: str
    certificate_authority: str = ""
    certificate_authority_data: bytes = b""
    insecure_skip_tls_verify: bool = False
    tls_server_name: str = ""
    proxy_url: str = ""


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


def find(kubeconfig: Path | None = None, context: str | None = None) -> Access:
    """The given file, else `$KUBECONFIG`, else `~/.kube/config`, else the in-cluster account."""
    if kubeconfig:
        return load([kubeconfig], context)
    if listed := [Path(p) for p in os.environ.get("KUBECONFIG", "").split(os.pathsep) if p]:
        return load([path for path in listed if path.exists()] or listed, context)
    if (default := Path.home() / ".kube" / "config").exists():
        return load([default], context)
    if "KUBERNETES_SERVICE_HOST" in os.environ and (SERVICE_ACCOUNT / "token").exists():
        return in_cluster()
    raise BadConfig(f"no cluster: $KUBECONFIG is not set, and {default} does not exist")


def in_cluster(account: Path = SERVICE_ACCOUNT) -> Access:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    url = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    return Access(
        Server(url, certificate_authority=str(account / "ca.crt")),
        User(token_file=str(account / "token")),
        namespace=(account / "namespace").read_text().strip(),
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
    server.certificate_authority = _beside(folder, server.certificate_authority)
    user, folder = _entry(files, "user", chosen.user, User) if chosen.user else (User(), folder)
    user.token_file = _beside(folder, user.token_file)
    user.client_certificate = _beside(folder, user.client_certificate)
    user.client_key = _beside(folder, user.client_key)
    if user.exec and os.sep in user.exec.command:
        user.exec.command = _beside(folder, user.exec.command)
    return Access(server, user, chosen.namespace or "default", f"context {context!r} of {where}")


def _read(path: Path) -> _File:
    try:
        return msgspec.convert(yaml.safe_load(path.read_bytes()) or {}, _File)
    except OSError as error:
        raise BadConfig(f"cannot read kubeconfig {path}: {error.strerror}") from None
    except yaml.YAMLError as error:
        # The parser's own text quotes the line, which may hold a token.
        mark = getattr(error, "problem_mark", None)
        line = f" at line {mark.line + 1}" if mark else ""
        raise BadConfig(f"kubeconfig {path} is not valid YAML{line}") from None
    except msgspec.ValidationError as error:
        raise BadConfig(f"{path} is not a kubeconfig: {error}") from None


_T = TypeVar("_T")


def _entry(files: dict[Path, _File], what: str, name: str, into: type[_T]) -> tuple[_T, Path]:
    """The named context, cluster or user, and the folder that its paths are relative to."""
    entries = [(path, e) for path, f in files.items() for e in getattr(f, f"{what}s") or ()]
    for path, entry in entries:
        if str(entry.get("name")) == name:
            try:
                return msgspec.convert(entry.get(what) or {}, into), path.absolute().parent
            except msgspec.ValidationError as error:
                raise BadConfig(f"{what} {name!r} of kubeconfig {path}: {error}") from None
    known = ", ".join(sorted({str(entry.get("name")) for _, entry in entries})) or "none"
    where = os.pathsep.join(map(str, files))
    raise BadConfig(f"kubeconfig {where} has no {what} {name!r} (it has: {known})")


def _beside(folder: Path, path: str) -> str:
    return str(folder / path) if path else ""
