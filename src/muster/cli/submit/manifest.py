"""The objects in a user's files, checked as far as they can be without a cluster."""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from muster.api.documents import Document
from muster.api.k8s.meta import Json, reader
from muster.api.kueue import constants as kueue
from muster.api.podspec.slips import slips_in_spec
from muster.cli.errors import CommandError
from muster.cli.submit.payload import Payload
from muster.integrations.interface import GenericJob
from muster.integrations.registry import JOB_KIND_BY_NAME
from muster.kube.resource import Resource

_API_VERSION = r"([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?v[a-z0-9]+"


@dataclass(frozen=True)
class Item:
    """An object to create."""

    body: Json
    origin: str = ""  # its file and line
    payloads: tuple[Payload, ...] = dataclasses.field(
        default=(), repr=False
    )  # to be stored with a job

    @property
    def api_version(self) -> str:
        return str(self.body["apiVersion"])

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def kind(self) -> str:
        return str(self.body["kind"])

    @property
    def name(self) -> str:
        """Empty if the server is to make one up."""
        return str(self.body["metadata"].get("name") or "")

    @property
    def namespace(self) -> str:
        return str(self.body["metadata"].get("namespace") or "")

    @property
    def label(self) -> str:
        """The LocalQueue that it names."""
        return str((self.body["metadata"].get("labels") or {}).get(kueue.QUEUE) or "")

    @property
    def queue(self) -> str:
        """The job's queue, as the controller will read it."""
        if self.label or (kind := self.job_kind) is None:
            return self.label
        return reader(kind)(msgspec.json.encode(self.body)).queue_name()

    @property
    def job_kind(self) -> type[GenericJob] | None:
        return JOB_KIND_BY_NAME.get((self.api_version, self.kind))

    def merged(self, patch: Json) -> "Item":
        return dataclasses.replace(self, body=_merged(self.body, patch))

    def doubts(self) -> list[str]:
        return [text for spec in pod_specs(self.body) for text in slips_in_spec(spec).doubts]

    def __str__(self) -> str:
        what = f"{self.kind} {self.name or self.body['metadata']['generateName']}"
        return f"{self.origin}: {what}" if self.origin else what


class Resolved(NamedTuple):
    """An item with the resource and namespace in which it is to be created."""

    item: Item
    resource: Resource
    namespace: str  # empty for a kind that has none
    exists: bool = False  # an identical object is there, so it need not be created


def read_items(documents: Iterable[Document], source: str, queue: str | None) -> list[Item]:
    """Each batch Job is suspended. With `queue`, one that has no queue label gets that one."""
    items = []
    for body, line in documents:
        item = Item(body, f"{source}, line {line}")
        if error := header_error(body):
            raise CommandError(f"{item.origin}: {error}")
        if slips := [text for spec in pod_specs(body) for text in slips_in_spec(spec).errors]:
            raise CommandError(f"{item}: {slips[0]}")
        if (kind := item.job_kind) and (suspended := kind.suspension()):
            # Suspended here, since a webhook that would do it may not be running.
            queued = {"metadata": {"labels": {kueue.QUEUE: item.label or queue}}} if queue else {}
            item = item.merged(suspended | queued)
        items.append(item)
    if not items:
        raise CommandError(f"{source} holds no object; put a Job in it")
    return items


def header_error(body: Json) -> str:
    """What is wrong with its apiVersion, kind or metadata. Empty if nothing is."""
    for field, example in (("apiVersion", "batch/v1"), ("kind", "Job")):
        if not isinstance(body.get(field), str) or not body[field]:
            return f"this object has no {field}; add one, such as `{field}: {example}`"
    if not re.fullmatch(_API_VERSION, body["apiVersion"]):
        return f"apiVersion is {body['apiVersion'][:60]!r}; write one such as v1 or batch/v1"
    meta = body.get("metadata")
    if not isinstance(meta, dict) or not (meta.get("name") or meta.get("generateName")):
        return f"this {body['kind']} has no metadata.name; add it, or a metadata.generateName"
    for field in ("name", "generateName", "namespace"):
        if not isinstance(meta.get(field) or "", str):
            return f"metadata.{field} is not text; put it in quotes"
    for field in ("labels", "annotations"):
        if not isinstance(entries := meta.get(field) or {}, dict):
            return f"metadata.{field} is not a mapping; write each as `name: value`"
        if wrong := [name for name, value in entries.items() if not isinstance(value, str | None)]:
            return f"metadata.{field}[{wrong[0]}] is not text; put it in quotes"
    return ""


def pod_specs(value: object) -> Iterator[Json]:
    """Those of the templates in an object of any kind. They may be malformed."""
    if isinstance(value, dict) and "containers" in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from pod_specs(inner)


def _merged(body: Json, patch: Json) -> Json:
    """Merge recursively. A value that should be a mapping is left for the API server to reject."""
    merged = dict(body)
    for name, value in patch.items():
        if not isinstance(value, dict):
            merged[name] = value
        elif isinstance(inner := body.get(name) or {}, dict):
            merged[name] = _merged(inner, value)
    return merged
