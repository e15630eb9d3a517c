"""Filling in what the Pod Security Standard `restricted` requires of a pod."""

import msgspec

from muster.api.k8s.meta import Json, Model
from muster.api.podspec.builder import ALL

UNPRIVILEGED: Json = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
_OF_THE_POD: Json = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}}
# The image may not know the user. PyTorch then fails for want of a name, and caches for a home.
_IDENTITY = {"HOME": "/tmp", "USER": "user"}


class _Context(Model):
    capabilities: Json | None = None
    run_as_user: int | None = None


class _Container(Model):
    security_context: _Context | None = None
    env: list[dict[str, object]] | None = None


class _Spec(Model):
    containers: list[_Container]
    init_containers: list[_Container] | None = None
    security_context: _Context | None = None


def is_well_formed(spec: Json) -> bool:
    """Whether the other functions can take it."""
    try:
        return bool(msgspec.convert(spec, _Spec).containers)
    except msgspec.ValidationError:
        return False


def users_in(spec: Json) -> set[int]:
    pod = msgspec.convert(spec, _Spec)
    contexts = (pod.security_context, *(each.security_context for each in pod.containers))
    return {each.run_as_user for each in contexts if each and each.run_as_user}


def restricted(spec: Json, user: int | None) -> Json:
    """The spec with the settings that it lacks. What it sets is kept, even if that is refused.

    A container that says nothing of its user runs as `user`, since its image's may be root.
    """
    context = spec.get("securityContext") or {}
    own = [each.get("securityContext") or {} for kind in ALL for each in spec.get(kind) or ()]
    added = {
        name: value
        for name, value in _OF_THE_POD.items()
        if name not in context and not all(name in each for each in own)
    }
    if _names_user(context):
        user = None
    elif user and not any(map(_names_user, own)):
        added["runAsUser"] = user  # for the containers that muster or a webhook adds, too
    containers = {
        kind: [_container(each, user) for each in spec[kind]] for kind in ALL if spec.get(kind)
    }
    return spec | containers | ({"securityContext": context | added} if added else {})


def _container(container: Json, user: int | None) -> Json:
    context = UNPRIVILEGED | (container.get("securityContext") or {})
    context["capabilities"] = UNPRIVILEGED["capabilities"] | (context["capabilities"] or {})
    if context.get("privileged"):  # the API server would call the two together malformed
        return container
    if not user or _names_user(context):
        return container | {"securityContext": context}
    env = container.get("env") or []
    named = [each.get("name") for each in env]
    identity = [{"name": k, "value": v} for k, v in _IDENTITY.items() if k not in named]
    return container | {"securityContext": context | {"runAsUser": user}, "env": identity + env}


def _names_user(context: Json) -> bool:
    return "runAsUser" in context or "runAsNonRoot" in context
