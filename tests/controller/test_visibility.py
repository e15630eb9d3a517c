"""Kueue's visibility API, through a real API server."""

import contextlib

import pytest

from muster.api.installation import names as installation
from muster.controller.aggregation import registration
from muster.controller.aggregation.registration import API_SERVICES
from muster.controller.visibility.snapshots import Snapshots
from muster.install.manifests import rbac
from muster.kube.errors import Forbidden, KubeError, Malformed, NotFound
from muster.kube.resource import Json, Key
from muster.local.ports import LOOPBACK
from tests.support.manifests import (
    granted,
    job,
    local_queue,
    manifest,
    priority_class,
    queue,
    workload,
)
from tests.support.waiting import until

V1BETA1, V1BETA2 = installation.VISIBILITY
TEAM = "clusterqueues/team"


async def pending(kubectl, queue, version=V1BETA2, **query):
    reply = await kubectl.client.read(f"/apis/{version}/{queue}/pendingworkloads", Json, query)
    assert (reply["apiVersion"], reply["kind"]) == (version, "PendingWorkloadsSummary")
    return [
        (
            each["metadata"]["ownerReferences"][0]["name"],
            each["priority"],
            each["localQueueName"],
            each["positionInClusterQueue"],
            each["positionInLocalQueue"],
        )
        for each in reply["items"]
    ]


async def until_pending(kubectl, queue, expected):
    seen = []

    async def is_as_expected():
        with contextlib.suppress(KubeError):
            seen[:] = await pending(kubectl, queue)
            return seen == expected

    await until(is_as_expected, lambda: f"{expected}, and not {seen}")


async def test_places_in_line(controller, kubectl, become):
    controller.flags.append(f"--aggregated-api={LOOPBACK}:0")
    await controller.start()
    classes = [granted(priority_class(name, value)) for name, value in (("high", 9), ("mid", 5))]
    await kubectl.create(*queue(), local_queue("other", "team"), *classes)
    await until_pending(kubectl, TEAM, [])
    await kubectl.create(job("running"))
    await kubectl.started("running")
    await kubectl.create(
        job("too-large", cpu=2, priority="high"),
        job("low"),
        job("mid", "other", priority="mid"),
        job("high", priority="high"),
    )
    line = [
        ("high", 9, "team", 0, 0),
        ("mid", 5, "other", 1, 0),
        ("low", 0, "team", 2, 1),
        ("too-large", 9, "team", 3, 2),
    ]
    await until_pending(kubectl, TEAM, line)
    assert await pending(kubectl, TEAM, V1BETA1, offset="1", limit="2") == line[1:3]

    user, _ = await become(rbac.USER)
    here = f"namespaces/{kubectl.namespace}/localqueues"
    assert await pending(user, f"{here}/other") == [line[1]]
    assert await pending(user, f"{here}/team", offset="1") == line[2:]
    for hidden in (TEAM, "namespaces/default/localqueues/team"):
        with pytest.raises(Forbidden):
            await pending(user, hidden)
    with pytest.raises(NotFound, match='LocalQueue "none" not found'):
        await pending(user, f"{here}/none")
    with pytest.raises(Malformed, match="limit is '-1'; write a whole number"):
        await pending(user, f"{here}/team", limit="-1")

    await kubectl.delete("Job", "running")
    await until_pending(user, f"{here}/other", [("mid", 5, "other", 0, 0)])
    await kubectl.delete("LocalQueue", "team")
    await until_pending(kubectl, TEAM, [("mid", 5, "other", 0, 0)])


async def test_a_standby_watches_until_it_leads(kubectl):
    of_leader = None

    async def ask_leader():
        return of_leader

    async def has_workload():
        return "first" in (each.metadata.name for each in (await snapshots.take()).workloads)

    snapshots = Snapshots(kubectl.client, ask_leader)
    try:
        empty = await snapshots.take()
        assert not await has_workload()
        await kubectl.create(workload("first"))
        await until(has_workload)
        of_leader = empty
        assert await snapshots.take() is of_leader
    finally:
        snapshots.stop_watching()
        await kubectl.clear("Workload")


async def test_kueues_own_api_service_is_left_alone(kubectl):
    """It names no Service, which would make it unavailable and hold up other tests."""
    key, (group, version) = Key("", installation.api_service(V1BETA2)), V1BETA2.split("/")
    spec = {"group": group, "version": version, "groupPriorityMinimum": 1, "versionPriority": 1}
    body = manifest(API_SERVICES.api_version, "APIService", key.name, spec=spec)
    await kubectl.client.create(API_SERVICES, "", body)
    try:
        await registration.unregister(kubectl.client, installation.AGGREGATED)
        assert (await kubectl.client.get(API_SERVICES, key, Json))["spec"] == spec
    finally:
        await kubectl.client.delete(API_SERVICES, key)
