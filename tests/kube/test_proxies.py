"""Reaching the API server through a proxy. The server's name resolves only for the proxy."""

import asyncio
import base64
import contextlib

import pytest
import yaml

from muster.kube import channels, kubeconfig, proxies
from muster.kube.client import Client
from muster.kube.errors import BadConfig, LostReply, NotFound, Unreachable
from muster.kube.resource import CONFIG_MAPS, PODS, Json, Key

SERVER = "cluster.invalid:6443"


@pytest.mark.parametrize(
    ("server", "no_proxy", "proxied"),
    [
        ("https://a.example", "", True),
        ("http://a.example", "", False),
        ("https://localhost:1", "", False),
        ("https://127.0.0.9", "", False),
        ("https://[::1]", "", False),
        ("https://a.example", "*", False),
        ("https://a.example", "b.example, A.Example", False),
        ("https://x.a.example", "a.example", False),
        ("https://xa.example", "a.example,,", True),
        ("https://a.example", ".a.example,*.a.example", True),
        ("https://x.a.example", "*.a.example", False),
        ("https://a.example", "a.example:443", False),
        ("https://a.example:6443", "a.example:443", True),
        ("https://192.0.2.7", "192.0.2.1/24", False),
        ("https://192.0.2.7", "192.0.2.0/30,2001:db8::/32,192.0.2.7:1", True),
        ("https://[2001:db8::7]", "2001:db8::/32", False),
        ("https://[2001:db8::7]:1", "[2001:db8:0::7]:1", False),
    ],
)
def test_which_servers_the_environments_proxy_is_for(server, no_proxy, proxied):
    environ = {"HTTPS_PROXY": "first:1", "https_proxy": "second:1", "no_proxy": no_proxy}
    assert proxies.from_environment(server, environ) == ("http://first:1" if proxied else "")


class Tunnel:
    """Speaks CONNECT and SOCKS5, and leads to one port whatever it is asked for."""

    def __init__(self, port):
        self.asked = []  # the destination, and the login
        self.address = ""
        self._port = port

    async def serve(self, reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError):
            handshake = self._socks if await reader.readexactly(1) == b"\x05" else self._connect
            if await handshake(reader, writer):
                back, on = await asyncio.open_connection("127.0.0.1", self._port)
                await asyncio.gather(pipe(reader, on), pipe(back, writer))

    async def _connect(self, reader, writer):
        words = (await reader.readuntil(b"\r\n\r\n")).decode().split()
        self.asked.append((words[1], base64.b64decode(words[words.index("Basic") + 1]).decode()))
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        return True

    async def _socks(self, reader, writer):
        async def counted(skip=0):
            return (await reader.readexactly((await reader.readexactly(skip + 1))[-1])).decode()

        await counted()
        writer.write(b"\x05\x02")
        login = f"{await counted(1)}:{await counted()}"
        if login.endswith("wrong"):
            writer.write(b"\x01\x01")
            return False
        writer.write(b"\x01\x00")
        host, port = await counted(4), int.from_bytes(await reader.readexactly(2))
        self.asked.append((f"{host}:{port}", login))
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        return True


async def pipe(reader, writer):
    with contextlib.closing(writer):
        while data := await reader.read(2**16):
            writer.write(data)


@pytest.fixture
async def tunnel(plane):
    tunnel = Tunnel(plane.ports.api.number)
    with contextlib.closing(await asyncio.start_server(tunnel.serve, "127.0.0.1")) as server:
        tunnel.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        yield tunnel


@pytest.fixture
def connect(plane, tmp_path, monkeypatch):
    for name in ("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)

    def connect(proxy_url="", name="127.0.0.1"):
        stored = yaml.safe_load(plane.kubeconfig.read_text())
        changes = {"server": f"https://{SERVER}", "tls-server-name": name, "proxy-url": proxy_url}
        stored["clusters"][0]["cluster"] |= changes
        (tmp_path / "config").write_text(yaml.safe_dump(stored))
        return Client(kubeconfig.load([tmp_path / "config"]))

    return connect


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.parametrize("in_kubeconfig", [False, True])
async def test_a_proxy_is_used(connect, tunnel, monkeypatch, scheme, in_kubeconfig):
    url = f"{scheme}://ann:a%40b@{tunnel.address}"
    monkeypatch.setenv("HTTPS_PROXY", "ftp://unused" if in_kubeconfig else url)
    async with connect(url * in_kubeconfig) as client:
        for _ in range(2):
            assert "gitVersion" in await client.read("/version", Json)
        assert tunnel.asked == [(SERVER, "ann:a@b")]
        with pytest.raises(NotFound, match='pods "none" not found'):
            await client.websocket(PODS.path("default", "none", "exec"), [], channels.PROTOCOL)


@pytest.mark.parametrize(
    ("password", "name", "message"),
    [("wrong", "127.0.0.1", "SOCKS5: .*authentication"), ("right", "another", "cannot trust")],
)
async def test_a_failure_through_socks_shows_that_nothing_was_sent(
    connect, tunnel, password, name, message
):
    async with connect(f"socks5://ann:{password}@{tunnel.address}", name) as client:
        with pytest.raises(Unreachable, match=message) as caught:
            await client.delete(CONFIG_MAPS, Key("default", "a"))
    assert not isinstance(caught.value, LostReply)
    assert password not in str(caught.value)


def test_a_bad_proxy_variable_is_named_and_not_shown(connect, monkeypatch):
    monkeypatch.setenv("https_proxy", "ftp://ann:hush@127.0.0.1")
    with pytest.raises(BadConfig, match=r"^\$HTTPS_PROXY is not an http, https or socks5 URL$"):
        connect()
