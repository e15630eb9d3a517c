"""The request and response of a mutating admission webhook."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import msgspec

from muster.api.k8s.meta import Json, Model

_T = TypeVar("_T")
# For a webhook without which the request goes on, if muster does not answer.
OPTIONAL: Json = {"failurePolicy": "Ignore", "timeoutSeconds": 3}


class UserInfo(Model):
    username: str = ""


class Request(Model, Generic[_T]):
    uid: str
    object: _T
    old_object: _T | None = None
    namespace: str = ""
    user_info: UserInfo = msgspec.field(default_factory=UserInfo)


class Review(Model, Generic[_T]):
    request: Request[_T]


class Mutation(NamedTuple):
    changes: Sequence[Json]  # a JSON patch
    warnings: Sequence[str] = ()
    refusal: str = ""  # if this is given, the request is denied


def add(path: str, value: object) -> Json:
    """The step of a JSON patch that sets a field, whether it is there or not."""
    return {"op": "add", "path": path, "value": value}


def answer(uid: str, mutation: Mutation) -> Json:
    response: Json = {"uid": uid, "allowed": True, "warnings": mutation.warnings}
    if mutation.refusal:
        status = {"code": 422, "reason": "Invalid", "message": mutation.refusal}
        response |= {"allowed": False, "status": status}
    elif mutation.changes:
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(mutation.changes)}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
