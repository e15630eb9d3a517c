"""A parent, such as a Deployment or a JobFlow, is no job. Its name stands for those it has made."""

import asyncio
import contextlib
from typing import NamedTuple

from msgspec import field

from muster.api.k8s.meta import Json, Meta, Model, Object, OwnerReference
from muster.api.kueue import constants as kueue
from muster.cli.lookup import KINDS, NoSuchJob, all_jobs, spellings
from muster.cli.objects import by_name
from muster.cli.terminal import counted
from muster.integrations.composed.job import ComposedJob
from muster.integrations.interface import GenericJob
from muster.integrations.registry import LABELLED_PARENTS, PARENT_KINDS
from muster.integrations.volcano.flows.cron_job import CronJob
from muster.integrations.volcano.flows.job_flow import JobFlow
from muster.kube.client import Client
from muster.kube.errors import Forbidden, NotFound
from muster.kube.resource import resource_of


class _BatchCronJob(Object):
    API_VERSION = "batch/v1"
    KIND = "CronJob"
    PLURAL = "cronjobs"
    SHORT_NAMES = ("cj",)


_KINDS: tuple[type[Object], ...] = (*PARENT_KINDS, JobFlow, CronJob, _BatchCronJob)


class _Statement(Model):
    phase: str = ""
    message: str = ""


class _Status(Model):
    """The two places in which these kinds say how they are."""

    state: _Statement = field(default_factory=_Statement)
    conditions: tuple[_Statement, ...] | Json | None = None  # a JobFlow's is a map, of its jobs

    def in_words(self) -> str:
        statements = (self.state, *(self.conditions if isinstance(self.conditions, tuple) else ()))
        said = (": ".join(filter(None, (each.phase, each.message))) for each in statements)
        return " / ".join(filter(None, said))


class Stored(Model):
    metadata: Meta
    status: _Status = field(default_factory=_Status)


class Parent(NamedTuple):
    kind: type[Object]
    stored: Stored
    jobs: list[GenericJob]

    def describe(self) -> str:
        meta, status = self.stored.metadata, self.stored.status
        jobs = counted(len(self.jobs), "job") if self.jobs else "no jobs"
        parts = [f"{self.kind.KIND} {meta.name} has {jobs} at present"]
        needs_label = self.kind in LABELLED_PARENTS.values()
        if needs_label and not self.jobs and not meta.labels.get(kueue.QUEUE):
            parts.append(f"it names no queue in the label {kueue.QUEUE}")
        elif said := status.in_words():
            parts.append(f"its status says {said}")
        elif not self.jobs:
            parts.append(f"see `kubectl describe {resource_of(self.kind)} {meta.name}`")
        return "; ".join(parts)


def parent_of(job: GenericJob) -> OwnerReference | None:
    if isinstance(job, ComposedJob) and job.parent:
        return job.parent.reference()
    return job.metadata.controller


async def find_parent(client: Client, reference: str) -> Parent | None:
    """None if `[KIND/]NAME` is no parent that the user may read, but may be a deleted job."""
    spelling, slash, name = reference.rpartition("/")
    kinds = [kind for kind in _KINDS if not slash or spelling.lower() in spellings(kind)]
    listed = await asyncio.gather(*(_named(client, kind, name) for kind in kinds))
    found = [(kind, each) for kind, named in zip(kinds, listed, strict=True) for each in named]
    if len(found) > 1:
        choices = " or ".join(f"{resource_of(kind)}/{name}" for kind, _ in found)
        raise NoSuchJob(f"no job is called {name!r}, but several parents are; write {choices}")
    if found:
        kind, stored = found[0]
        jobs = [job for job in await all_jobs(client) if _is_made_by(stored, job)]
        return Parent(kind, stored, sorted(jobs, key=lambda job: job.metadata.name))
    if kinds and slash and not any(spelling.lower() in spellings(kind) for kind in KINDS):
        where = f"in namespace {client.access.namespace}"
        raise NoSuchJob(f"there is no {kinds[0].KIND} {name!r} {where} that you may read")
    return None


def _is_made_by(parent: Stored, job: GenericJob) -> bool:
    maker = parent_of(job)
    return bool(maker and maker.uid == parent.metadata.uid and job.queue_name())


async def _named(client: Client, kind: type[Object], name: str) -> list[Stored]:
    with contextlib.suppress(Forbidden, NotFound):
        return await client.list(resource_of(kind), Stored, client.access.namespace, by_name(name))
    return []
