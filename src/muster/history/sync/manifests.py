"""The JSON of jobs, on its way to the database. An informer keeps only the fields that it reads."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import NoReturn

import msgspec

from muster.api.k8s.meta import Object, reader
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFound
from muster.kube.informer import key_of
from muster.kube.resource import resource_of

MOST_BYTES = 16 * 2**20
FOR_DELETED = 16 * 2**20  # more, for those that cannot be fetched later
PAUSE = 1.0


class Manifests:
    """Most come with a watch event. Those that did not, or that found no room, are fetched."""

    def __init__(self, on_fetched: Callable[[str], None]) -> None:
        self._on_fetched = on_fetched
        self._bodies: dict[str, bytes] = {}
        self._size = 0
        self._wanted: dict[str, GenericJob] = {}

    def __contains__(self, uid: str) -> bool:
        return uid in self._bodies

    def is_wanted(self, uid: str) -> bool:
        return uid in self._wanted

    def put(self, job: GenericJob, body: bytes, *, deleted: bool = False) -> None:
        self.pop(job.metadata.uid)
        if self._size < MOST_BYTES + FOR_DELETED * deleted:
            self._wanted.pop(job.metadata.uid, None)
            self._bodies[job.metadata.uid] = body
            self._size += len(body)
        else:
            self.want(job)

    def pop(self, uid: str) -> bytes | None:
        body = self._bodies.pop(uid, None)
        self._size -= len(body or b"")
        return body

    def want(self, job: GenericJob) -> None:
        if job.is_stored() and job.metadata.uid not in self._bodies:
            self._wanted[job.metadata.uid] = job

    def forget(self, uid: str) -> None:
        self.pop(uid)
        self._wanted.pop(uid, None)

    async def fetch(self, client: Client) -> NoReturn:
        """One at a time, which is little load on the API server."""
        while True:
            while self._wanted and self._size < MOST_BYTES:
                uid, job = next(reversed(self._wanted.items()))
                try:
                    body = await _read(client, job)
                except KubeError:
                    if self._wanted.pop(uid, None):  # so that it holds up no other
                        self._wanted = {uid: job} | self._wanted
                    break
                if self._wanted.pop(uid, None) and body:
                    self.put(job, body)
                    self._on_fetched(uid)
            await asyncio.sleep(PAUSE)


async def _read(client: Client, job: GenericJob) -> bytes | None:
    """None if the job is gone, even if another has its name."""
    with contextlib.suppress(NotFound):
        body = bytes(await client.get(resource_of(type(job)), key_of(job), msgspec.Raw))
        found = reader(Object)(body)
        return body if found.metadata.uid == job.metadata.uid else None
    return None
