"""HTTP to one API server: authentication, throttling, and connections that die in silence."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncGenerator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import aiohttp

from muster import __version__
from muster.kube.credentials import Credential, Credentials
from muster.kube.errors import BadConfig, LostReply, Unreachable, api_error
from muster.kube.kubeconfig import Access

CONNECT_TIMEOUT = 5.0
DEAD_PEER_AFTER = 15  # seconds without an acknowledgement, at the level of TCP


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    query: Mapping[str, str] = field(default_factory=dict)
    body: bytes | None = None
    content_type: str = "application/json"


class Transport:
    def __init__(self, access: Access) -> None:
        self._server = access.server
        self._url = access.server.server.rstrip("/")
        self._credentials = Credentials(access)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, socket_factory=_watchful_socket),
            headers={"User-Agent": f"muster/{__version__}", "Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def close(self) -> None:
        await self._session.close()

    async def log_in(self) -> None:
        """Fetch credentials now, so that a slow plugin does not count against a request's time."""
        await self._credentials.get()

    async def exchange(self, request: Request, timeout: float) -> bytes:
        """The body of a successful reply. Nothing is sent once `timeout` has passed."""
        with self._own_errors():
            async with asyncio.timeout(timeout), await self._open(request, timeout) as response:
                return await response.read()

    async def lines(self, request: Request, silence: float | None) -> AsyncGenerator[bytes, None]:
        """The lines of a streamed reply. It is given up if nothing comes for `silence` seconds."""
        with self._own_errors():
            async with asyncio.timeout(silence):
                response = await self._open(request, silence or CONNECT_TIMEOUT)
            with contextlib.closing(response):
                partial = b""
                while True:
                    async with asyncio.timeout(silence):
                        chunk = await response.content.readany()
                    if not chunk:
                        break
                    *whole, partial = (partial + chunk).split(b"\n")
                    for line in whole:
                        yield line
                if partial:
                    yield partial

    async def _open(self, request: Request, patience: float) -> aiohttp.ClientResponse:
        """Send until the server takes the request. What it turned away, it has not applied."""
        renewed = False
        while True:
            credential = await self._credentials.get()
            response = await self._send(request, credential)
            if response.status < 300:
                return response
            async with response:
                error = api_error(await response.read(), response.status)
            if response.status == 401 and not renewed:
                self._credentials.reject(credential)
                renewed = True
            elif response.status == 429 and (pause := _retry_after(response)) < patience:
                patience -= pause
                await asyncio.sleep(pause)
            else:
                raise error

    async def _send(self, request: Request, credential: Credential) -> aiohttp.ClientResponse:
        return await self._session.request(
            request.method,
            self._url + request.path,
            params=request.query,
            data=request.body,
            headers=(*credential.headers, ("Content-Type", request.content_type)),
            ssl=credential.tls,
            server_hostname=self._server.tls_server_name or None,
            proxy=self._server.proxy_url or None,
            allow_redirects=False,
        )

    @contextlib.contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise BadConfig(f"the cluster's server, {self._url!r}, is not an https URL") from None
        except aiohttp.ClientConnectorCertificateError as error:
            cause = getattr(error.certificate_error, "verify_message", error)
            raise Unreachable(f"cannot trust the certificate of {self._url}: {cause}") from error
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = "timed out" if isinstance(error, TimeoutError) else error.os_error.strerror
            raise Unreachable(f"cannot connect to {self._url}: {cause or error}") from error
        except (aiohttp.ClientError, OSError) as error:
            raise LostReply(f"no reply from {self._url}: {str(error) or 'timed out'}") from error


def _retry_after(response: aiohttp.ClientResponse) -> float:
    header = response.headers.get("Retry-After", "")
    return max(float(header), 0.1) if header.isdecimal() else 1.0


def _watchful_socket(address: tuple[Any, ...]) -> socket.socket:
    """A socket that notices a vanished peer in seconds, where the kernel's default is hours."""
    sock = socket.socket(*address[:3])
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 5, "TCP_USER_TIMEOUT": DEAD_PEER_AFTER * 1000}
    for name, value in options.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return sock
