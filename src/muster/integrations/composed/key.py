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
    uid: str = ""  # only if the job has the UID of its one pod, or of its parent

    @property
    def is_lone_pod(self) -> bool:
        return bool(self.uid) and not self.parent

    def new_uid(self, seed: str) -> str:
        """Half of it comes from the key, so that no label can claim a job of another key."""
        return self.uid or str(uuid.UUID(bytes=_digest("/".join(self)) + _digest(seed)))

    def owns(self, uid: str) -> bool:
        return uid == self.uid if self.uid else uid[:_KEY_PART] == self.new_uid("")[:_KEY_PART]


def key_of_workload(workload: Workload) -> JobKey | None:
    meta, uid = workload.metadata, workload.job_uid
    text = meta.annotations.get(keys.COMPOSED_OF)
    parts = decode_annotation(text, tuple[str, str, str]) if text else None
    owner = next((each for each in meta.owner_references if each.uid == uid), None)
    if owner and not parts:  # a single pod's needs no annotation, and Kueue's has none
        match owner.api_version, owner.kind:
            case "v1", "Pod":
                parts = owner.kind, owner.name, ""
            case "apps/v1", "StatefulSet":
                parts = owner.kind, owner.name, owner.name
    if not parts:
        return None
    key = JobKey(parts[0], meta.namespace, parts[1], parts[2], uid if owner else "")
    return key if key.owns(uid) else None


def _digest(text: str) -> bytes:
    return hashlib.blake2s(text.encode(), digest_size=8).digest()
