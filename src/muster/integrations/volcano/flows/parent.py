"""What CronJobs and JobFlows share: the Jobs that they create, and the plan of their next writes.

A Job is created under a name that follows from its parent, with a finalizer that stays until the
parent's status has recorded it. So at any moment either the Job or its record is there, and no
crash has it created twice.
"""

from collections.abc import Callable, Mapping, Sequence
from math import inf
from typing import NamedTuple

import msgspec

from muster import keys
from muster.api.errors import abridged
from muster.api.k8s.meta import Json, Model, Object
from muster.api.schema.ignored_fields import noting_reader
from muster.integrations.volcano.job.job import Job

JobReader = Callable[[Json], Job]
_read_job = noting_reader(Job)


class Obstacle(NamedTuple):
    """Why a Job that is due is not created."""

    reason: str
    text: str

    @classmethod
    def of(cls, reason: str, error: Exception) -> "Obstacle":
        return cls(reason, abridged(str(error)))


class Situation(NamedTuple):
    jobs: Mapping[str, Job]  # the parent's own, by name
    template_named: Callable[[str], Object | None]
    now: float
    refusal: Obstacle | None = None  # the API server's, of the Job that was just planned


class Plan(NamedTuple):
    """A Job is created first. The other writes wait until the status is stored."""

    status: Model
    create: Json | None = None
    release: Sequence[Job] = ()
    delete: Sequence[Job] = ()
    obstacle: Obstacle | None = None
    due_at: float = inf


class Parent(Object, kw_only=True):
    """A kind that creates Volcano Jobs."""

    status: Model = msgspec.field(default_factory=Model)

    def plan(self, situation: Situation) -> Plan:
        raise NotImplementedError

    def child(self, name: str, spec: Json, labels: Json, annotations: Json) -> Json:
        """The controller creates it, so nothing else of the metadata is the user's to choose."""
        owner = msgspec.to_builtins(self.reference())
        metadata = {
            "name": name,
            "namespace": self.metadata.namespace,
            "labels": labels,
            "annotations": {k: v for k, v in annotations.items() if k != keys.SUBMITTED_BY},
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
            "finalizers": [keys.UNRECORDED],
        }
        return {"apiVersion": Job.API_VERSION, "kind": Job.KIND, "metadata": metadata, "spec": spec}


def is_unrecorded(job: Job) -> bool:
    return keys.UNRECORDED in job.metadata.finalizers


def read_job(body: Json) -> Job:
    """Raises `BadField` if the Job would fail at once."""
    job = _read_job(msgspec.json.encode(body))
    job.pod_sets()
    return job
