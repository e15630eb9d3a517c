"""Applying an installation, and waiting for its pods to be ready."""

import asyncio
import contextlib
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from muster.api.installation import names as installation
from muster.api.k8s.meta import Meta
from muster.install.manifests import installed_values as installed
from muster.install.manifests import rbac
from muster.install.manifests.deployment import FILES
from muster.kube.client import Client
from muster.kube.errors import Forbidden, Invalid, KubeError, Malformed, NotFound
from muster.kube.resource import CONFIG_MAPS, PODS, Json, Key, Resource

BINDINGS = Resource(f"{rbac.GROUP}/v1", "clusterrolebindings")
DEPLOYMENTS = Resource("apps/v1", "deployments")
OUR_PODS = {"labelSelector": ",".join(f"{k}={v}" for k, v in installation.SELECTOR.items())}
POLL_EVERY = 0.25


class Installation(NamedTuple):
    namespace: str
    helm_release: str  # empty unless Helm made it


class _Subject(msgspec.Struct):
    namespace: str = ""


class _Binding(msgspec.Struct):
    metadata: Meta
    subjects: tuple[_Subject, ...] = ()


async def find(client: Client) -> Installation | None:
    """A cluster has one at most. Its binding is created before its pods, and deleted after them."""
    try:
        binding = await client.get(BINDINGS, Key("", installation.CONTROLLER), _Binding)
    except NotFound:
        return None
    namespace = next((s.namespace for s in binding.subjects if s.namespace), installation.NAMESPACE)
    helm_release = binding.metadata.annotations.get("meta.helm.sh/release-name", "")
    return Installation(namespace, helm_release)


async def installed_values(client: Client, namespace: str) -> Json:
    async def stored(resource: Resource, name: str) -> Json:
        with contextlib.suppress(NotFound):
            return await client.get(resource, Key(namespace, name), Json)
        return {}

    return installed.values_of(
        await stored(DEPLOYMENTS, installation.NAME),
        await stored(CONFIG_MAPS, installation.NAME),
        await stored(CONFIG_MAPS, FILES),
    )


def address(manifest: Json) -> tuple[Resource, Key]:
    kind, meta = manifest["kind"].lower(), manifest["metadata"]
    plural = f"{kind[:-1]}ies" if kind.endswith("y") else f"{kind}s"
    return Resource(manifest["apiVersion"], plural), Key(meta.get("namespace", ""), meta["name"])


async def apply(client: Client, manifests: Iterable[Json]) -> None:
    for manifest in manifests:
        await client.apply(*address(manifest), manifest)


async def dry_run(client: Client, manifests: Iterable[Json]) -> None:
    """Raises `Malformed` if the API server would refuse the Deployment, as for a bad toleration.

    It tries kube-system, since muster's namespace may not exist yet. The cluster's own policies may
    differ there, so their refusals are left for the real write.
    """
    (deployment,) = (each for each in manifests if each["kind"] == "Deployment")
    probe = deployment | {"metadata": {"generateName": f"{installation.NAME}-"}}
    try:
        await client.create(DEPLOYMENTS, "kube-system", probe, {"dryRun": "All"})
    except (Forbidden, Invalid) as error:
        if isinstance(error, Malformed):
            raise


async def until_ready(client: Client, namespace: str, within: float) -> None:
    key = Key(namespace, installation.NAME)
    try:
        async with asyncio.timeout(within):
            while not _is_rolled_out(await client.get(DEPLOYMENTS, key, Json)):  # noqa: ASYNC110
                await asyncio.sleep(POLL_EVERY)
    except TimeoutError:
        pods = await client.list(PODS, Json, namespace, OUR_PODS)
        problem = next(filter(None, map(_problem, pods)), "")
        raise KubeError(
            f"muster is installed, and its pods are not ready{f' ({problem})' if problem else ''};"
            f" see `kubectl -n {namespace} describe deployment,pods`"
        ) from None


def _is_rolled_out(deployment: Json) -> bool:
    status, wanted = deployment.get("status", {}), deployment["spec"]["replicas"]
    counts = (status.get(name, 0) for name in ("replicas", "updatedReplicas", "availableReplicas"))
    seen = status.get("observedGeneration") == deployment["metadata"]["generation"]
    return seen and all(count == wanted for count in counts)


def _problem(pod: Json) -> str:
    status = pod.get("status", {})
    for container in status.get("containerStatuses", ()):
        if waiting := container["state"].get("waiting"):
            last_message = container.get("lastState", {}).get("terminated", {}).get("message")
            return str(last_message or waiting.get("message") or waiting.get("reason", "")).strip()
    unmet = (each for each in status.get("conditions", ()) if each["status"] == "False")
    return next((each["message"] for each in unmet if "message" in each), "")
