"""Whoever reaches the cluster can run programs, so nothing of it is open."""

import socket
import ssl
from pathlib import Path

import psutil
import pytest

CERTIFICATES = ["api", "etcd-client", "peer", "node-client"]


@pytest.fixture(scope="module")
def listeners(shared_home: Path) -> list[tuple[str, int]]:
    supervisor = psutil.Process(int((shared_home / "cluster" / "supervisor.lock").read_text()))
    everyone = [supervisor, *(p for p in supervisor.children() if "python" not in p.name())]
    return [tuple(c.laddr) for p in everyone for c in p.net_connections() if c.status == "LISTEN"]


def admits(address: tuple[str, int], identity: Path | None) -> bool:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if identity:
        context.load_cert_chain(identity.with_suffix(".crt"), identity.with_suffix(".key"))
    try:
        with context.wrap_socket(socket.create_connection(address, timeout=10)) as connection:
            connection.sendall(b"GET /version HTTP/1.1\r\nHost: localhost\r\n\r\n")
            reply = connection.recv(100)
    except (ssl.SSLError, ConnectionError):
        return False
    return reply.startswith(b"HTTP") and b" 401 " not in reply


def test_every_port_is_on_loopback(listeners):
    assert [host for host, _ in listeners] == ["127.0.0.1"] * 4


def test_no_port_answers_a_stranger(listeners):
    assert not any(admits(address, None) for address in listeners)


def test_each_certificate_opens_one_port(listeners, shared_home: Path):
    pki = shared_home / "cluster" / "pki"
    opened = [[a for a in listeners if admits(a, pki / name)] for name in CERTIFICATES]
    assert sorted(opened) == sorted([address] for address in listeners)


def test_files_are_private(shared_home: Path):
    folder = shared_home / "cluster"
    paths = [shared_home, *shared_home.iterdir(), *folder.iterdir(), *folder.glob("pki/*")]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
