"""A pod's shape: what the API server makes of a template, with its plugins and webhooks."""

import hashlib
from collections.abc import Collection

import msgspec
from msgspec import Struct

from muster.api.k8s.meta import Json
from muster.api.k8s.pod import PodSpec, Template
from muster.core.model.constraints import Labels
from muster.core.model.gang import QuotaUsage
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode, WaitReason


class PodShape(Struct, frozen=True):
    spec: PodSpec
    labels: Labels = {}  # only those that the template lacks


class PodSize(Struct, frozen=True):
    requests: Resources
    quota_usage: QuotaUsage


class ExpectedPod(Struct, frozen=True):
    """What is known of the pods of one role. By default, they are as their template says."""

    shape: PodShape | None = None
    size: PodSize | None = None  # of its real pods, if that is not the shape's
    provisional: bool = False  # it has no shape yet, and the template stands in for one
    may_be_refused: bool = False
    reason: WaitReason | None = None  # why it cannot be admitted
    least_usage: Resources = Resources()  # what a full ResourceQuota has said that it would use

    @property
    def is_refused(self) -> bool:
        return self.reason is not None and self.reason.code is not WaitCode.DRY_RUN


def shape_digest(template: Template, job_ids: Collection[str]) -> bytes:
    """The same for templates that differ only as the jobs of a sweep do.

    That is in their commands, in the values of their variables, in the numbers of ports that are
    not the host's, and in labels and annotations that hold one of `job_ids`. A webhook may act on
    those too, which the real pods then show.
    Raises `BadField` if the template is malformed.
    """
    on_host = template.pod_spec().host_network
    spec, meta = template.whole_spec(), template.metadata
    for kind in ("containers", "initContainers"):
        spec[kind] = list(map(_without_arguments, spec.get(kind, ())))
        spec[kind] = spec[kind] if on_host else list(map(_without_port_numbers, spec[kind]))
    ignored = () if copies_labels(template) else job_ids
    marks = [
        {key: "" if value in ignored else value for key, value in each.items()}
        for each in (meta.labels, meta.annotations)
    ]
    return hashlib.blake2s(msgspec.json.encode([spec, marks]), digest_size=16).digest()


def copies_labels(template: Template) -> bool:
    """Whether it has `matchLabelKeys`, whose labels the API server copies into selectors."""
    return b"atchLabelKeys" in bytes(template.spec)


def _without_arguments(container: Json) -> Json:
    kept = container | {"command": None, "args": None}
    if isinstance(variables := container.get("env"), list):
        kept["env"] = [v | {"value": None} if isinstance(v, dict) else v for v in variables]
    return kept


def _without_port_numbers(container: Json) -> Json:
    """On the local cluster, each job has a port of its own."""
    ports = [port | {"containerPort": None} for port in container.get("ports") or ()]
    return container | {"ports": ports}
