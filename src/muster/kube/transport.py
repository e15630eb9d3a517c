"""HTTP to one API server: authentication, proxies, retries, and noticing dead connections."""

import asyncio
import contextlib
import email.utils
import math
import os
import socket
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

import aiohttp

from muster.kube.credentials import Credential, Credentials
from muster.kube.errors import (
    BadConfig,
    KubeError,
    LostReply,
    NotLeader,
    Unauthorized,
    Unreachable,
    api_error,
)
from muster.kube.kubeconfig import Access
from muster.kube.proxies import SOCKS_SCHEMES
from muster.version import __version__

CONNECT_TIMEOUT = 5.0
DEAD_PEER_AFTER = 15  # seconds without an acknowledgement, at the level of TCP
WEBSOCKET_DEAD_AFTER = 120  # a shell cannot be resumed as a watch can, so it gets longer
# The API server passes on etcd's errors as they are: a 500 with no reason and no cause.
_TOO_LARGE_FOR_ETCD = "etcdserver: request is too large"


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    content_type: str = "application/json"
    seconds_left: Callable[[], float] = lambda: math.inf  # asked again before every try
    accept: str = "*/*"
    on_open: Callable[[], None] = lambda: None  # for a stream: its reply has begun

    @property
    def writes(self) -> bool:
        return self.method != "GET"


class Transport:
    def __init__(self, access: Access) -> None:
        self._server = access.server
        self._origin = access.origin
        self._url = access.server.server.rstrip("/")
        self._credentials = Credentials(access)
        proxy = access.server.proxy_url or access.default_proxy
        is_socks = urlsplit(proxy).scheme in SOCKS_SCHEMES
        self._http_proxy = None if is_socks else proxy or None
        self._session = aiohttp.ClientSession(
            connector=_connector(proxy if is_socks else None),
            headers={"User-Agent": f"muster/{__version__}", "Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
            middlewares=(_read_refusal,),  # only for WebSockets: other requests name their own
        )

    async def close(self) -> None:
        await self._session.close()

    async def log_in(self) -> Credential:
        """Comes before each try, so that a slow plugin does not count against a request's time."""
        return await self._credentials.get()

    async def exchange(self, request: Request, timeout: float) -> bytes:
        """The body of a successful reply. Nothing is sent once `timeout` has passed."""
        response, credential, left = await self._open(request, timeout)
        with self._as_kube_errors(credential):
            async with response, _within(left):
                return await response.read()

    async def date(self, request: Request, timeout: float) -> float:
        """The time that the server puts on its reply."""
        response, credential, left = await self._open(request, timeout)
        with self._as_kube_errors(credential):
            async with response, _within(left):
                await response.read()
        if (date := email.utils.parsedate_tz(response.headers.get("Date", ""))) is None:
            raise KubeError(f"{self._url} does not date its replies")
        return email.utils.mktime_tz(date)

    async def chunks(self, request: Request, silence: float | None) -> AsyncGenerator[bytes, None]:
        """A streamed reply as it arrives. It is given up if nothing comes for `silence` seconds."""
        response, credential, _ = await self._open(request, silence or math.inf)
        request.on_open()
        with self._as_kube_errors(credential), contextlib.closing(response):
            while True:
                async with asyncio.timeout(silence):
                    chunk = await response.content.readany()
                if not chunk:
                    return
                yield chunk

    async def lines(self, request: Request, silence: float | None) -> AsyncGenerator[bytes, None]:
        partial = bytearray()  # so that a line of many chunks is not copied for each
        async with contextlib.aclosing(self.chunks(request, silence)) as chunks:
            async for chunk in chunks:
                *ends, rest = chunk.split(b"\n")
                for end in ends:
                    yield b"".join((partial, end))
                    partial.clear()
                partial += rest
        if partial:
            yield bytes(partial)

    async def websocket(
        self, path: str, query: Sequence[tuple[str, str]], protocol: str, timeout: float
    ) -> aiohttp.ClientWebSocketResponse:
        renewed = False
        while True:
            credential = await self.log_in()
            try:
                with self._as_kube_errors(credential):
                    async with _within(timeout):
                        opened = await self._session.ws_connect(
                            self._url + path,
                            params=query,
                            protocols=[protocol],
                            headers=credential.headers,
                            ssl=credential.tls,
                            server_hostname=self._server.tls_server_name or None,
                            proxy=self._http_proxy,
                            timeout=aiohttp.ClientWSTimeout(ws_close=1),
                        )
            except _Refused as refused:
                if refused.status != 401 or renewed:
                    raise self._failure(
                        Request("GET", path), refused.status, refused.body
                    ) from None
                self._credentials.reject(credential)
                renewed = True
            else:
                if sock := opened.get_extra_info("socket"):
                    _keep_alive(sock, WEBSOCKET_DEAD_AFTER)
                return opened

    async def _open(
        self, request: Request, timeout: float
    ) -> tuple[aiohttp.ClientResponse, Credential, float]:
        """Send the request, again after a 401 or when told to: the server has not applied it.

        Returns the reply, the credential that got it, and the time that is left for reading it.
        """
        renewed, retry_for = False, timeout if timeout < math.inf else CONNECT_TIMEOUT
        while True:
            credential = await self.log_in()
            if (lease_left := request.seconds_left()) <= 0:
                raise NotLeader(
                    f"not sending {request.method} {request.path}: the Lease has run out"
                )
            allowed, start = min(timeout, lease_left), time.monotonic()
            with self._as_kube_errors(credential):
                async with _within(allowed):
                    response = await self._send(request, credential, allowed)
                    if response.status < 300:
                        return response, credential, allowed - (time.monotonic() - start)
                    async with response:
                        body = await response.read()
            pause = _retry_after(response)
            spent = time.monotonic() - start + pause
            timeout, retry_for = timeout - spent, retry_for - spent
            if response.status == 401 and not renewed and retry_for > 0:
                self._credentials.reject(credential)
                renewed = True
            elif pause and retry_for > 0:
                await asyncio.sleep(pause)
            else:
                raise self._failure(request, response.status, body)

    async def _send(
        self, request: Request, credential: Credential, allowed: float
    ) -> aiohttp.ClientResponse:
        # The server is told the deadline too, so that it does not apply what we have given up on.
        deadline = {"timeout": f"{max(allowed, 0.001):.3f}s"} if request.writes else {}
        return await self._session.request(
            request.method,
            self._url + request.path,
            params={**request.query, **deadline},
            data=request.body,
            headers=(
                *credential.headers,
                ("Content-Type", request.content_type),
                ("Accept", request.accept),
            ),
            ssl=credential.tls,
            server_hostname=self._server.tls_server_name or None,
            proxy=self._http_proxy,
            allow_redirects=False,
            middlewares=(_only_once,) if request.writes else (),
        )

    def _failure(self, request: Request, status: int, body: bytes) -> KubeError:
        error = api_error(body, status)
        if status == 401:
            message = (
                f"{self._url} refused the credentials of {self._origin}: they are wrong or have "
                "expired. Log in to the cluster again."
            )
            return Unauthorized(status, error.reason, message)
        in_etcd = str(error).startswith("etcdserver: ") and str(error) != _TOO_LARGE_FOR_ETCD
        if request.writes and (status in (502, 504) or in_etcd):
            # Somebody on the way to etcd stopped waiting, which does not undo the write.
            return LostReply(f"no reply from {self._url}: {error}")
        return error

    @contextlib.contextmanager
    def _as_kube_errors(self, credential: Credential) -> Iterator[None]:
        try:
            yield
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise BadConfig(f"the cluster's server, {self._url!r}, is not an https URL") from None
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", error)
            raise Unreachable(f"cannot trust the certificate of {self._url}: {cause}") from error
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = "timed out" if isinstance(error, TimeoutError) else _cause(error.os_error)
            raise Unreachable(f"cannot connect to {self._url}: {cause or error}") from error
        except aiohttp.ClientHttpProxyError as error:
            cause = f"the proxy answered {error.status}"
            raise Unreachable(f"cannot connect to {self._url}: {cause}") from None
        except (aiohttp.ClientError, OSError) as error:
            if isinstance(error, TimeoutError):
                # The idle connections are probably dead too, and each would cost another timeout.
                self._credentials.abandon_connections(credential)
            raise LostReply(f"no reply from {self._url}: {str(error) or 'timed out'}") from error


@dataclass
class _Refused(Exception):
    status: int
    body: bytes


async def _read_refusal(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp would drop the body, which says why the server refuses a WebSocket."""
    response = await send(request)
    if response.status == 101:
        return response
    async with response:
        raise _Refused(response.status, await response.read())


async def _only_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """aiohttp sends a PUT or a DELETE again after these two errors, so it must not see them."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from error


def _within(seconds: float) -> asyncio.Timeout:
    return asyncio.timeout(seconds if seconds < math.inf else None)


def _cause(error: OSError) -> str | None:
    """asyncio words a refused connection as "Connect call failed"."""
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return error.strerror


def _retry_after(response: aiohttp.ClientResponse) -> float:
    """The seconds after which to send the request again; zero if it is not to be.

    kubectl repeats any 5xx that has the header. But only a 503 shows that nothing was done.
    """
    header = response.headers.get("Retry-After", "")
    if response.status in (429, 503) and header.isdecimal():
        return max(float(header), 0.1)
    return 1.0 if response.status == 429 else 0.0


def _connector(socks_proxy: str | None) -> aiohttp.BaseConnector:
    if socks_proxy is None:
        return aiohttp.TCPConnector(limit=0, socket_factory=_keepalive_socket)
    from muster.kube.socks import SocksConnector  # few need it, and every command would pay

    return SocksConnector(socks_proxy, _keep_alive)


def _keepalive_socket(address: tuple[Any, ...]) -> socket.socket:
    sock = socket.socket(*address[:3])
    _keep_alive(sock)
    return sock


def _keep_alive(sock: socket.socket, dead_after: int = DEAD_PEER_AFTER) -> None:
    """Have it notice a vanished peer in seconds, where the kernel's default is hours."""
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 5, "TCP_USER_TIMEOUT": dead_after * 1000}
    for name, value in options.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
