import socket
import ssl
from pathlib import Path

import pytest

from muster.kube import certificates, kubeconfig
from muster.kube.client import Client
from muster.kube.credentials import load_identity
from muster.kube.errors import Unreachable
from muster.kube.resource import CONFIG_MAPS, Json, Key
from muster.local.control_plane import Component, ControlPlane
from muster.local.ports import Port
from tests.local.harness import mentioning


async def test_the_api_server_comes_back_where_it_was(programs: Path, tmp_path: Path):
    plane = ControlPlane(
        tmp_path,
        programs,
        components=[Component.ETCD, Component.API_SERVER],
        flags={Component.API_SERVER: ["--runtime-config=batch/v1=false"]},
    )
    async with plane, Client(kubeconfig.load([plane.kubeconfig])) as client:
        assert len(mentioning(tmp_path)) == 2
        assert "batch" not in [g["name"] for g in (await client.read("/apis", Json))["groups"]]
        await client.create(CONFIG_MAPS, "default", {"metadata": {"name": "kept"}})
        await plane.stop_component(Component.API_SERVER, kill=True)
        with pytest.raises(Unreachable):
            await client.get(CONFIG_MAPS, Key("default", "kept"), Json)
        await plane.start_component(Component.API_SERVER)
        assert await client.get(CONFIG_MAPS, Key("default", "kept"), Json)
    assert not mentioning(tmp_path)


def test_a_port_is_reserved_for_its_server():
    port = Port()
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(("127.0.0.1", port.number))
    socket.create_server(("127.0.0.1", port.number)).close()
    port.release()


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "webhook.muster.svc"])
def test_certificates_pass_strict_verification(host):
    root = certificates.authority("root")
    ends = {
        ssl.Purpose.SERVER_AUTH: certificates.issue(root, "ann", groups=["team"]),
        ssl.Purpose.CLIENT_AUTH: certificates.issue(root, "server", hosts=[host]),
    }
    contexts = []
    for purpose, identity in ends.items():
        context = ssl.create_default_context(purpose, cadata=root.certificate)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.verify_mode = ssl.CERT_REQUIRED
        load_identity(context, identity.certificate, identity.key)
        contexts.append(context)
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = contexts[0].wrap_bio(down, up, server_hostname=host)
    server = contexts[1].wrap_bio(up, down, server_side=True)
    for end in (client, server):
        with pytest.raises(ssl.SSLWantReadError):
            end.do_handshake()
    client.do_handshake()
    server.do_handshake()
    subject = [part for [part] in server.getpeercert()["subject"]]
    assert subject == [("organizationName", "team"), ("commonName", "ann")]
