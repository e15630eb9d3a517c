"""`install`, `uninstall` and the installed webhook's certificates, on a bare API server."""

import asyncio
import base64
import json
import ssl
from datetime import timedelta

import pytest
from aiohttp import web

from muster.api.installation import names as installation
from muster.cli.commands.install import install, uninstall
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.controller.aggregation import registration
from muster.controller.http import listening
from muster.controller.webhook import certs
from muster.install import apply as install_apply
from muster.install import gates
from muster.install.manifests import deployment, release
from muster.install.manifests.values import Values
from muster.install.uninstall import FINALIZERS
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFound
from muster.kube.resource import CRDS, Json, Key
from tests.cli.shell import Shell, environment
from tests.support import accounts, admission, manifests
from tests.support.kubectl import dig, name_of
from tests.support.kuberay import owned_by
from tests.support.proxy import Proxy
from tests.support.training import pytorch_job
from tests.support.volcano import vcjob
from tests.support.waiting import until


@pytest.fixture
async def proxy(plane, tmp_path):
    async with Proxy(plane.kubeconfig, tmp_path) as proxy:
        yield proxy


@pytest.fixture
async def muster(proxy, tmp_path):
    shell = Shell(environment(tmp_path), tmp_path, ("--kubeconfig", str(proxy.kubeconfig)))
    yield shell
    await shell.close()


async def installed(client, namespace):
    """What there is of an installation, by kind and name."""
    found = {}
    for manifest in release.manifests(namespace, Values()):
        try:
            stored = await client.get(*install_apply.address(manifest), Json)
        except NotFound:
            continue
        found[stored["kind"], stored["metadata"]["name"]] = stored
    return found


async def test_uninstall_leaves_a_namesake_alone(kubectl, proxy):
    await kubectl.create(manifests.manifest("v1", "ServiceAccount", "muster"))
    target = Target(kubectl.namespace, kubeconfig=proxy.kubeconfig)
    await uninstall(target, "0s", delete_jobs=False, delete_crds=False)
    assert await kubectl.get("ServiceAccount", "muster")
    await kubectl.delete("ServiceAccount", "muster")


async def test_uninstall_frees_every_job_that_it_can_of_the_gate(
    kubectl, proxy, monkeypatch, capsys
):
    """Running pods are kept in tests/upgrade, where there is a Job controller."""
    monkeypatch.setattr(gates, "LEAST_FOR_JOBS", 0)
    own = {"name": "example.com/data"}
    gated = {"schedulingGates": [own, {"name": "muster/placement"}]}
    started = {"muster/undo": "{}"}
    submitter = manifests.job("submitter", pod=gated, queue=None, suspend=False)
    submitter["spec"]["template"]["metadata"] = {"labels": {"muster/job-uid": "above"}}
    await kubectl.create(
        owned_by({"kind": "RayJob", "metadata": {"name": "r", "uid": "above"}}, submitter),
        manifests.job("refused", pod=gated, annotations=started, suspend=False),
        manifests.job("running", pod=gated, annotations=started, suspend=False),
        manifests.job("interrupted", pod=gated, annotations=started | {"muster/resume": "true"}),
        manifests.job("evicted", pod=gated, annotations=started),
        manifests.manifest("v1", "Pod", "orphan", **manifests.template(**gated)),
    )
    target = Target(kubectl.namespace, kubeconfig=proxy.kubeconfig)

    async def left():
        jobs = {each["metadata"]["name"]: each["spec"] for each in await kubectl.list("Job")}
        return {
            name: (spec["suspend"], dig(spec, "template.spec.schedulingGates") == [own])
            for name, spec in jobs.items()
        }

    edits = "request.name == 'refused' && object.spec.template != oldObject.spec.template"
    async with admission.refusing(kubectl, "jobs", edits):
        assert await uninstall(target, "0s", delete_jobs=False, delete_crds=False) == 1

    assert "Job default/refused keeps the gate" in capsys.readouterr().err
    runs = (False, True)
    expected = {"running": runs, "interrupted": runs, "evicted": (True, True)}
    assert await left() == expected | {"submitter": runs, "refused": (False, False)}
    assert dig(await kubectl.get("Pod", "orphan"), "spec.schedulingGates") == [own]
    assert "muster/resume" not in str(
        [j["metadata"].get("annotations") for j in await kubectl.list("Job")]
    )
    await kubectl.clear("Job", "Pod")


async def test_install_upgrade_and_uninstall(muster, kubectl, proxy):
    client = kubectl.client
    await muster.ok("install", "--image=ours:1", "-n", "batch", "--timeout=0s")
    first = await installed(client, "batch")
    assert len(first) == len(release.manifests("batch", Values()))
    target = Target(kubeconfig=proxy.kubeconfig)  # a process for each step would take seconds
    whole = {"crds_only": False, "dry_run": False}
    with pytest.raises(CommandError, match="installed in namespace batch"):
        await install(target._replace(namespace="other"), "ours:2", None, "0s", **whole)

    with pytest.raises(KubeError, match="its pods are not ready"):  # there are no nodes
        await install(target, "ours:2", None, "0.1s", **whole)

    second = await installed(client, "batch")
    assert [key for key in first if first[key] != second[key]] == [("Deployment", "muster")]
    assert dig(second["Deployment", "muster"], "spec.template.spec.containers.0.image") == "ours:2"

    finalized = [
        manifests.workload("kept"),
        manifests.cluster_queue("kept"),
        manifests.volcano_queue("kept"),
        vcjob("kept"),
        manifests.job("kept"),
        manifests.manifest("v1", "Pod", "kept", **manifests.template()),
    ]
    for manifest, finalizer in zip(finalized, FINALIZERS.values(), strict=True):
        manifest["metadata"]["finalizers"] = [finalizer]
    finalized[-2]["metadata"]["finalizers"] += ["example.com/theirs", "muster/awaited"]
    await kubectl.create(*finalized, pytorch_job(), manifests.job("unqueued", queue=None))
    with pytest.raises(CommandError, match=r"3 jobs.*--delete-jobs"):
        await uninstall(target, "0s", delete_jobs=False, delete_crds=True)
    api = registration.Endpoint(Key("batch", installation.NAME), deployment.API_PORT)
    await registration.register(client, installation.HISTORY, api, [])
    ports = dig(second["Service", "muster"], "spec.ports")
    assert {"name": "api", "port": api.port, "targetPort": "api", "protocol": "TCP"} in ports
    proxy.requests.clear()

    await uninstall(target, "0s", delete_jobs=False, delete_crds=False)

    assert not [
        each
        for each in await client.list(registration.API_SERVICES, Json)
        if "service" in each["spec"]
    ]
    assert proxy.writes()[0].path == certs.CONFIGURATIONS.path(*certs.INSTALLED)
    assert await installed(client, "batch") == {}
    left = [(await kubectl.get(name_of(kind), "kept"))["metadata"] for kind in FINALIZERS]
    assert [each.get("finalizers") for each in left] == [
        None,
        None,
        None,
        None,
        ["example.com/theirs"],
        None,
    ]
    assert await kubectl.get("PyTorchJob", "train")

    await kubectl.patch("Job", "kept", metadata={"finalizers": None})
    assert "Deleted 3 jobs" in (await muster.ok("uninstall", "--delete-jobs", "--delete-crds")).err

    async def no_crds():
        return not await client.list(CRDS, Json)

    await until(no_crds)
    assert [job["metadata"]["name"] for job in await kubectl.list("Job")] == ["unqueued"]


async def test_replicas_are_trusted_through_renewals_and_a_wiped_bundle(plane, kubectl):
    admin, service = kubectl.client, Key(installation.NAMESPACE, installation.NAME)
    (hook,) = release.parts(installation.NAMESPACE, release.inputs_of(Values()))["webhook"]
    await accounts.grant(plane)
    await install_apply.apply(admin, [hook])

    async def shown(replica):
        """Its certificate, if the API server would accept it."""
        stored = await admin.get(*install_apply.address(hook), Json)
        (bundle,) = {each["clientConfig"]["caBundle"] for each in stored["webhooks"]}
        tls = ssl.create_default_context(cadata=base64.b64decode(bundle).decode())
        async with listening(web.Application(), "127.0.0.1", 0, replica.tls) as port:
            _, link = await asyncio.open_connection(
                "127.0.0.1", port, ssl=tls, server_hostname="muster.muster-system.svc"
            )
            link.close()
            return json.dumps(link.get_extra_info("peercert"))

    async with Client(kubeconfig.load([accounts.of_controller(plane)])) as client:
        steady = certs.CertRotator(client, service)
        assert not steady.established
        await steady.sync()
        assert steady.established
        first = await shown(steady)

        ageing, seen = certs.CertRotator(client, service, timedelta(seconds=30)), []
        ageing._serving = ageing._serving._replace(due=0)
        for _ in range(2):
            await ageing.sync()
            seen.append(await shown(ageing))
        assert seen[0] != seen[1]

        await install_apply.apply(admin, [hook])  # as an upgrade does
        assert await shown(steady) == first

        version = (await admin.get(*install_apply.address(hook), Json))["metadata"][
            "resourceVersion"
        ]
        wiped = hook | {"metadata": hook["metadata"] | {"resourceVersion": version}}
        await admin.replace(*install_apply.address(hook), wiped)
        await steady.sync()
        assert await shown(steady) == first

        await admin.delete(*install_apply.address(hook))
        await steady.sync()
        assert await kubectl.get("MutatingWebhookConfiguration", installation.WEBHOOK) is None
    await admin.delete(install_apply.BINDINGS, Key("", installation.CONTROLLER))


def test_a_replica_that_restarts_for_ever_neither_bloats_the_bundle_nor_crowds_out_its_peer():
    bundle = certs.with_ours([], ["peer"])
    for restart in range(200):
        bundle = certs.with_ours(bundle, [f"restart {restart}"])
        assert "peer" in bundle
        if restart % 10 == 0:
            bundle = certs.with_ours(bundle, ["peer"])
    assert len(bundle) == certs.MOST_AUTHORITIES
