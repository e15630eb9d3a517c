"""The fields of a manifest that the cluster accepts, and that nothing will act on."""

import contextlib

import msgspec

from muster.api.errors import BadField
from muster.api.k8s.meta import Object, reader
from muster.api.schema import ignored_fields as unknown
from muster.cli.submit.checks import DRY
from muster.cli.submit.manifest import Item, Resolved
from muster.integrations.managed.job import ManagedJob
from muster.integrations.registry import DEFINED_KINDS
from muster.kube.client import Client
from muster.kube.errors import ApiError
from muster.kube.resource import PODS


async def ignored_fields(client: Client, resolved: Resolved) -> list[str]:
    stored = _read(resolved.item)
    if isinstance(stored, ManagedJob):
        return stored.ignored_fields() + await _in_templates(client, stored, resolved.namespace)
    return stored.ignored_fields() if stored else []


def _read(item: Item) -> Object | None:
    """None for a kind that muster does not read: the API server rejects unknown fields in those."""
    body = msgspec.json.encode(item.body)
    for kind in DEFINED_KINDS:
        if (item.group, item.kind) == (kind.group(), kind.KIND):
            return unknown.noting_reader(kind)(body)
    return reader(item.job_kind)(body) if item.job_kind else None


async def _in_templates(client: Client, job: ManagedJob, namespace: str) -> list[str]:
    """Find unknown fields in pod templates by a dry run, as only the API server knows them."""
    fields = []
    with contextlib.suppress(BadField):
        job.policy()
        for role, template in job.templates().items():
            pod = {"metadata": {"generateName": "muster-probe-"}, "spec": template.whole_spec()}
            try:
                await client.create(PODS, namespace, pod, DRY)
            except ApiError as error:
                fields += unknown.in_template(role, str(error))
    return fields
