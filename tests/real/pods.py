"""Pods that run the machine's programs, and what they print."""

from contextlib import aclosing

from muster.kube.errors import ApiError
from muster.kube.resource import PODS
from tests.real.image import IMAGE
from tests.support import manifests
from tests.support.kubectl import dig
from tests.support.waiting import until

HOSTNAME = "kubernetes.io/hostname"


def template(*command, requests=None, container=None, **spec):
    """`template("python", "-c", code)`. `container` has more fields for its one container."""
    fields = {"image": IMAGE, "command": list(map(str, command))} | (container or {})
    main = manifests.container(requests or {"cpu": "100m"}, **fields)
    defaults = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [main]}
    return {"spec": defaults | spec}


def pod(name, *command, labels=None, **options):
    return manifests.manifest("v1", "Pod", name, labels=labels, **template(*command, **options))


def apart(labels):
    """An `affinity` that puts the pods with these labels on different nodes."""
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": labels}}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}


def headless_service(name, selector):
    return manifests.manifest(
        "v1", "Service", name, spec={"clusterIP": "None", "selector": selector}
    )


async def log(kubectl, name):
    path = f"{PODS.path(kubectl.namespace)}/{name}/log"
    async with aclosing(kubectl.client.chunks(path, {})) as chunks:
        return b"".join([chunk async for chunk in chunks]).decode()


async def until_logged(kubectl, name, text):
    """The log, once it has this text in it. The pod need not exist yet."""
    latest = ""

    async def probe():
        nonlocal latest
        try:
            latest = await log(kubectl, name)
        except ApiError as error:
            latest = str(error)
            return None
        return latest if text in latest else None

    return await until(probe, lambda: f"{name} to print {text!r}: {latest}")


async def until_phase(kubectl, name, *phases):
    return await kubectl.until("Pod", name, lambda found: dig(found, "status.phase") in phases)


async def output(kubectl, name):
    """The log, once the pod has succeeded."""
    ended = await until_phase(kubectl, name, "Succeeded", "Failed")
    assert ended["status"]["phase"] == "Succeeded", (await log(kubectl, name), ended["status"])
    return await log(kubectl, name)
