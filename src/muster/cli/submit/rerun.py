"""A new job that is like an earlier one, live or deleted, as it was submitted."""

import msgspec

from muster import keys
from muster.api import upload
from muster.api.k8s.meta import Json, reader
from muster.api.kueue.constants import GATED_BY
from muster.cli.connection import is_local
from muster.cli.errors import CommandError
from muster.cli.lookup import handle
from muster.cli.past import find_job_or_record
from muster.cli.submit import host, naming, uploads
from muster.cli.submit.manifest import Item, pod_specs
from muster.cli.submit.payload import Payload, holds
from muster.cli.submit.sweeps import untied
from muster.controller.state.discovery import EXTERNAL, SHARED, unmanaged_kinds
from muster.history.records import JobRecord
from muster.integrations.interface import GenericJob
from muster.integrations.registry import COMPOSED_KINDS, KIND_BY_NAME, job_kinds
from muster.kube.client import Client
from muster.kube.informer import key_of
from muster.kube.resource import resource_of

_OF_THE_OLD_JOB = {
    *(each.key for each in keys.DEFINITIONS if each.written_by == "muster"),
    keys.LAST_CHECKPOINT,
    "kubectl.kubernetes.io/last-applied-configuration",
} - {keys.UPLOADS, keys.WORKDIR}
_SENT = {"workdir": "its --workdir", "secrets": "its secret values", "files": "its script or input"}


async def copy_of(client: Client, reference: str, name: str | None) -> Item:
    stored = await _stored(client, reference)
    kinds = job_kinds(await unmanaged_kinds(client, EXTERNAL | SHARED))
    if (kind := kinds.get((stored["apiVersion"], stored["kind"]))) is None:
        raise CommandError(f"the cluster no longer has the kind {stored['kind']}; install its CRD")
    job = reader(kind)(msgspec.json.encode(stored))
    sent = uploads.names_in(job.metadata.annotations)
    if job.metadata.annotations.get(GATED_BY) == upload.GATE:
        raise CommandError(f"{handle(job)} was never sent whole; submit it with `muster run`")
    if any(c.get("stdinOnce") for spec in pod_specs(stored["spec"]) for c in spec["containers"]):
        raise CommandError(
            f"{handle(job)} needs your terminal; start another with `muster run -it`"
        )
    if gone := [_SENT.get(holds(n), n) for n in sent if not await uploads.exists(client, n)]:
        raise CommandError(
            f"{handle(job)} cannot run again: {' and '.join(gone)} went when it was deleted. Submit"
            " it anew with `muster run`."
        )
    name = naming.successor(job.metadata.name) if name is None else naming.checked(name)
    item = Item(copied(job, stored, name), payloads=tuple(Payload(n, is_stored=True) for n in sent))
    if is_local(client.access) and keys.PORT in job.metadata.annotations:
        item = host.with_port(item, next(await host.ports(client)))
    return item.merged(job.suspension())


def copied(job: GenericJob, stored: Json, name: str) -> Json:
    """`stored` is the job's whole object, of which its model has only what muster reads."""
    written = job.as_submitted(stored)
    metadata = {"name": job.metadata.name} | {
        field: {
            k: v for k, v in written["metadata"].get(field, {}).items() if k not in _OF_THE_OLD_JOB
        }
        for field in ("labels", "annotations")
    }
    kind = {"apiVersion": job.API_VERSION, "kind": job.KIND}
    body = kind | {"metadata": untied(metadata), "spec": written["spec"]}
    pod_sets = () if job.unresolved() else job.pod_sets()
    return naming.renamed(body, name, [role.name for role in pod_sets])


async def _stored(client: Client, reference: str) -> Json:
    found = await find_job_or_record(client, reference)
    view = found.job if isinstance(found, JobRecord) else None
    kind = KIND_BY_NAME.get((view.api_version, view.kind)) if view else type(found)
    if kind in COMPOSED_KINDS:
        raise CommandError(f"{reference!r} is made of pods that others create; apply those again")
    if isinstance(found, GenericJob):
        return await client.get(resource_of(type(found)), key_of(found), Json)
    if found.manifest is None:
        raise CommandError(f"the history has no manifest of {found.job.handle} that you may read")
    return {"apiVersion": found.job.api_version, "kind": found.job.kind} | found.manifest
