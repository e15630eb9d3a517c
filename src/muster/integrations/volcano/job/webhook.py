"""Allowing an update of a Volcano Job that only respells an immutable field, as `1Gi` for `1024Mi`.

The CRD's rules compare text, since CEL cannot look into a pod template. So this webhook first puts
back the stored spelling of each field whose meaning is unchanged. The rules then refuse any real
change, and they apply whether or not the webhook answers.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

from muster.api.errors import BadField
from muster.api.k8s.admission_review import Mutation, Request
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.meta import Json, Model
from muster.api.podspec.canonical import canonical
from muster.integrations.integration import NamespaceQueues, Webhook
from muster.integrations.volcano.job.spec import DEFAULT_RETRIES, FIXED, FIXED_IN_TASKS
from muster.integrations.volcano.names import DEFAULT_QUEUE

_DEFAULTS: Json = {"queue": DEFAULT_QUEUE, "schedulerName": "volcano", "maxRetry": DEFAULT_RETRIES}
_DEFAULT_ITERATION = ("iteration", "all")


class _Job(Model):
    spec: Json


def _registration() -> Json:
    jobs = {"apiGroups": ["batch.volcano.sh"], "apiVersions": ["v1alpha1"], "resources": ["jobs"]}
    edits = "has(object.spec) && has(oldObject.spec) && object.spec != oldObject.spec"
    return {
        "name": "respelling.jobs.muster.local",
        "rules": [jobs | {"operations": ["UPDATE"]}],
        "matchConditions": [{"name": "edits-the-spec", "expression": edits}],
        "failurePolicy": "Ignore",
        "timeoutSeconds": 5,
    }


def restorations(old: Json, new: Json) -> Iterator[Json]:
    """The JSON patch that restores the old spellings.

    `new` is not yet validated, so may be anything.
    """
    yield from _restore("/spec", FIXED, old, new, _DEFAULTS)
    tasks = new.get("tasks")
    pairs = zip(old.get("tasks") or (), tasks if isinstance(tasks, list) else (), strict=False)
    for index, (before, after) in enumerate(pairs):
        if isinstance(after, dict):
            defaults = _DEFAULTS | {"name": f"default{index}"}
            yield from _restore(f"/spec/tasks/{index}", FIXED_IN_TASKS, before, after, defaults)


def _restore(
    path: str, fields: tuple[str, ...], old: Json, new: Json, defaults: Json
) -> Iterator[Json]:
    for name in fields:
        before, after, default = old.get(name), new.get(name), defaults.get(name)
        if before != after and _meaning(name, before, default) == _meaning(name, after, default):
            step = {"op": "remove"} if before is None else {"op": "add", "value": before}
            yield step | {"path": f"{path}/{name}"}


def _meaning(name: str, value: Any, default: object) -> object:
    match name, value:
        case "policies", list():
            return [_policy(each) for each in value] or None
        case "dependsOn", dict():
            return (
                canonical({k: v for k, v in value.items() if (k, v) != _DEFAULT_ITERATION}) or None
            )
        case "template" | "volumes", _:
            return canonical(value) or None
        case "plugins", _:  # a plugin with no arguments is still enabled
            return value or None
    return (value or default) if default else value


def _policy(policy: Any) -> object:
    """Go writes `10m` back as `10m0s`."""
    if isinstance(policy, dict) and isinstance(timeout := policy.get("timeout"), str):
        with contextlib.suppress(BadField):
            policy = policy | {"timeout": parse_duration(timeout or "0", "timeout") or None}
    return canonical(policy)


def _mutate(request: Request[_Job], _: NamespaceQueues) -> Mutation:
    old, new = request.old_object or request.object, request.object
    return Mutation(list(restorations(old.spec, new.spec)))


ON_UPDATE = Webhook("/volcano-updates", [_registration()], _Job, _mutate)
