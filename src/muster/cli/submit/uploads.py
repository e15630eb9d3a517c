"""Storing a job's payloads, and making jobs their owners.

Each object has an owner from the moment that it exists. So the garbage collector removes it with
its last job, however the submission ends.
"""

from collections.abc import Sequence

import msgspec

from muster import keys
from muster.api import upload
from muster.api.k8s.meta import Json, Object, OwnerReference, reader
from muster.api.kueue.constants import GATED_BY
from muster.api.upload import Upload
from muster.cli.errors import CommandError
from muster.cli.submit.payload import Payload, holds, new_name
from muster.integrations.interface import GenericJob
from muster.integrations.kubeflow.pytorch import PyTorchJob
from muster.kube.client import Client
from muster.kube.errors import MissingCrds, NotFound
from muster.kube.resource import SECRETS, Key, resource_of

# When an owner is deleted, the garbage collector looks up each of the others.
MOST_OWNERS = 50
_UPLOADS = resource_of(Upload)


def names_in(annotations: dict[str, str]) -> list[str]:
    return [name for name in annotations.get(keys.UPLOADS, "").split(",") if name]


async def exists(client: Client, name: str) -> bool:
    try:
        await client.get(_UPLOADS, Key(client.access.namespace, name), Object)
    except NotFound:
        return False
    return True


async def stored_workdir(client: Client, digest: str) -> str | None:
    """The Upload in which a job has this very folder. The job keeps it from being collected."""
    query = {"labelSelector": f"{keys.WORKDIR}={digest}", "limit": "5"}
    async for page in client.pages(resource_of(PyTorchJob), Object, client.access.namespace, query):
        for meta in (job.metadata for job in page.items or ()):
            names = [name for name in names_in(meta.annotations) if holds(name) == "workdir"]
            if names and not meta.deleting and GATED_BY not in meta.annotations:
                return names[0] if await exists(client, names[0]) else None
    return None


async def store(client: Client, payload: Payload, job: GenericJob) -> None:
    if payload.is_stored:
        return await share(client, payload, [job])
    owners = [await _create(client, payload.name, [job]), job.reference()]
    for secret in payload.secrets():
        # The collector rewrites an object that has lost one of its owners, and an archive is large.
        secret["metadata"]["ownerReferences"] = owners[: 1 + (holds(payload.name) == "secrets")]
        await client.create(SECRETS, job.metadata.namespace, secret)
    return None


async def share(client: Client, payload: Payload, jobs: Sequence[GenericJob]) -> None:
    """Many jobs become owners in groups, each through an empty Upload."""
    owners = [job.reference() for job in jobs]
    if len(jobs) > MOST_OWNERS:
        groups = (jobs[at : at + MOST_OWNERS] for at in range(0, len(jobs), MOST_OWNERS))
        owners = [await _create(client, new_name("owners"), group) for group in groups]
    patch = [{"op": "add", "path": "/metadata/ownerReferences/-", "value": o} for o in owners]
    path = _UPLOADS.path(jobs[0].metadata.namespace, payload.name)
    try:
        await client.write("PATCH", path, patch, content_type="application/json-patch+json")
    except NotFound:
        raise CommandError(
            f"the job's {holds(payload.name)} went with a job that was just deleted; submit it anew"
        ) from None


async def _create(client: Client, name: str, jobs: Sequence[GenericJob]) -> OwnerReference:
    body = upload.manifest(name, (job.reference() for job in jobs))
    try:
        reply = await client.create(_UPLOADS, jobs[0].metadata.namespace, body)
    except NotFound:
        raise MissingCrds([str(_UPLOADS)]) from None
    return reader(Upload)(reply).reference()


def renewed(body: Json, payloads: Sequence[Payload]) -> tuple[Json, tuple[Payload, ...]]:
    """With new names, for a job that replaces one whose Secrets are yet to be collected."""
    fresh = tuple(p if p.is_stored else p._replace(name=new_name(holds(p.name))) for p in payloads)
    text = msgspec.json.encode(body).decode()
    for old, new in zip(payloads, fresh, strict=True):
        text = text.replace(old.name, new.name)
    return msgspec.json.decode(text), fresh
