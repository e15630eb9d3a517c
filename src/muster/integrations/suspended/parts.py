"""Telling the parts of a job, such as a JobSet's Jobs, from jobs in their own right.

A part is not queued, since the job above it is charged for its pods. Anybody can write an owner
reference, so that alone makes no part. A part must also be unable to run a pod by itself: either
it is suspended and names no queue, or it has muster's gate and the label of another job.

The rule is here twice: in Python for the controller, and in CEL for the API server.
"""

from collections.abc import Iterable

from muster import keys
from muster.api.k8s.meta import Meta
from muster.api.k8s.pod import Template
from muster.api.kueue import constants as kueue
from muster.api.kueue.expressions import names_a_queue
from muster.api.kueue.grants import volcano_queue

WHOLES = ["JobSet", "RayJob", "TrainJob"]  # the kinds that have parts


def has_whole(meta: Meta) -> bool:
    return meta.controller is not None and meta.controller.kind in WHOLES


def is_part(meta: Meta, templates: Iterable[Template], *, suspended: bool) -> bool:
    def is_held(template: Template) -> bool:
        job = template.metadata.labels.get(keys.JOB_UID)
        return template.is_gated() and job not in (None, meta.uid)

    is_idle = suspended and not (meta.labels.get(kueue.QUEUE) or volcano_queue(meta.annotations))
    return has_whole(meta) and (is_idle or all(map(is_held, templates)))


def is_part_cel(stored: str, templates: str) -> str:
    """`stored` is `object` or `oldObject`, and `templates` the list of its pod templates."""
    owners = f"{stored}.metadata.?ownerReferences.orValue([])"
    has_owner = f"{owners}.exists(r, r.?controller.orValue(false) && r.kind in {WHOLES})"
    is_idle = f"{stored}.spec.?suspend.orValue(false) && !{names_a_queue(stored)}"
    own = f"{stored}.metadata.?uid.orValue('')"
    is_held = f"{has_our_gate('t')} && {job_label('t')}.orValue({own}) != {own}"
    return f"({has_owner} && ({is_idle} || {templates}.all(t, {is_held})))"


def has_our_gate(pod: str) -> str:
    return f"{pod}.?spec.?schedulingGates.orValue([]).exists(g, g.name == '{keys.GATE}')"


def job_label(pod: str) -> str:
    return f"{pod}.?metadata.?labels[?'{keys.JOB_UID}']"
