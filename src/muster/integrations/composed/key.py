"""What the pods of one job have in common, and the UID that such a job gets."""

import hashlib
import uuid
from typing import NamedTuple

from muster import keys
from muster.api.k8s.meta import decode_annotation
from muster.api.kueue.workload import Workload

_KEY_PART = len("00000000-0000-0000")


class JobKey(NamedTuple):
    """Jobs that have one name after each other have one key too."""

    kind: str  # the `COMPOSITION` of its class
    namespace: str
    name: str
    parent: str = ""  # the name of its parent object, if its kind has one
    uid: str = ""  # only if it is one pod, whose UID is the job's

    def new_uid(self, seed: str) -> str:
        """Half of it comes from the key, so that no label can claim a job of another key."""
        return self.uid or str(uuid.UUID(bytes=_digest("/".join(self)) + _digest(seed)))

    def owns(self, uid: str) -> bool:
        return uid == self.uid if self.uid else uid[:_KEY_PART] == self.new_uid("")[:_KEY_PART]


def key_of_workload(workload: Workload) -> JobKey | None:
    meta, owner = workload.metadata, workload.metadata.controller
    if owner and (owner.api_version, owner.kind) == ("v1", "Pod"):
        return JobKey(owner.kind, meta.namespace, owner.name, uid=owner.uid)
    text = meta.annotations.get(keys.COMPOSED_OF)
    if not (parts := text and decode_annotation(text, tuple[str, str, str])):
        return None
    key = JobKey(parts[0], meta.namespace, parts[1], parts[2])
    return key if key.owns(workload.job_uid) else None


def _digest(text: str) -> bytes:
    return hashlib.blake2s(text.encode(), digest_size=8).digest()
