"""Turning a kubeconfig's user into headers and a TLS context, and renewing them.

`kubeconfig.py` says why no client library does this.
"""

import asyncio
import base64
import contextlib
import json
import logging
import math
import os
import ssl
import tempfile
import time
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote

import msgspec

from muster.kube.errors import BadConfig
from muster.kube.kubeconfig import Access, ExecPlugin, Server, User

log = logging.getLogger(__name__)

REREAD_FILES_AFTER = 60.0  # the kubelet rotates a token well over a minute before it expires
RENEW_EARLY_BY = 10.0
KEEP_AT_LEAST = 5.0  # a plugin may hand out one cached token up to its last second
PLUGIN_TIMEOUT = 120.0  # long enough for a login in a browser
EXEC_EXTENSION = "client.authentication.k8s.io/exec"  # a cluster's settings for the plugin


@dataclass(frozen=True)
class Credential:
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    tls: ssl.SSLContext
    renew_at: float


class _Secrets(msgspec.Struct, rename="camel"):
    """What proves who we are. This is also the status of an ExecCredential."""

    token: str = ""
    client_certificate_data: str = ""
    client_key_data: str = ""
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct):
    status: _Secrets


class Credentials:
    """The current credential, fetched once however many requests are waiting for it."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._lock = asyncio.Lock()
        self._current: Credential | None = None
        # Connections are pooled by TLS context, so it is replaced only when its inputs change.
        self._tls: dict[tuple[str, str, str], ssl.SSLContext] = {}

    async def get(self) -> Credential:
        async with self._lock:
            if self._current is None or time.time() >= self._current.renew_at:
                try:
                    self._current = await self._fetch()
                except (OSError, ValueError) as error:
                    problem = f"cannot load the credentials of {self._access.origin}: {error}"
                    if self._current is None:
                        raise BadConfig(problem) from None
                    # The files may be in mid-rotation, so keep the last credential for now.
                    log.warning("%s; going on with the last ones", problem)
                    self._current = replace(self._current, renew_at=time.time() + KEEP_AT_LEAST)
            return self._current

    def reject(self, credential: Credential) -> None:
        """The server refused this one: fetch another for the next request."""
        current = self._current
        if current and (current.headers, current.tls) == (credential.headers, credential.tls):
            self._current = None

    def abandon_connections(self, credential: Credential) -> None:
        """Replace the TLS context, so that none of its pooled connections is used again."""
        if self._current and self._current.tls is credential.tls:
            [inputs] = self._tls
            self._tls = {}
            self._current = replace(self._current, tls=self._context(inputs))

    async def _fetch(self) -> Credential:
        server, user = self._access.server, self._access.user
        secrets, renew_at = _stored_secrets(user), time.time() + REREAD_FILES_AFTER
        # As in kubectl, what the kubeconfig holds itself comes before a plugin.
        if user.exec and not (secrets.token or secrets.client_certificate_data or user.username):
            secrets = await _run_plugin(user.exec, server)
            expiry = secrets.expiration_timestamp
            renew_at = expiry.timestamp() - RENEW_EARLY_BY if expiry else math.inf
            renew_at = max(renew_at, time.time() + KEEP_AT_LEAST)
        headers = _headers(user, secrets.token.strip())
        inputs = (_authority(server), secrets.client_certificate_data, secrets.client_key_data)
        return Credential(headers, self._context(inputs), renew_at)

    def _context(self, inputs: tuple[str, str, str]) -> ssl.SSLContext:
        if inputs not in self._tls:
            verify = not self._access.server.insecure_skip_tls_verify
            self._tls = {inputs: _tls_context(*inputs, verify=verify)}
        return self._tls[inputs]


def _pem(data: bytes, path: str) -> str:
    if not (data or path):
        return ""
    # Bundles carry comments in any script, and `ssl` takes only ASCII.
    text = (data or _read(path)).decode("ascii", errors="ignore")
    if "-----BEGIN " not in text:
        raise ValueError(f"{'a certificate or key in it' if data else path} is not in PEM form")
    return text


def _read(path: str) -> bytes:
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ValueError(f"cannot read {path}: {error.strerror}") from None
    if not content.strip():
        raise ValueError(f"{path} is empty")
    return content


def _authority(server: Server) -> str:
    return _pem(server.certificate_authority_data, server.certificate_authority)


def _stored_secrets(user: User) -> _Secrets:
    token = _read(user.token_file).decode() if user.token_file else user.token
    if user.auth_provider and not token:
        token = (user.auth_provider.get("config") or {}).get("id-token", "")
        if not token:
            raise ValueError("its auth-provider has no id-token; use an exec plugin instead")
    return _Secrets(
        token,
        _pem(user.client_certificate_data, user.client_certificate),
        _pem(user.client_key_data, user.client_key),
    )


def _cluster_info(server: Server) -> dict[str, object]:
    authority = _authority(server).encode()
    public = msgspec.structs.replace(
        server, certificate_authority="", certificate_authority_data=authority, extensions=[]
    )
    info: dict[str, object] = msgspec.to_builtins(public)
    for each in server.extensions:
        if each.name == EXEC_EXTENSION:
            info["config"] = each.extension
    return info


async def _run_plugin(plugin: ExecPlugin, server: Server) -> _Secrets:
    interactive = plugin.interactive_mode != "Never" and os.isatty(0)
    spec: dict[str, object] = {"interactive": interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(server)
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = os.environ | {v.get("name", ""): v.get("value", "") for v in plugin.env or ()}
    env["KUBERNETES_EXEC_INFO"] = json.dumps(request, default=str)  # YAML has dates
    try:
        # Standard error is inherited: that is where a plugin asks its user to log in.
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *(plugin.args or ()),
            env=env,
            stdin=None if interactive else asyncio.subprocess.DEVNULL,  # it may hold a manifest
            stdout=asyncio.subprocess.PIPE,
        )
    except FileNotFoundError:
        hint = plugin.install_hint or "Install it, or put it on PATH."
        raise ValueError(f"the plugin {plugin.command} was not found. {hint}") from None
    try:
        async with asyncio.timeout(PLUGIN_TIMEOUT):
            output, _ = await process.communicate()
    except TimeoutError:
        raise ValueError(f"{plugin.command} did not answer in {PLUGIN_TIMEOUT:.0f} s") from None
    finally:
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            process.kill()
            async with asyncio.timeout(1):  # a child of its own may keep the pipe open for ever
                await process.wait()
    if process.returncode:
        raise ValueError(f"{plugin.command} exited with {process.returncode}; log in again")
    try:
        secrets = msgspec.json.decode(output, type=_ExecCredential).status
    except msgspec.DecodeError as error:
        raise ValueError(f"{plugin.command} printed no ExecCredential: {error}") from None
    if not (secrets.token or secrets.client_certificate_data):
        raise ValueError(f"{plugin.command} printed neither a token nor a certificate")
    return secrets


def _tls_context(authority: str, certificate: str, key: str, *, verify: bool) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cadata=authority or None)
    except ssl.SSLError:
        raise ValueError("its certificate authority is not a certificate") from None
    # Python 3.13 turned this on, and many clusters' authorities lack the extensions it wants.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    # As in Go, the authority is trusted even if it is not a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate or key:
        try:
            load_identity(context, certificate, key)
        except ssl.SSLError:
            raise ValueError("its client certificate and key are not a pair") from None
    return context


def load_identity(context: ssl.SSLContext, certificate: str, key: str) -> None:
    """`ssl` reads keys only from files, so this one is in a private file for an instant."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(f"{certificate}\n{key}")
        file.flush()
        context.load_cert_chain(file.name, password=_no_password)


def _no_password() -> NoReturn:
    """Left to itself, OpenSSL would stop the whole process to ask on the terminal."""
    raise ValueError("its client key is encrypted")


def _headers(user: User, token: str) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-Group", group) for group in user.impersonate_groups]
    if user.impersonate:
        headers.append(("Impersonate-User", user.impersonate))
    if user.impersonate_uid:
        headers.append(("Impersonate-Uid", user.impersonate_uid))
    for key, values in user.impersonate_extra.items():
        headers += ((f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values)
    if token:
        headers.append(("Authorization", f"Bearer {token}"))
    elif user.username:
        basic = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        headers.append(("Authorization", f"Basic {basic}"))
    if not all(value.isprintable() for _, value in headers):
        raise ValueError("its token or a name in it holds a line break or a control character")
    return tuple(headers)
