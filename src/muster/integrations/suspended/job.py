"""The base of a kind that has `spec.suspend` and several pod templates, under another's CRD.

To start such a job, muster unsuspends it, and marks each template with its scheduling gate and its
labels. The spec stays plain JSON, so a patch that has to replace a list loses no field.
"""

import contextlib
import copy
from collections.abc import Collection, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec
from msgspec import field

from muster import keys
from muster.api.errors import BadField, abridged
from muster.api.k8s.malformed import DECODE_ERRORS
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json, Model, decode_annotation
from muster.api.k8s.patch import Patch, conditional, difference
from muster.api.k8s.pod import Pod, Template
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.check_reader import NO_KEYS, AddedKeys
from muster.api.kueue.workload import PodSet
from muster.core.model.admission import Admission
from muster.core.model.causes import Cause
from muster.core.model.gang import Counts, PodControl
from muster.core.workload.info import Outcome
from muster.core.workload.observed import DuePods, JobInfo, RunState
from muster.integrations.interface import GenericJob
from muster.integrations.suspended import marks, parts

Path = tuple[str | int, ...]  # from `spec`
_T = TypeVar("_T")


class Ending(NamedTuple):
    outcome: Outcome
    text: str = ""
    cause: Cause | None = None


class _Undo(Model):
    """What `start` added, and when. It is stored as JSON in the annotation `muster/undo`."""

    labels: dict[str, str] = field(default_factory=dict)
    started_at: float | None = None
    # For a job that Kueue started: the job's UID, and each pod set's template as it was before.
    uid: str = ""
    before_kueue: dict[str, marks.Injected] = field(default_factory=dict)


class SuspendedJob(GenericJob, kw_only=True):
    """A kind adds its `status`, and implements `pod_sets`, `template_paths`, `is_ready`,
    `has_stopped` and `ending`. If its spec has no templates, it overrides `marked` and `unmarked`.
    """

    # The `spec.managedBy` of its own controller. A job with any other is left alone.
    CONTROLLER: ClassVar[str] = ""
    # CEL for the list of all pod templates in `{spec}`. If a kind has none, its users cannot edit
    # the spec of a job that runs.
    TEMPLATES: ClassVar[str] = ""
    EXEMPT: ClassVar[str] = "false"  # CEL for a `{spec}` that muster never queues
    # Whether its own webhook refuses an edit of its templates while it runs.
    FIXED_WHILE_RUNNING: ClassVar[bool] = False

    spec: Json = field(default_factory=dict)

    def template_paths(self) -> Mapping[str, Path]:
        """Where the template of each pod set is, by the pod set's name. May raise `BadField`."""
        raise NotImplementedError

    def is_ready(self) -> bool:
        """Whether its controller says that all its pods are ready."""
        raise NotImplementedError

    def has_stopped(self) -> bool:
        """Of a suspended job: whether its controller is sure to create no more pods."""
        raise NotImplementedError

    def ending(self) -> Ending | None:
        raise NotImplementedError

    def needs(self) -> Counts:
        """The most pods of each pod set that it could still run at once. May raise `BadField`."""
        return {each.name: each.count for each in self.pod_sets()}

    def pods_due(self) -> DuePods:
        """A kind that creates some pods only once others run has fewer. May raise `BadField`."""
        count = sum(self.needs().values())
        return DuePods(count, count)

    def marked(self, labels: Mapping[str, str]) -> Json:
        """Its spec, with the gate, these labels and the pod set's name on every template."""
        spec = copy.deepcopy(self.spec)
        for role, template in self._templates_in(spec):
            marks.mark(template, {**labels, kueue.POD_SET: role})
        return spec

    def unmarked(self, labels: Collection[str]) -> Json:
        """The inverse of `marked`."""
        spec = copy.deepcopy(self.spec)
        for _, template in self._templates_in(spec):
            marks.unmark(template, {*labels, kueue.POD_SET})
        return spec

    def read_spec(self, model: type[_T]) -> _T:
        """The spec as its user wrote it, in the kind's own model. Raises `BadField`."""
        return decode_spec(self.as_written(), model)

    @per_version
    def as_written(self) -> Json:
        """The spec, with the changes of `start` undone."""
        if before := self._before_kueue():
            spec = copy.deepcopy(self.spec)
            for role, template in self._templates_in(spec):
                marks.restore(template, before.get(role, marks.Injected()))
            return spec
        labels = self.added_labels()
        return self.spec if labels is None else self.unmarked(labels)

    def undo_to(self, written: Iterable[PodSet], by_checks: Mapping[str, AddedKeys]) -> str:
        """The value of `muster/undo` for a job that Kueue started from these pod sets."""
        now = dict(self._templates_in(self.spec))
        before = {
            s.name: marks.injected(s.template, now[s.name], by_checks.get(s.name, NO_KEYS))
            for s in written
            if s.name in now
        }
        return msgspec.json.encode(_Undo(uid=self.metadata.uid, before_kueue=before)).decode()

    def added_labels(self) -> dict[str, str] | None:
        """Those that `start` put on its templates. None unless muster has started it."""
        return start.labels if (start := self._start()) else None

    @property
    def is_suspended(self) -> bool:
        return self.spec.get("suspend") is True

    @per_version
    def is_part(self) -> bool:
        """Whether it belongs to a larger job, with which it is charged."""
        if not (self.TEMPLATES and parts.has_whole(self.metadata)):
            return False
        try:
            templates = [decode_spec(each, Template) for _, each in self._templates_in(self.spec)]
        except BadField:
            return False
        return parts.is_part(self.metadata, templates, suspended=self.is_suspended)

    def queue_name(self) -> str:
        if self.is_part():
            return ""
        return self.queue_label() or grants.volcano_queue(self.metadata.annotations)

    def other_manager(self) -> str:
        manager = str(self.spec.get("managedBy") or self.CONTROLLER)
        return "" if manager == self.CONTROLLER else manager

    def pod_control(self) -> PodControl:
        """A job that Kueue started has no gate, unless Kueue placed it by topology."""
        is_gated = self.added_labels() is not None or self._has_kueues_gate()
        return PodControl.GATED if is_gated else PodControl.SUSPENDED

    def progress(self) -> JobInfo:
        run_state, needs, due = self.run_state(), dict[str, int](), None
        with contextlib.suppress(BadField):
            needs, due = dict(self.needs()), self.pods_due()
        if ended := self.ending() or self._failed_by_muster():
            return JobInfo(run_state, needs, False, ended.outcome, ended.text, cause=ended.cause)
        if run_state is not RunState.RUNNING:
            return JobInfo(run_state, needs, due=due)
        since = start.started_at if (start := self._start()) else None
        return JobInfo(run_state, needs, self.is_ready(), creating_since=since, due=due)

    def run_state(self) -> RunState:
        if not self.is_suspended:
            return RunState.RUNNING
        if not self.has_stopped():
            return RunState.STOPPING
        is_marked = self.added_labels() is not None or self._before_kueue()
        return RunState.STOPPED if is_marked else RunState.SUSPENDED

    def start(
        self, admission: Admission, labels: dict[str, str], attempt: int, now: float
    ) -> Patch:
        undo = msgspec.json.encode(_Undo(labels, now)).decode()
        return self._with(self.marked(labels) | {"suspend": False}, undo)

    def stop(self, now: float) -> Patch:
        return conditional(self, {"spec": {"suspend": True}})

    def reset(self) -> Patch:
        return self._with(self.as_written(), None)

    def without_gate(self) -> Patch | None:
        """The patch by which it goes on without muster. None if it needs none."""
        is_started = self.pod_control() is PodControl.GATED
        spec = self.as_written() if is_started or not self.is_part() else self.unmarked(())
        is_marked = is_started or (self.is_part() and spec != self.spec)
        return self._with(spec, None) if is_marked and not self.ending() else None

    def must_keep_gate(self) -> bool:
        """Whether it has a gate that only a restart of its pods could take off."""
        is_fixed = self.FIXED_WHILE_RUNNING and not (self.is_suspended or self.metadata.deleting)
        return is_fixed and self.without_gate() is not None

    def fail(self, message: str, now: float) -> Patch:
        """Its status is its own controller's, which knows no end of a job that is suspended."""
        return conditional(self, {"metadata": {"annotations": {keys.FAILED: message}}})

    def as_submitted(self, stored: Json) -> Json:
        return stored | {"spec": self.as_written()}

    def stray_pods(self, pods: Iterable[Pod]) -> list[Pod]:
        """Its own controller's pods belong to Jobs."""
        owners = ((pod, pod.metadata.controller) for pod in pods if pod.live)
        return [pod for pod, owner in owners if owner and owner.uid == self.metadata.uid]

    def rank_of(self, pod: Pod) -> str:
        return pod.metadata.labels.get(kueue.POD_SET, "")

    def _start(self) -> _Undo | None:
        undo = decode_annotation(self.metadata.annotations.get(keys.UNDO, ""), _Undo)
        # A copy of a job, such as the RayCluster of a RayJob, has the annotation too.
        return undo if undo and undo.labels.get(keys.JOB_UID) == self.metadata.uid else None

    def _before_kueue(self) -> Mapping[str, marks.Injected]:
        undo = decode_annotation(self.metadata.annotations.get(keys.UNDO, ""), _Undo)
        return undo.before_kueue if undo and undo.uid == self.metadata.uid else {}

    def _has_kueues_gate(self) -> bool:
        return any("schedulingGates" in each.pod_spec for each in self._before_kueue().values())

    def _failed_by_muster(self) -> Ending | None:
        text = self.is_suspended and self.metadata.annotations.get(keys.FAILED)
        return Ending(Outcome.FAILED, text, Cause.DEPENDENCY_FAILED) if text else None

    def _with(self, spec: Json, undo: str | None) -> Patch:
        metadata = {"annotations": {keys.UNDO: undo}}
        return conditional(self, {"metadata": metadata, "spec": difference(self.spec, spec)})

    def _templates_in(self, spec: Json) -> Iterable[tuple[str, Json]]:
        """Those that are there. A job that is malformed has none."""
        with contextlib.suppress(BadField):
            paths = self.template_paths().items()
            return [(role, found) for role, path in paths if (found := _at(spec, path))]
        return []


def decode_spec(spec: Json, model: type[_T]) -> _T:
    try:
        return msgspec.json.decode(msgspec.json.encode(spec), type=model)
    except DECODE_ERRORS as error:
        text = abridged(str(error)).replace("`$", "`$.spec")
        raise BadField(f"it is malformed: {text}; correct that field") from None


def _at(value: Any, path: Path) -> Json | None:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value if isinstance(value, dict) else None
