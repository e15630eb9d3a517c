"""What the pods of each Workload will be, as dry runs and real pods have shown. It does no I/O.

One dry run answers for all the templates of a namespace that have the same digest.
"""

import contextlib
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.conditions import true_condition
from muster.api.kueue.workload import Workload
from muster.api.podspec import corrections
from muster.api.podspec.shape import ExpectedPod, PodShape, PodSize, shape_digest
from muster.controller.state.shape_answers import Doubt, Refused, ShapeAnswers
from muster.core import reasons
from muster.core.model.gang import PodControl
from muster.core.model.wait_reason import WaitCode
from muster.integrations.interface import GenericJob

KEEP_ORDER_FOR = 1.0  # seconds


class ShapeKey(NamedTuple):
    namespace: str
    kind: type[GenericJob] | None
    digest: bytes

    def __str__(self) -> str:
        return f"the dry run of a pod in {self.namespace}"


class _Tracked(Struct):
    version: object
    keys: dict[str, ShapeKey]  # by role
    real: dict[str, ExpectedPod] = {}  # by role: what its real pods have shown
    lasting: dict[str, ExpectedPod] = {}  # the part of that which outlasts an eviction
    from_real_pods: bool = False


class PodShapes:
    """Workloads are named by their UIDs."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.on_change: Callable[[str], None] = lambda uid: None
        self.on_due: Callable[[ShapeKey], None] = lambda key: None
        self._clock = clock
        self._answers: dict[str, dict[ShapeKey, ShapeAnswers]] = {}  # by namespace first
        self._tracked: dict[str, _Tracked] = {}
        # By namespace: until when each new Workload waits for its own first answer, or for an
        # earlier one's. Otherwise a job of a known shape would pass one of a new shape.
        self._arrivals: dict[str, dict[str, float]] = {}

    def track(self, workload: Workload, job: GenericJob | None) -> None:
        meta, kind = workload.metadata, type(job) if job else None
        old, version = self._tracked.get(meta.uid), (meta.generation, kind)
        if true_condition(workload.status.conditions, "Finished"):
            self.forget(meta.uid)
            return
        if old and (old.version == version or (old.from_real_pods and job is None)):
            return
        if job and job.POD_CONTROL is PodControl.COMPOSED:
            self._track_real(workload, version)
            return
        keys = _keys_of(workload, kind)
        # One that is refused is asked about anew after any edit, even of only its command.
        if old and old.keys == keys and not self.is_refused(meta.uid):
            old.version = version
            old.lasting = old.lasting if workload.is_admitted else {}
            return
        self.forget(meta.uid)
        stored = corrections.read(meta)
        self._tracked[meta.uid] = _Tracked(version, keys, dict(stored), stored)
        for key in keys.values():
            answers = self._answers.setdefault(key.namespace, {}).setdefault(key, ShapeAnswers())
            if answers.add(meta.uid):
                self.on_due(key)
        must_wait = meta.namespace in self._arrivals or not self._is_answered(meta.uid)
        if must_wait and old is None and workload.status.admission is None:
            self._arrivals.setdefault(meta.namespace, {})[meta.uid] = self._clock() + KEEP_ORDER_FOR

    def _track_real(self, workload: Workload, version: object) -> None:
        """Its templates were made from real pods, so there is nothing to ask."""
        self.forget(workload.metadata.uid)
        stored = corrections.read(workload.metadata)
        self._tracked[workload.metadata.uid] = _Tracked(version, {}, dict(stored), stored, True)

    def forget(self, uid: str) -> None:
        for answers in self._answers_for(uid):
            answers.discard(uid)
        self._tracked.pop(uid, None)

    def expected(self, workload: Workload) -> dict[str, ExpectedPod]:
        """By role."""
        uid, found = workload.metadata.uid, {}
        if (tracked := self._tracked.get(uid)) is None:
            return {}
        if not workload.is_admitted:
            tracked.real = dict(tracked.lasting)
        if tracked.from_real_pods:
            return _as_templates_say(workload, tracked.real)
        awaits_others = uid in self._arrivals.get(workload.metadata.namespace, ())
        for role, key in tracked.keys.items():
            pod = self[key].expected(uid)
            if real := tracked.real.get(role):
                shape = real.shape or pod.shape
                pod = replace(pod, shape=shape, size=real.size, provisional=shape is None)
            if awaits_others and not pod.reason:
                pod = replace(pod, reason=reasons.dry_run())
            found[role] = pod
        return found

    def malformed(self, uid: str) -> str:
        """Why the API server would never accept one of this Workload's pods, if so."""
        refusals = filter(None, (each.refusals.get(uid) for each in self._answers_for(uid)))
        return next((each.text for each in refusals if each.code is WaitCode.INVALID), "")

    def keep_size(self, uid: str, role: str, size: PodSize) -> None:
        """The real pods are as expected. No later dry run can change what they are charged."""
        self._tracked[uid].real[role] = ExpectedPod(size=size)

    def correct(
        self, uid: str, role: str, shape: PodShape | None, size: PodSize, *, lasting: bool
    ) -> None:
        """The real pods of a role are not as expected. `shape` is None if they do not show it."""
        tracked, key = self._tracked[uid], self._tracked[uid].keys.get(role)
        tracked.real[role] = ExpectedPod(shape or tracked.real.get(role, ExpectedPod()).shape, size)
        if lasting:
            tracked.lasting[role] = tracked.real[role]
        if key and shape and self[key].doubt is Doubt.IDENTITY:  # no dry run will ever show it
            self.record(key, uid, shape, self._clock())
        self._ask_again(filter(None, [key]))
        self.on_change(uid)

    def annotation(self, workload: Workload) -> str | None:
        """What the Workload's `muster/real-pods` should be."""
        tracked = self._tracked.get(workload.metadata.uid)
        return (
            corrections.render(tracked.lasting, workload.metadata.generation) if tracked else None
        )

    def confirm_refusal(self, uid: str) -> None:
        """A real pod of this Workload has been refused."""
        for key in self._keys(uid):
            self[key].confirm_refusal(uid, self._clock())
            self.on_due(key)

    def invalidate(self, namespace: str = "") -> None:
        """Something that pods depend on was edited, in one namespace or for all of them."""
        for each in [namespace] if namespace else self._answers:
            self._ask_again(self._answers.get(each, ()))

    def quota_freed(self, namespace: str) -> None:
        known = self._answers.get(namespace, {})
        self._ask_again(key for key, answers in known.items() if answers.lacks_quota)

    def __contains__(self, key: ShapeKey) -> bool:
        return key in self._answers.get(key.namespace, ())

    def __getitem__(self, key: ShapeKey) -> ShapeAnswers:
        return self._answers[key.namespace][key]

    def __delitem__(self, key: ShapeKey) -> None:
        del self._answers[key.namespace][key]
        if not self._answers[key.namespace]:
            del self._answers[key.namespace]

    def role_with(self, key: ShapeKey, uid: str) -> str:
        return next(role for role, own in self._tracked[uid].keys.items() if own == key)

    def record(self, key: ShapeKey, uid: str, answer: PodShape | Refused, asked_at: float) -> None:
        for each in self[key].record(uid, answer, asked_at):
            # A job of many roles is read again once, and not after each of its answers.
            if isinstance(answer, Refused) or self._is_answered(each):
                self.on_change(each)
        self.sync()

    def due_at(self) -> float:
        """When to `sync`."""
        firsts = (next(iter(waiting.values())) for waiting in self._arrivals.values())
        return min(firsts, default=math.inf)

    def sync(self) -> None:
        """Let new Workloads get in line, in their order, as far as they have their answers."""
        for namespace, waiting in list(self._arrivals.items()):
            while waiting:
                uid, until = next(iter(waiting.items()))
                if self._clock() < until and not self._is_answered(uid):
                    break
                del waiting[uid]
                self.on_change(uid)
            else:
                del self._arrivals[namespace]

    def _keys(self, uid: str) -> Iterable[ShapeKey]:
        return self._tracked[uid].keys.values() if uid in self._tracked else ()

    def _answers_for(self, uid: str) -> Iterable[ShapeAnswers]:
        return map(self.__getitem__, self._keys(uid))

    def _is_answered(self, uid: str) -> bool:
        return all(each.is_answered or uid in each.refusals for each in self._answers_for(uid))

    def is_refused(self, uid: str) -> bool:
        return any(uid in each.refusals for each in self._answers_for(uid))

    def _ask_again(self, keys: Iterable[ShapeKey]) -> None:
        for key in keys:
            self[key].invalidate(self._clock())
            self.on_due(key)


def _as_templates_say(workload: Workload, real: dict[str, ExpectedPod]) -> dict[str, ExpectedPod]:
    found = {}
    for each in workload.spec.pod_sets:
        with contextlib.suppress(BadField):  # the Workload waits as invalid
            pod = real.get(each.name, ExpectedPod())
            found[each.name] = replace(pod, shape=pod.shape or PodShape(each.template.pod_spec()))
    return found


def _keys_of(workload: Workload, kind: type[GenericJob] | None) -> dict[str, ShapeKey]:
    keys, ids = {}, (workload.job_name, workload.job_uid)
    for each in workload.spec.pod_sets:
        with contextlib.suppress(BadField):  # the Workload waits as invalid
            digest = shape_digest(each.template, ids)
            keys[each.name] = ShapeKey(workload.metadata.namespace, kind, digest)
    return keys
