"""Reading and watching the jobs that are made of pods."""

import contextlib
from collections.abc import Collection
from typing import Any

from muster import keys
from muster.api.k8s.meta import Object, reader
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.cli.objects import objects
from muster.controller.state.composer import Composer
from muster.integrations.composed.compose import (
    Composed,
    compose_all,
    key_of_member,
    with_membership,
)
from muster.integrations.composed.job import ComposedJob
from muster.integrations.composed.key import key_of_workload
from muster.integrations.registry import COMPOSITIONS, PARENT_KINDS
from muster.integrations.statefulset.schema import StatefulSet
from muster.kube.client import Client
from muster.kube.errors import Forbidden, MissingCrds, UnmanagedKind
from muster.kube.informer import Informer
from muster.kube.resource import resource_of
from muster.kube.watch import Watch

MEMBERS = {"labelSelector": f"{kueue.MANAGED}=true"}
_HIDDEN = (Forbidden, MissingCrds, UnmanagedKind)


async def composed_jobs(client: Client) -> list[ComposedJob]:
    """Those of the client's namespace. Where there are none, this costs three short lists."""
    namespace = client.access.namespace
    with contextlib.suppress(*_HIDDEN):
        has_adopted = await objects(client, Workload, namespace, {"labelSelector": keys.ADOPTED})
        pods = await objects(client, Pod, namespace, {} if has_adopted else MEMBERS)
        # One that is scaled to zero is a job with no pods.
        queued = {"labelSelector": kueue.QUEUE}
        if pods or bool(await objects(client, StatefulSet, namespace, queued)):
            workloads = await objects(client, Workload, namespace)
            return (await compose(client, namespace, pods, workloads)).jobs
    return []


async def compose(
    client: Client, namespace: str, pods: Collection[Pod], workloads: Collection[Workload]
) -> Composed:
    """It lists the parents that these pods and Workloads have, as far as the user may."""
    found = (key_of_member(with_membership(COMPOSITIONS, pod)) for pod in pods)
    present = {key.kind for key in (*found, *map(key_of_workload, workloads)) if key}
    parents: list[Object] = []
    for kind in {each.parent for each in COMPOSITIONS if each.kind.COMPOSITION in present}:
        with contextlib.suppress(*_HIDDEN):
            parents += await objects(client, kind, namespace) if kind else ()
    return compose_all(COMPOSITIONS, pods, workloads, parents)


class ComposedWatches:
    """A `Composer` for one namespace, and the watches that keep these jobs in it up to date."""

    def __init__(self, client: Client, namespace: str, jobs: Collection[ComposedJob]) -> None:
        kinds: list[type[Object]] = [Pod, Workload, *PARENT_KINDS]
        self.informers: dict[type[Object], Informer[Any]] = {
            kind: Informer(resource_of(kind), reader(kind)) for kind in kinds
        }
        by_job = self.informers[Workload].index(lambda workload: workload.job_uid)
        self.composer = Composer(COMPOSITIONS, self.informers, by_job, shows_adopted=True)
        members = {} if any(job.is_adopted() for job in jobs) else MEMBERS
        needed = {Pod, Workload} | {type(job.parent) for job in jobs}
        self.watches = [
            Watch(client, self.informers[kind], namespace, members if kind is Pod else {})
            for kind in kinds
            if kind in needed
        ]
