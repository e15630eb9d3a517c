"""The local cluster's storage: each volume claim gets a folder on this machine."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

import msgspec

from muster.kube.client import Client
from muster.kube.errors import Conflict, NotFound
from muster.kube.informer import Informer
from muster.kube.resource import CLAIMS, VOLUMES, Json, Key, Resource
from muster.kube.watch import Watch
from muster.kube.workqueue import WorkQueue
from muster.local.node.pod import Meta, Missing, Pod, PodRejected

CLASSES = Resource("storage.k8s.io/v1", "storageclasses")
PROVISIONER = "muster.local/folder"
# Kubernetes puts this on a claim once it has found no volume for it, and names its class's maker.
_ASKED_OF = "volume.kubernetes.io/storage-provisioner"
_DEFAULT = "storageclass.kubernetes.io/is-default-class"


class _Claim(msgspec.Struct):
    metadata: Meta
    spec: Json = {}


class Provisioner:
    def __init__(self, client: Client, folder: Path) -> None:
        self._client = client
        self._folder = folder
        self._claims = Informer(CLAIMS, msgspec.json.Decoder(_Claim).decode)
        self._by_uid = self._claims.index(lambda claim: claim.metadata.uid)
        self._queue = WorkQueue[str](workers=1)
        self._claims.listen(self._on_change)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        await self._register()
        await (watch := Watch(self._client, self._claims)).relist()
        loops = asyncio.gather(watch.follow(), self._queue.run(self._provide))
        try:
            yield
        finally:
            loops.cancel()
            await asyncio.gather(loops, return_exceptions=True)

    async def _register(self) -> None:
        """Its volumes are retained, as is all else that a pod writes."""
        metadata = {"name": "local", "annotations": {_DEFAULT: "true"}}
        body = {"metadata": metadata, "provisioner": PROVISIONER, "reclaimPolicy": "Retain"}
        with contextlib.suppress(Conflict):
            await self._client.create(CLASSES, "", body)

    async def _provide(self, uid: str) -> None:
        if (claim := self._by_uid.first(uid)) is None or claim.spec.get("volumeName"):
            return
        meta, wanted = claim.metadata, claim.spec
        (folder := self._folder / meta.namespace / meta.name).mkdir(parents=True, exist_ok=True)
        spec = {
            "accessModes": wanted["accessModes"],
            "capacity": wanted["resources"]["requests"],
            "claimRef": {"namespace": meta.namespace, "name": meta.name, "uid": uid},
            "hostPath": {"path": str(folder), "type": "DirectoryOrCreate"},
            "storageClassName": wanted.get("storageClassName"),
        }
        with contextlib.suppress(Conflict):
            await self._client.create(
                VOLUMES, "", {"metadata": {"name": f"pvc-{uid}"}, "spec": spec}
            )

    def _on_change(self, old: _Claim | None, new: _Claim | None) -> None:
        if new and new.metadata.annotations.get(_ASKED_OF) == PROVISIONER:
            self._queue.add(new.metadata.uid)


async def folders_of_claims(client: Client, pod: Pod) -> dict[str, Path]:
    """By the name of the pod's volume. Raises `Missing` or `PodRejected`."""
    folders = {}
    for volume in (each for each in pod.spec.volumes if "persistentVolumeClaim" in each):
        name = volume["persistentVolumeClaim"]["claimName"]
        try:
            claim = await client.get(CLAIMS, Key(pod.metadata.namespace, name), _Claim)
            if not (bound := claim.spec.get("volumeName")):
                raise Missing(f'persistentvolumeclaim "{name}" is not bound')
            spec = (await client.get(VOLUMES, Key("", bound), Json))["spec"]
        except NotFound as error:
            raise Missing(str(error)) from None
        if not (source := spec.get("hostPath") or spec.get("local")):
            raise PodRejected(
                "UnsupportedVolume",
                f"claim {name!r} is bound to a volume that is no folder on this machine. Use a"
                " claim of the StorageClass `local`, or a hostPath volume.",
            )
        folders[volume["name"]] = Path("/", source["path"])
    return folders
