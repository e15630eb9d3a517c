"""Connecting through a SOCKS5 proxy, which aiohttp cannot do by itself.

aiohttp-socks is not used, because it ignores `tls-server-name` and the options of the socket.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from functools import partial
from urllib.parse import unquote, urlsplit

import aiohttp
import python_socks
from aiohttp.client_proto import ResponseHandler
from python_socks.async_.asyncio import Proxy

DEFAULT_PORT = 1080
_FAILURES = (python_socks.ProxyError, python_socks.ProxyTimeoutError, OSError)


class SocksConnector(aiohttp.BaseConnector):
    allowed_protocol_schema_set = frozenset({"http", "https"})

    def __init__(self, proxy_url: str, set_options: Callable[[socket.socket], None]) -> None:
        super().__init__(limit=0)
        url = urlsplit(proxy_url)
        self._set_options = set_options
        self._proxy = Proxy(
            python_socks.ProxyType.SOCKS5,
            url.hostname or "",
            url.port or DEFAULT_PORT,
            username=url.username and unquote(url.username),
            password=url.password and unquote(url.password),
            rdns=True,
        )

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: object, timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        """Raises aiohttp's errors for a failure to connect, which say that nothing was sent."""
        loop, key = asyncio.get_running_loop(), req.connection_key
        try:
            sock = await self._proxy.connect(req.host, req.port or 0, timeout.sock_connect)
        except _FAILURES as error:
            raise aiohttp.ClientConnectorError(key, OSError(0, f"SOCKS5: {error}")) from error
        self._set_options(sock)
        tls = req.ssl if req.is_ssl() and isinstance(req.ssl, ssl.SSLContext) else req.is_ssl()
        try:
            _, protocol = await loop.create_connection(
                partial(ResponseHandler, loop),
                sock=sock,
                ssl=tls,
                server_hostname=(req.server_hostname or req.host) if tls else None,
                ssl_handshake_timeout=timeout.sock_connect if tls else None,
            )
        except ssl.CertificateError as error:
            raise aiohttp.ClientConnectorCertificateError(key, error) from error
        except OSError as error:
            raise aiohttp.ClientConnectorError(key, error) from error
        return protocol
