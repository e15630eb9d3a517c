"""A small busy cluster, and dashboards of it.

Two queues have 2 GPUs each. `train` holds 3, one of them borrowed, and `next` waits for all 4.
"""

import asyncio
import contextlib
import json

import yaml

from muster.api.kueue.constants import TIME_LIMIT
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import Key, Resource
from muster.web import server
from muster.web.cluster_cache import ClusterCache
from muster.web.keys import Keys
from tests.support import manifests
from tests.support.kubectl import dig
from tests.support.manifests import GPU

NAMESPACE = "lab"
RBAC = "rbac.authorization.k8s.io"
MARKUP = "<img src=x onerror=alert(1)>"


def job(name, script, *, gpus=0, queue="vision", **options):
    main = manifests.container({"cpu": "10m", GPU: gpus}, command=["sh", "-c", script])
    pod = {"containers": [main], "terminationGracePeriodSeconds": 0}
    return manifests.job(name, queue, pod=pod, labels={TIME_LIMIT: "3600"}, **options)


async def set_up(kubectl):
    await kubectl.create(manifests.manifest("v1", "Namespace", NAMESPACE))
    groups = [manifests.group(any={"cpu": 1, GPU: 2})]
    for name in ("vision", "speech"):
        await kubectl.apply(*manifests.queue(name, resourceGroups=groups, cohortName="research"))
    await kubectl.until("ServiceAccount", "default")
    await kubectl.create(job("train", f"echo '{MARKUP}'; sleep 3600", gpus=1, pods=3))
    await kubectl.started("train")
    await kubectl.create(job("next", "true", gpus=2, pods=2))
    await kubectl.workload("next", lambda found: dig(found, "status.muster.expectedStart"))


async def uid_of(kubectl, name, kind="Job"):
    return (await kubectl.get(kind, name))["metadata"]["uid"]


async def allow(kubectl, user, *resources):
    """To read these, in the lab's namespace alone."""
    rules = [{"apiGroups": ["*"], "resources": resources, "verbs": ["get", "list", "watch"]}]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": user},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
    }
    for kind, fields in (("Role", {"rules": rules}), ("RoleBinding", binding)):
        body = manifests.manifest(f"{RBAC}/v1", kind, user, **fields)
        await kubectl.client.apply(
            Resource(f"{RBAC}/v1", f"{kind.lower()}s"), Key(NAMESPACE, user), body
        )


def config_of(user, admin, folder):
    config = yaml.safe_load(admin.read_text())
    config["users"][0]["user"]["as"] = user
    config["contexts"][0]["context"]["namespace"] = NAMESPACE
    (path := folder / user).write_text(json.dumps(config))
    return path


@contextlib.asynccontextmanager
async def dashboard(config, link_port=0):
    async with Client(kubeconfig.load([config])) as client:
        mirror = ClusterCache(client)
        async with server.serve(mirror, server.listen(0), Keys(), link_port) as address:
            running = asyncio.create_task(mirror.run())
            try:
                yield address
            finally:
                running.cancel()
                with contextlib.suppress(asyncio.CancelledError):
                    await running
