"""Turning a kubeconfig's user into headers and a TLS context, and keeping them fresh."""

import asyncio
import base64
import contextlib
import math
import os
import ssl
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from muster.kube.errors import BadConfig
from muster.kube.kubeconfig import Access, ExecPlugin, Server, User

REREAD_FILES_AFTER = 60.0  # the kubelet rotates a token well over a minute before it expires
RENEW_EARLY_BY = 10.0
PLUGIN_TIMEOUT = 120.0  # long enough for a login in a browser


@dataclass(frozen=True)
class Credential:
    headers: tuple[tuple[str, str], ...]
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
                    raise BadConfig(
                        f"cannot load the credentials of {self._access.origin}: {error}"
                    ) from None
            return self._current

    def reject(self, credential: Credential) -> None:
        """The server refused this one: fetch another for the next request."""
        if credential is self._current:
            self._current = None

    async def _fetch(self) -> Credential:
        server, user = self._access.server, self._access.user
        if user.exec and not (user.token or user.token_file):
            secrets = await _run_plugin(user.exec, server)
            expiry = secrets.expiration_timestamp
            renew_at = expiry.timestamp() - RENEW_EARLY_BY if expiry else math.inf
        else:
            secrets = _stored_secrets(user)
            renew_at = time.time() + REREAD_FILES_AFTER
        inputs = (_authority(server), secrets.client_certificate_data, secrets.client_key_data)
        if inputs not in self._tls:
            self._tls = {inputs: _tls_context(*inputs, verify=not server.insecure_skip_tls_verify)}
        return Credential(_headers(user, secrets.token), self._tls[inputs], renew_at)


def _pem(data: bytes, path: str) -> str:
    return data.decode() or (Path(path).read_text() if path else "")


def _authority(server: Server) -> str:
    return _pem(server.certificate_authority_data, server.certificate_authority)


def _stored_secrets(user: User) -> _Secrets:
    token = Path(user.token_file).read_text().strip() if user.token_file else user.token
    if user.auth_provider and not token:
        token = (user.auth_provider.get("config") or {}).get("id-token", "")
        if not token:
            raise ValueError("its auth-provider has no id-token; use an exec plugin instead")
    return _Secrets(
        token,
        _pem(user.client_certificate_data, user.client_certificate),
        _pem(user.client_key_data, user.client_key),
    )


async def _run_plugin(plugin: ExecPlugin, server: Server) -> _Secrets:
    spec: dict[str, object] = {"interactive": os.isatty(0)}
    if plugin.provide_cluster_info:
        spec["cluster"] = msgspec.structs.replace(
            server, certificate_authority="", certificate_authority_data=_authority(server).encode()
        )
    request = {"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}
    env = os.environ | {v.get("name", ""): v.get("value", "") for v in plugin.env or ()}
    env["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        # Standard error stays ours: that is where a plugin asks its user to log in.
        process = await asyncio.create_subprocess_exec(
            plugin.command, *(plugin.args or ()), env=env, stdout=asyncio.subprocess.PIPE
        )
    except FileNotFoundError:
        hint = plugin.install_hint or "Install it, or put it on PATH."
        raise ValueError(f"the plugin {plugin.command} was not found. {hint}") from None
    try:
        output, _ = await asyncio.wait_for(process.communicate(), PLUGIN_TIMEOUT)
    except TimeoutError:
        raise ValueError(f"{plugin.command} did not answer in {PLUGIN_TIMEOUT:.0f} s") from None
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise ValueError(f"{plugin.command} exited with {process.returncode}; log in again")
    try:
        return msgspec.json.decode(output, type=_ExecCredential).status
    except msgspec.DecodeError as error:
        raise ValueError(f"{plugin.command} printed no ExecCredential: {error}") from None


def _tls_context(authority: str, certificate: str, key: str, *, verify: bool) -> ssl.SSLContext:
    context = ssl.create_default_context(cadata=authority or None)
    # Python 3.13 turned this on, and many clusters' authorities lack the extensions it wants.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        load_identity(context, certificate, key)
    return context


def load_identity(context: ssl.SSLContext, certificate: str, key: str) -> None:
    """`ssl` reads keys only from files, so this one is in a private file for an instant."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(f"{certificate}\n{key}")
        file.flush()
        context.load_cert_chain(file.name)


def _headers(user: User, token: str) -> tuple[tuple[str, str], ...]:
    headers = [("Impersonate-Group", group) for group in user.impersonate_groups]
    if user.impersonate:
        headers.append(("Impersonate-User", user.impersonate))
    if token:
        headers.append(("Authorization", f"Bearer {token}"))
    elif user.username:
        basic = base64.b64encode(f"{user.username}:{user.password}".encode()).decode()
        headers.append(("Authorization", f"Basic {basic}"))
    return tuple(headers)
