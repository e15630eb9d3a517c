import asyncio
import json
import ssl
import sys
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from muster.kube import certificates, credentials, kubeconfig
from muster.kube.client import Client
from muster.kube.errors import BadConfig, Forbidden, Unauthorized, Unreachable
from muster.kube.kubeconfig import Access, ExecPlugin, Server, User
from muster.kube.resource import CONFIG_MAPS, Json, Key, Resource
from tests.support.waiting import until

ACCOUNTS = Resource("v1", "serviceaccounts")
REVIEWS = Resource("authentication.k8s.io/v1", "selfsubjectreviews")
EXEC_VERSION = "client.authentication.k8s.io/v1"
PLUGIN = """cd "$FOLDER"; echo "$KUBERNETES_EXEC_INFO" >> runs; cat answer"""


def connect(plane, **user):
    server = Server(plane.url, certificate_authority=str(plane.pki / "api-ca.crt"))
    return Client(Access(server, User(**user), "default", "the test's user"))


async def who(client):
    review = json.loads(await client.create(REVIEWS, "", {}))
    return review["status"]["userInfo"]["username"].rpartition(":")[2]


@pytest.fixture
def token(direct, namespace):
    async def token(name):
        await direct.create(ACCOUNTS, namespace, {"metadata": {"name": name}})
        reply = await direct.write("POST", ACCOUNTS.path(namespace, name, "token"), {"spec": {}})
        return json.loads(reply)["status"]["token"]

    return token


@pytest.fixture(scope="module")
def authority(plane):
    """One that the API server trusts. It rereads its file of authorities when that changes."""
    root = certificates.authority("users")
    with (plane.pki / "api-ca.crt").open("a") as trusted:
        trusted.write(root.certificate)

    async def accepted():
        probe = certificates.issue(root, "probe")
        data = {"client_certificate_data": probe.certificate, "client_key_data": probe.key}
        async with connect(plane, **{name: pem.encode() for name, pem in data.items()}) as client:
            try:
                return await who(client)
            except Unauthorized:
                return None

    asyncio.run(until(accepted))
    return root


class Source:
    """One way of holding a credential that can be changed from outside."""

    def __init__(self, kind, folder, token, authority):
        self.kind, self.folder, self._token, self._authority = kind, folder, token, authority

    def connect(self, plane):
        folder = self.folder
        if self.kind == "in-cluster":
            (folder / "ca.crt").write_bytes((plane.pki / "api-ca.crt").read_bytes())
            (folder / "namespace").write_text("team\n")
            access = kubeconfig.find()
            assert access.namespace == "team"
            return Client(access)
        if self.kind == "token file":
            return connect(plane, token_file=str(folder / "token"))
        if self.kind == "certificate":
            return connect(
                plane, client_certificate=str(folder / "crt"), client_key=str(folder / "key")
            )
        return connect(plane, exec=plugin(folder))

    async def become(self, name, *, valid=True, expires=None):
        if "certificate" in self.kind:
            lifetime = timedelta(minutes=10 if valid else -10)
            identity = certificates.issue(self._authority, name, lifetime=lifetime)
            (self.folder / "crt").write_text(identity.certificate)
            (self.folder / "key").write_text(identity.key)
            status = {"clientCertificateData": identity.certificate, "clientKeyData": identity.key}
        else:
            status = {"token": await self._token(name) if valid else "no-longer-good"}
            (self.folder / "token").write_text(status["token"] + "\n")
        answer(self.folder, **status, expirationTimestamp=expires and expires.isoformat())


def plugin(folder, script=PLUGIN, **options):
    env = [{"name": "FOLDER", "value": str(folder)}]
    return ExecPlugin("sh", EXEC_VERSION, ["-c", script], env, **options)


def answer(folder, **status):
    (folder / "answer").write_text(json.dumps({"apiVersion": EXEC_VERSION, "status": status}))


def runs(folder):
    return [json.loads(line) for line in (folder / "runs").read_text().splitlines()]


@pytest.fixture(
    params=["token file", "in-cluster", "certificate", "exec token", "exec certificate"]
)
def source(request, tmp_path, token, authority, plane, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.ports.api.number))
    return Source(request.param, tmp_path, token, authority)


@pytest.fixture
def always_due(monkeypatch):
    monkeypatch.setattr(credentials, "REREAD_FILES_AFTER", 0)
    monkeypatch.setattr(credentials, "KEEP_AT_LEAST", 0)


async def test_a_credential_is_renewed_before_it_fails(plane, source, always_due):
    await source.become("ann", expires=datetime.now(UTC) + timedelta(seconds=9))
    async with source.connect(plane) as client:
        assert await who(client) == "ann"
        await source.become("bob")
        assert await who(client) == "bob"


async def test_a_credential_is_renewed_when_it_is_refused(plane, source):
    await source.become("ann", valid=False)
    async with source.connect(plane) as client:
        with pytest.raises(Unauthorized, match=r"credentials of the .* expired\. Log in"):
            await who(client)
        await source.become("bob")
        assert await who(client) == "bob"
        await source.become("cat")
        assert await who(client) == "bob"


async def test_half_a_rotation_is_sat_out(plane, tmp_path, token, authority, always_due, caplog):
    source = Source("certificate", tmp_path, token, authority)
    await source.become("ann")
    async with source.connect(plane) as client:
        assert await who(client) == "ann"
        (tmp_path / "key").write_text(certificates.issue(authority, "bob").key)
        assert await who(client) == "ann"
    assert "not a pair" in caplog.text


async def test_a_plain_token_has_only_its_own_rights(plane, token, tmp_path):
    async with connect(plane, token=await token("ann") + "\n", exec=plugin(tmp_path)) as client:
        assert await who(client) == "ann"
        with pytest.raises(Forbidden, match="cannot get resource"):
            await client.get(CONFIG_MAPS, Key("default", "a"), Json)
    assert not (tmp_path / "runs").exists()


async def test_impersonation(plane):
    access = kubeconfig.load([plane.kubeconfig])
    access.user.impersonate, access.user.impersonate_groups = "ann", ["x", "y"]
    access.user.impersonate_uid, access.user.impersonate_extra = "7", {"a.io/b": ["c", "d"]}
    async with Client(access) as client:
        user = json.loads(await client.create(REVIEWS, "", {}))["status"]["userInfo"]
    assert (user["username"], user["groups"][:2]) == ("ann", ["x", "y"])
    assert (user["uid"], user["extra"]) == ("7", {"a.io/b": ["c", "d"]})


async def test_a_plugin_gets_its_extension_of_the_cluster(plane, token, tmp_path):
    answer(tmp_path, token=await token("ann"))
    stored = yaml.safe_load(plane.kubeconfig.read_text())
    stored["clusters"][0]["cluster"]["extensions"] = [
        {"name": "another", "extension": {"a": 1}},
        {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab", "x": None}},
    ]
    told = msgspec.to_builtins(plugin(tmp_path, provide_cluster_info=True))
    stored["users"][0]["user"] = {"exec": told}
    (tmp_path / "config").write_text(yaml.safe_dump(stored))
    async with Client(kubeconfig.load([tmp_path / "config"])) as client:
        assert await who(client) == "ann"
    cluster = runs(tmp_path)[0]["spec"]["cluster"]
    assert cluster.keys() == {"server", "certificate-authority-data", "config"}
    assert cluster["config"] == {"audience": "lab", "x": None}


async def test_an_authority_need_not_be_a_root():
    root = certificates.authority("root")
    ours, sibling = intermediate(root, "ours"), intermediate(root, "sibling")
    served = certificates.issue(ours, "server", hosts=["127.0.0.1"])
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    credentials.load_identity(tls, served.certificate + ours.certificate, served.key)

    async def version(_):
        return web.json_response({"major": "1"})

    async def ask(authority):
        trusting = Server(url, certificate_authority_data=authority.certificate.encode())
        async with Client(Access(trusting, User(), "default", "a test")) as client:
            return await client.read("/version", Json)

    server = RawTestServer(version, host="127.0.0.1")
    await server.start_server(ssl=tls)
    async with server:
        url = f"https://127.0.0.1:{server.port}"
        assert await ask(ours) == await ask(root) == {"major": "1"}
        with pytest.raises(Unreachable, match="cannot trust"):
            await ask(sibling)


def intermediate(root, name):
    key = ec.generate_private_key(ec.SECP256R1())
    subject, day = certificates._subject(name), timedelta(days=1)
    draft = certificates._draft(subject, key, day, signs_others=True)
    root_key = serialization.load_pem_private_key(root.key.encode(), None)
    return certificates._sign(draft, key, certificates._subject("root"), root_key)


@pytest.mark.parametrize("seconds", [3600, 5])
async def test_a_plugin_runs_once_for_many_requests(plane, token, tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(credentials, "KEEP_AT_LEAST", 600)
    expiry = datetime.now(UTC) + timedelta(seconds=seconds)
    answer(tmp_path, token=await token("ann"), expirationTimestamp=expiry.isoformat())
    told = plugin(tmp_path, provide_cluster_info=True, interactive_mode="Never")
    async with connect(plane, exec=told) as client:
        assert set(await asyncio.gather(*(who(client) for _ in range(8)))) == {"ann"}
    [run] = runs(tmp_path)
    assert (run["apiVersion"], run["spec"]["interactive"]) == (EXEC_VERSION, False)
    assert run["spec"]["cluster"].keys() == {"server", "certificate-authority-data"}


def encrypted(key):
    return serialization.load_pem_private_key(key.encode(), None).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.BestAvailableEncryption(b"password"),
    )


def script(text):
    return {"exec": ExecPlugin("sh", EXEC_VERSION, ["-c", text])}


ONE, ANOTHER = certificates.authority("one"), certificates.authority("another")
CERTIFIED = {"client_certificate_data": ONE.certificate.encode()}
BAD_USERS = {
    "cannot read missing: No such file": {"token_file": "missing"},
    "empty is empty": {"token_file": "empty"},
    "line break": {"token": "hush\nhush"},
    "not in PEM form": {"client_certificate_data": b"\xff hush"},
    "are not a pair": {**CERTIFIED, "client_key_data": ANOTHER.key.encode()},
    "key is encrypted": {**CERTIFIED, "client_key_data": encrypted(ONE.key)},
    "use an exec plugin": {"auth_provider": {"name": "gcp"}},
    "not found. Ask Ann": {"exec": ExecPlugin("./missing", EXEC_VERSION, install_hint="Ask Ann")},
    "exited with 3": script("exit 3"),
    "printed no ExecCredential": script("echo hush"),
    "neither a token nor a certificate": script("""echo '{"status": {}}'"""),
}


@pytest.mark.parametrize("message", BAD_USERS)
async def test_bad_credentials_are_one_clear_message(plane, tmp_path, monkeypatch, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").touch()
    async with connect(plane, **BAD_USERS[message]) as client:
        with pytest.raises(BadConfig, match=f"of the test's user: .*{message}") as caught:
            await who(client)
    assert "\n" not in str(caught.value)
    assert "hush" not in str(caught.value)


async def test_a_plugin_that_hangs_is_given_up(plane, monkeypatch):
    monkeypatch.setattr(credentials, "PLUGIN_TIMEOUT", 0.1)
    hangs = ExecPlugin(sys.executable, EXEC_VERSION, ["-c", "import signal; signal.pause()"])
    async with connect(plane, exec=hangs) as client:
        with pytest.raises(BadConfig, match="did not answer"):
            await who(client)
