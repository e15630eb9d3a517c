"""The APIServices, by which the API server knows where to send a group's requests.

While one is unavailable no namespace can finish being deleted. So only the leader creates them,
and it deletes those that nobody serves.
"""

import contextlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from muster.api.installation import names as installation
from muster.api.k8s.crd import is_managed_by_muster
from muster.api.k8s.meta import Object
from muster.controller.webhook.certs import CertRotator, authorities_in, with_ours
from muster.kube.client import Client
from muster.kube.errors import Forbidden, NotFound
from muster.kube.resource import SERVICES, Json, Key, Resource

API_SERVICES = Resource("apiregistration.k8s.io/v1", "apiservices")
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io/v1", "clusterroles")
EXTERNAL = Key(installation.HEARTBEAT_NAMESPACE, installation.NAME)


class Endpoint(NamedTuple):
    service: Key
    port: int
    host: str = ""  # of a controller outside the cluster, for which `service` is an ExternalName


class ApiCertRotator(CertRotator):
    WHOSE = "the aggregated API's"

    def __init__(self, client: Client, service: Key, api_versions: Sequence[str]) -> None:
        super().__init__(client, service)
        self._api_versions = api_versions

    async def _publish(self, ours: Sequence[str]) -> bool:
        changed = False
        for api_version in self._api_versions:
            if stored := await _get(self._client, api_version):
                bundle = authorities_in(stored["spec"])
                if (wanted := with_ours(bundle, ours)) != bundle:
                    patch = {"metadata": _version(stored), "spec": _trusting(wanted)}
                    await self._client.patch(API_SERVICES, _key(api_version), patch)
                    changed = True
        return changed


async def register(client: Client, api_version: str, endpoint: Endpoint, ours: list[str]) -> str:
    """Returns why the API server cannot use it, or "" if it can. `ours` are our authorities."""
    if endpoint.host:
        await _apply_external_name(client, endpoint.host)
    stored = await _get(client, api_version)
    service = {**endpoint.service._asdict(), "port": endpoint.port}
    if not stored or stored["spec"].get("service") != service:
        group, version = api_version.split("/")
        spec = {"group": group, "version": version, "service": service, "versionPriority": 1}
        spec |= _trusting(ours) | {"groupPriorityMinimum": installation.API_PRIORITY}
        key = _key(api_version)
        body = installation.manifest(API_SERVICES.api_version, "APIService", key.name, spec=spec)
        body["metadata"]["ownerReferences"] = [] if endpoint.host else [await _owner(client)]
        await client.apply(API_SERVICES, key, body)
        stored = {}
    for condition in stored.get("status", {}).get("conditions", ()):
        if condition["type"] == "Available":
            return "" if condition["status"] == "True" else condition.get("message") or "unknown"
    return "the API server has not tried it"


async def unregister(client: Client, api_versions: Iterable[str]) -> None:
    """Kueue's own APIServices stay. One who may not delete an APIService cannot have made it."""
    services = set()
    for api_version in api_versions:
        with contextlib.suppress(NotFound, Forbidden):
            stored = await client.get(API_SERVICES, _key(api_version), Json)
            if is_managed_by_muster(stored["metadata"].get("labels", {})):
                await client.delete(API_SERVICES, _key(api_version))
                services.add(stored["spec"].get("service", {}).get("namespace"))
    if EXTERNAL.namespace in services:
        with contextlib.suppress(NotFound, Forbidden):
            await client.delete(SERVICES, EXTERNAL)


async def _apply_external_name(client: Client, host: str) -> None:
    with contextlib.suppress(NotFound):
        if (await client.get(SERVICES, EXTERNAL, Json))["spec"].get("externalName") == host:
            return
    spec = {"type": "ExternalName", "externalName": host}
    body = installation.manifest("v1", "Service", EXTERNAL.name, EXTERNAL.namespace, spec=spec)
    await client.apply(SERVICES, EXTERNAL, body)


async def _owner(client: Client) -> Json:
    """Helm knows nothing of an APIService, but deletes the controller's role when it uninstalls."""
    role = (await client.get(CLUSTER_ROLES, Key("", installation.CONTROLLER), Object)).metadata
    kind = {"apiVersion": CLUSTER_ROLES.api_version, "kind": "ClusterRole"}
    return kind | {"name": role.name, "uid": role.uid}


async def _get(client: Client, api_version: str) -> Json | None:
    with contextlib.suppress(NotFound):
        return await client.get(API_SERVICES, _key(api_version), Json)
    return None


def _key(api_version: str) -> Key:
    return Key("", installation.api_service(api_version))


def _version(stored: Json) -> Json:
    return {"resourceVersion": stored["metadata"]["resourceVersion"]}


def _trusting(authorities: Iterable[str]) -> Json:
    return {"caBundle": "".join(authorities).encode("latin-1")}
