"""The admin's template for tasks' pods: a Pod or a Job, as ClearML's k8s glue takes it."""

from collections.abc import Iterator

import msgspec
from msgspec import Struct, field

from muster.api.errors import BadField
from muster.api.k8s.meta import Json

_KEPT_OF_A_JOB = ("template", "activeDeadlineSeconds")


class _Meta(Struct):
    namespace: str | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Manifest(Struct):
    kind: str | None = None
    metadata: _Meta | None = None
    spec: Json | None = None


class _Named(Struct):
    name: str


class _Container(Struct):
    env: list[_Named] | None = None
    volume_mounts: list[Json] | None = field(default=None, name="volumeMounts")


class _Lists(Struct, rename="camel"):
    """The parts of a pod's spec that are merged, and so have to be of the right shape."""

    containers: list[_Container] | None = None
    init_containers: list[Json] | None = None
    volumes: list[Json] | None = None


class PodTemplate(Struct, frozen=True):
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    spec: Json = {}
    time_limit: int | None = None
    ignored: tuple[str, ...] = ()


def read_template(body: Json, source: str) -> PodTemplate:
    try:
        outer = inner = msgspec.convert(body, _Manifest)
        kind, spec = (outer.kind or "").lower(), outer.spec or {}
        if kind not in ("", "pod", "job"):
            raise BadField(f"{source}: kind is {outer.kind!r}; a template is a Pod or a Job")
        time_limit = None
        if "template" in spec:
            inner = msgspec.convert(spec["template"] or {}, _Manifest)
            time_limit = msgspec.convert(spec.get("activeDeadlineSeconds"), int | None)
        if inner.spec is None:
            raise BadField(f"{source}: it has no spec; put the pod's settings under `spec:`")
        msgspec.convert(inner.spec, _Lists)
    except msgspec.ValidationError as error:
        raise BadField(f"{source}: {error}; correct that field") from None
    first, second = outer.metadata or _Meta(), inner.metadata or _Meta()
    return PodTemplate(
        first.namespace or "",
        (first.labels or {}) | (second.labels or {}),
        (first.annotations or {}) | (second.annotations or {}),
        {name: value for name, value in inner.spec.items() if value is not None},
        time_limit,
        tuple(_ignored(body, inner.spec)),
    )


def _ignored(body: Json, pod: Json) -> Iterator[str]:
    """The fields that are left out of the Job. The API server never sees them, so cannot warn."""
    yield from (name for name in body if name not in ("apiVersion", "kind", "metadata", "spec"))
    if "template" in body["spec"]:
        for name, value in body["spec"].items():
            if name not in _KEPT_OF_A_JOB and (name, value) != ("backoffLimit", 0):
                yield f"spec.{name}"
    if pod.get("restartPolicy") not in (None, "Never"):
        yield "restartPolicy"
    first = (pod.get("containers") or [{}])[0]
    yield from (f"containers[0].{name}" for name in ("command", "args") if first.get(name))
