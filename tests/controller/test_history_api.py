"""Who can read the history, through a real API server. The replicas run in the test's process."""

import asyncio
import contextlib
import ssl
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest
from sqlalchemy import update

from muster.api.installation import names as installation
from muster.api.logs.container_log import ContainerLog
from muster.controller.aggregation import authentication, registration, server
from muster.controller.aggregation.registration import API_SERVICES, CLUSTER_ROLES, EXTERNAL
from muster.controller.webhook import certs
from muster.history import routes
from muster.history.changes import Change
from muster.history.client import RECORDS, History, HistoryUnavailable, NoHistory
from muster.history.database.engine import Database
from muster.history.database.schema import cluster
from muster.history.database.writes import apply_changes
from muster.history.errors import Unavailable
from muster.history.records import GroupBy, JobFilter, UsageQuery
from muster.history.store import Store
from muster.install import apply as install_apply
from muster.install.manifests import rbac
from muster.kube import certificates, kubeconfig
from muster.kube.client import Client
from muster.kube.credentials import load_identity
from muster.kube.discovery import discover
from muster.kube.errors import Forbidden, KubeError, Malformed, NotFound
from muster.kube.resource import CONFIG_MAPS, NAMESPACES, SERVICES, Json, Key
from muster.local.ports import LOOPBACK, Port
from tests.support import accounts
from tests.support.manifests import KUEUE, manifest
from tests.support.records import HOUR, record
from tests.support.waiting import until

OURS = Key("", installation.api_service(installation.HISTORY))
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)


@pytest.fixture
def database(tmp_path):
    with contextlib.closing(Database(str(tmp_path / "history.db"))) as database:
        yield database


@pytest.fixture
async def replica(plane, kubectl, database, monkeypatch):
    """`async with replica(...)` serves the history, with the controller's own rights."""
    monkeypatch.setattr(server, "CHECK_EVERY", 0.1)
    monkeypatch.setattr(certs, "SYNC_EVERY", 0.1)

    @contextlib.asynccontextmanager
    async def running(port=0, behind=None, leads=True, history=True):
        groups = [routes.api_group(Store(database))] * history
        served = server.AggregatedServer(client, groups, (LOOPBACK, port), behind)
        async with served.serving():
            leading = asyncio.create_task(served.lead(client) if leads else asyncio.sleep(0))
            try:
                await until(lambda: served.settled or not leads)
                yield
            finally:
                leading.cancel()
                await asyncio.gather(leading, return_exceptions=True)

    async with Client(kubeconfig.load([accounts.of_controller(plane)])) as client:
        yield running
    await registration.unregister(kubectl.client, installation.AGGREGATED)


async def stored(client, resource, key):
    with contextlib.suppress(NotFound):
        return await client.get(resource, key, Json)


async def answering(history):
    async def answers():
        with contextlib.suppress(KubeError):
            return await history.page(JobFilter())

    await until(answers)


async def fill(database, *records):
    changes = [Change(each, manifest=b'{"metadata": {}, "spec": {}}') for each in records]
    await database.write(lambda connection: apply_changes(connection, changes))
    logs = [
        ContainerLog(
            namespace=each.job.namespace,
            job_uid=each.job.uid,
            attempt=1,
            rank="0",
            pod="p",
            pod_uid=each.job.uid,
            container="main",
            text=b"\xffloss\n",
        )
        for each in records
    ]
    await Store(database).store_logs(logs)
    return logs


async def test_a_tenant_reads_what_it_could_read_live(replica, database, kubectl, become):
    here, now = kubectl.namespace, datetime.now(UTC)
    second = timedelta(seconds=1)
    ours, more, theirs, earlier = await fill(
        database,
        record(here, "ours", now, second),
        record(here, "more", now, second, kind="PyTorchJob", api_version="kubeflow.org/v1"),
        record("other", "theirs", now, second),
        record(here, "earlier", now - 5 * HOUR),  # in a namespace of this name that is gone
    )
    rule = {"apiGroups": [KUEUE, "batch"], "resources": ["workloads", "jobs"], "verbs": ["list"]}
    role = manifest(f"{rbac.GROUP}/v1", "ClusterRole", "job-lister", rules=[rule])
    await install_apply.apply(kubectl.client, [role])
    client = (await become(rbac.USER))[0].client
    user, lister = History(client), History((await become("job-lister"))[0].client)
    admin = History(kubectl.client)
    with pytest.raises(NoHistory):
        await user.jobs(JobFilter((here,)))

    async def names(history, namespaces):
        return {each.job.name for each in await history.jobs(JobFilter(namespaces, limit=1))}

    async with replica():
        await answering(admin)
        assert await names(user, (here,)) == {"ours", "more"}
        assert await names(admin, (here,)) == {"ours", "more", "earlier"}
        assert await names(admin, None) == {"ours", "more", "earlier", "theirs"}
        assert (await user.job(here, "ours")) == (await user.job(here, ours.job_uid)) is not None
        assert (await user.log(here, ours.job_uid, ours.id)).text == ours.text
        assert [each.id for each in await user.logs(here, ours.job_uid)] == [ours.id]
        usage = UsageQuery(LONG_AGO, by=GroupBy.NAMESPACE, namespaces=(here,))
        assert sum(each.total for each in await user.usage(usage)) < 0.01
        assert [(each.name, round(each.total)) for each in await admin.usage(usage)] == [(here, 2)]

        for hidden in (theirs, earlier):
            assert await user.job(here, hidden.job_uid) is None
            assert await user.logs(here, hidden.job_uid) == []
            assert await user.log(here, hidden.job_uid, hidden.id) is None
        wider = await client.read(RECORDS.path(here), Json, {"filter": '{"namespaces":["other"]}'})
        assert {each["job"]["namespace"] for each in wider["jobs"]} == {here}
        assert (await lister.job(here, "ours")).manifest
        assert (await lister.job(here, "more")).manifest is None
        for words, ask in (
            ("list workloads.* namespace other", lambda: names(user, ("other",))),
            ("list workloads.* all namespaces", lambda: names(user, None)),
            ("list workloads", lambda: user.job("other", "theirs")),
            ("list workloads", lambda: user.usage(UsageQuery(LONG_AGO))),
            ("get pods/log", lambda: user.log("other", theirs.job_uid, theirs.id)),
            ("get pods/log", lambda: lister.logs(here, more.job_uid)),
            ("get pods/log", lambda: lister.log(here, ours.job_uid, ours.id)),
        ):
            with pytest.raises(Forbidden, match=words):
                await ask()
        with pytest.raises(Malformed, match="filter cannot be read"):
            await client.read(RECORDS.path(here), Json, {"filter": '{"limit": 0}'})

        await database.write(lambda db: db.execute(update(cluster).values(uid="another")))
        with pytest.raises(HistoryUnavailable, match="another cluster's"):
            await names(admin, None)

    assert await stored(kubectl.client, API_SERVICES, OURS) is None
    assert await stored(kubectl.client, SERVICES, EXTERNAL) is None


async def test_only_the_api_server_is_believed(replica, kubectl, plane):
    port, added = Port(), certificates.authority("another front proxy")

    async def status(identity):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        if identity:
            load_identity(tls, identity.certificate, identity.key)
        headers = [("X-Remote-User", "ann"), *(("X-Remote-Group", f"g{n}") for n in range(300))]
        headers.append(("X-Remote-Group", "system:masters"))
        with contextlib.suppress(aiohttp.ClientError):
            async with (
                aiohttp.ClientSession(headers=headers) as session,
                session.get(f"https://{port}{RECORDS.path()}", ssl=tls) as reply,
            ):
                return reply.status

    async def trust(authorities):
        data = {"requestheader-client-ca-file": authorities}
        await kubectl.client.patch(CONFIG_MAPS, authentication.SETTINGS, {"data": data})

    async def answers(identity, expected):
        return await status(identity) == expected

    def of_cluster(name):
        files = (plane.pki / f"{name}.{part}" for part in ("crt", "key"))
        return certificates.Identity(*(file.read_text() for file in files))

    usual = (await authentication.read_front_proxy(kubectl.client)).authorities
    allowed = certificates.issue(added, "kube-apiserver")
    async with replica(port.number, leads=False):
        await until(lambda: answers(of_cluster("proxy-client"), 200))
        assert [await status(each) for each in (None, of_cluster("api"), allowed)] == [None] * 3
        await trust(usual + added.certificate)
        await until(lambda: answers(allowed, 200))
        assert await status(certificates.issue(added, "somebody")) == 401
        await trust(usual)
        await until(lambda: answers(of_cluster("proxy-client"), 200))
        await until(lambda: answers(allowed, None))


async def test_the_registration_of_an_installation(replica, database, kubectl, plane, monkeypatch):
    admin, port, history = kubectl.client, Port(), History(kubectl.client)
    # With no kube-proxy here, a name stands in for the Service's cluster IP.
    service = Key(installation.NAMESPACE, installation.NAME)
    spec = {"type": "ExternalName", "externalName": LOOPBACK}
    await admin.apply(SERVICES, service, manifest("v1", "Service", service.name, spec=spec))
    doomed = Key("", f"{kubectl.namespace}-doomed")

    async def gone(resource, key):
        return await stored(admin, resource, key) is None

    async def down(_):
        raise Unavailable("postgresql://db.internal does not answer")

    async with replica(port.number, service):
        await answering(history)
        await admin.create(NAMESPACES, "", manifest("v1", "Namespace", doomed.name))
        await admin.delete(NAMESPACES, doomed)
        (owner,) = (await stored(admin, API_SERVICES, OURS))["metadata"]["ownerReferences"]
        role = await stored(admin, CLUSTER_ROLES, Key("", installation.CONTROLLER))
        assert owner["uid"] == role["metadata"]["uid"]
        async with Client(kubeconfig.load([accounts.of_controller(plane)])) as controller:
            for change in ({"service": {"name": "other"}}, {"groupPriorityMinimum": 20000}):
                with pytest.raises(Forbidden, match="served by muster"):
                    await controller.patch(API_SERVICES, OURS, {"spec": change})

    async with replica(port.number, service, leads=False):  # it has a certificate of its own
        await answering(history)
        with monkeypatch.context() as patch:
            patch.setattr(database, "read", down)
            with pytest.raises(HistoryUnavailable, match=r"\(the controller cannot use its data"):
                await history.jobs(JobFilter())
            assert len(await discover(admin, installation.HISTORY)) == 2
            await until(lambda: gone(NAMESPACES, doomed))

    with pytest.raises(HistoryUnavailable):
        await history.jobs(JobFilter())
    async with replica(behind=service, history=False):
        assert await gone(API_SERVICES, OURS)

    await admin.delete(SERVICES, service)  # so the API server cannot reach the next one
    monkeypatch.setattr(server, "UNAVAILABLE_FOR", 0.3)
    async with replica(behind=service):
        assert await gone(API_SERVICES, OURS)
