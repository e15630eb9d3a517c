"""The `batch/v1` Job. Kubernetes creates its pods, and muster controls it by `spec.suspend`.

A running Job's template cannot change, so muster puts no node in it. It adds a scheduling gate and
the flavors, and later gives each pod its node.
"""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from msgspec import field

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.conditions import Condition, Conditions, find_condition, true_condition
from muster.api.k8s.index_ranges import read_spans
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json, Model, decode_annotation, moment, seconds
from muster.api.k8s.patch import Patch, conditional, difference
from muster.api.k8s.pod import BATCH_JOB_UID, Pod, Template
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.check_reader import NO_KEYS, AddedKeys
from muster.api.kueue.workload import PodSet
from muster.api.podspec.inject import (
    INJECTED_FIELDS,
    inject_placement,
    with_flavors,
    with_gate,
    with_update,
)
from muster.api.podspec.variables import with_distinct_variables
from muster.core.model.admission import Admission, Assignment
from muster.core.model.causes import Cause
from muster.core.model.gang import Counts, PodControl
from muster.core.model.ranks import RankLabel
from muster.core.workload.info import Outcome
from muster.core.workload.observed import JobInfo, RunState
from muster.integrations.interface import GenericJob, as_rank
from muster.integrations.managed.pod_failures import is_disrupted
from muster.integrations.suspended import parts

ROLE = kueue.MAIN
INDEX = "batch.kubernetes.io/job-completion-index"
JOB_CONTROLLER = "kubernetes.io/job-controller"
# The `podReplacementPolicy` of a queued Job. With any other, a replacement would run beside a
# terminating pod, and use more than the Job is charged for.
REPLACE_WHEN = "Failed"
_DISRUPTED = {"type": "DisruptionTarget", "status": "True"}
IGNORE_DISRUPTIONS = {"rules": [{"action": "Ignore", "onPodConditions": [_DISRUPTED]}]}
UNSPENT, SPENT, HALTED = "unspent", "spent", "halted"  # the values of `muster/once`
AWAITED, SUCCEEDED, FAILED = "Awaited", "Succeeded", "Failed"  # the values of `muster/verdict`
DEPENDENCY_FAILED = "DependencyFailed"  # the reason of a `Failed` condition that muster has set
_GENERATED_LABELS = ("controller-uid", "job-name", BATCH_JOB_UID, "batch.kubernetes.io/job-name")
_CAUSES = {"DeadlineExceeded": Cause.TIMED_OUT, DEPENDENCY_FAILED: Cause.DEPENDENCY_FAILED}
_VERDICTS = {SUCCEEDED: Outcome.SUCCEEDED, FAILED: Outcome.FAILED}


class JobSpec(Model):
    template: Template = field(default_factory=Template)
    suspend: bool = False
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    active_deadline_seconds: int | None = None
    manual_selector: bool = False
    managed_by: str = JOB_CONTROLLER
    pod_failure_policy: Json | None = None
    pod_replacement_policy: str = ""


class Uncounted(Model):
    succeeded: tuple[str, ...] = ()


class JobStatus(Model):
    conditions: tuple[Condition, ...] = ()
    start_time: datetime | None = None
    active: int = 0
    ready: int = 0
    succeeded: int = 0
    failed_indexes: str = ""  # such as `1,3-5`
    uncounted_terminated_pods: Uncounted = field(default_factory=Uncounted)


class _Shrunk(Model):
    """A partial admission: the parallelism that muster set, and the sizes that it replaced."""

    to: int
    parallelism: int
    completions: int | None = None


class _Undo(Model):
    """What `start` changed. It is stored as JSON in the annotation `muster/undo`."""

    pod_spec: Json = field(default_factory=dict)  # the injected fields' old values; None if absent
    labels: tuple[str, ...] = ()
    shrunk: _Shrunk | None = None
    annotations: tuple[str, ...] = ()


class Job(GenericJob):
    API_VERSION = "batch/v1"
    KIND = "Job"
    PLURAL = "jobs"
    TRACKING_FINALIZER = "batch.kubernetes.io/job-tracking"

    spec: JobSpec = field(default_factory=JobSpec)
    status: JobStatus = field(default_factory=JobStatus)

    def queue_name(self) -> str:
        if parts.is_part(self.metadata, [self.spec.template], suspended=self.spec.suspend):
            return ""
        template = self.spec.template.metadata
        annotated = grants.volcano_queue(self.metadata.annotations, template.annotations)
        return self.queue_label() or annotated

    def other_manager(self) -> str:
        return "" if self.spec.managed_by == JOB_CONTROLLER else self.spec.managed_by

    def pod_control(self) -> PodControl:
        """A Job that Kueue started has no gate, nor has one that muster 0.1.0 pinned."""
        is_gated = keys.UNDO in self.metadata.annotations and self.spec.template.is_gated()
        return PodControl.GATED if is_gated else PodControl.SUSPENDED

    def is_gated_part(self) -> bool:
        """Whether it has the gate from a job above it, as a RayJob's submitter has."""
        return parts.is_part(self.metadata, [self.spec.template], suspended=False)

    def has_independent_pods(self) -> bool:
        """An Indexed Job that runs all its indexes at once is taken to be one program's ranks."""
        spec = self.spec
        are_ranks = (
            spec.completion_mode == "Indexed" and (spec.completions or 0) <= spec.parallelism
        )
        return not are_ranks and self.survives_disruptions()

    def is_elastic(self) -> bool:
        """A Job that may be admitted in part has its parallelism set by muster."""
        return self.asks_to_be_elastic() and kueue.MIN_PARALLELISM not in self.metadata.annotations

    def count_limits(self) -> Counts | None:
        is_shrunk = keys.UNDO in self.metadata.annotations and self._undo().shrunk
        return {ROLE: self.spec.parallelism} if is_shrunk else None

    def stated_time(self) -> float | None:
        return self.spec.active_deadline_seconds

    def pod_sets(self) -> tuple[PodSet, ...]:
        spec = self.as_written()
        count = _max_pods(spec, ended=0)
        minimum = kueue.whole_number(self.metadata.annotations, kueue.MIN_PARALLELISM, "annotation")
        if self._completions_follow() and (
            spec.completion_mode != "Indexed" or spec.completions != spec.parallelism
        ):
            raise BadField(
                f"the annotation {kueue.COMPLETIONS_FOLLOW} needs an Indexed Job whose completions"
                " equal its parallelism; remove it"
            )
        template = with_distinct_variables(spec.template)
        return (PodSet(template, ROLE, count, minimum if minimum and minimum < count else None),)

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        return (RankLabel(INDEX),) if self.spec.completion_mode == "Indexed" else ()

    def progress(self) -> JobInfo:
        status, run_state = self.status, self._run_state()
        spec = self.spec if run_state is RunState.RUNNING else self.as_written()
        needs = {ROLE: self._pods_needed(spec)}
        uncounted = len(status.uncounted_terminated_pods.succeeded)
        whole = min(_max_pods(spec, ended=0), needs[ROLE] + self._ended())
        # Without this, past successes would keep it ready even if its next pod were always refused.
        has_no_pods = needs[ROLE] > 0 and not (status.active or uncounted)
        working = run_state is RunState.RUNNING and not has_no_pods
        ready = working and status.ready + self._ended() + uncounted >= whole
        verdict = self.metadata.annotations.get(keys.VERDICT)
        ended = self.ending()
        # A user can write a verdict too, so it counts only once the Job can create no more pods.
        if (ended or self.spec.suspend) and (outcome := _VERDICTS.get(verdict or "")):
            text = self.metadata.annotations.get(keys.VERDICT_TEXT, "")
            return JobInfo(run_state, needs, ready, outcome, text)
        if ended:
            outcome = Outcome.SUCCEEDED if ended.type == "Complete" else Outcome.FAILED
            message = ended.message or ended.reason
            cause = _CAUSES.get(ended.reason)
            return JobInfo(
                run_state, needs, ready, outcome, message, verdict == AWAITED, cause=cause
            )
        return JobInfo(run_state, needs, ready, creating_since=seconds(status.start_time) or None)

    def start(
        self, admission: Admission, labels: dict[str, str], attempt: int, now: float
    ) -> Patch:
        (assignment,) = admission.assignments
        before, labels = self.spec.template.whole_spec(), labels | {kueue.POD_SET: ROLE}
        metadata: Json = {"labels": labels}
        if before.get("nodeName"):  # the API server refuses a pod that has a node and a gate
            changes = difference(before, inject_placement(before, assignment.unpinned()))
            metadata = self._not_in_template(with_update(metadata, assignment))
        elif admission.awaits_nodes:  # the nodes that come may be of other flavors
            changes = difference(before, with_gate(before))
        else:
            changes = difference(before, with_gate(with_flavors(before, assignment)))
        undo = _Undo({name: before.get(name) for name in changes}, tuple(metadata["labels"]))
        undo.annotations = tuple(metadata.get("annotations", ()))
        template = {"metadata": metadata, "spec": changes}
        spec: Json = {"suspend": False, "template": template}
        if assignment.count < self._pods_needed(self.spec):
            undo.shrunk = _Shrunk(assignment.count, self.spec.parallelism, self.spec.completions)
            spec["parallelism"] = assignment.count
            if self._completions_follow():
                spec["completions"] = assignment.count
        annotations = {keys.UNDO: msgspec.json.encode(undo).decode()}
        if keys.ONCE in self.metadata.annotations:
            annotations[keys.ONCE] = SPENT
        else:
            spec["podReplacementPolicy"] = REPLACE_WHEN
        return conditional(self, {"metadata": {"annotations": annotations}, "spec": spec})

    def _not_in_template(self, metadata: Json) -> Json:
        """What its user wrote too must outlast `reset`."""
        own = msgspec.to_builtins(self.spec.template.metadata)
        return {
            part: {k: v for k, v in entries.items() if own.get(part, {}).get(k) != v}
            for part, entries in metadata.items()
        }

    def undo_to(self, written: PodSet, by_checks: AddedKeys = NO_KEYS) -> str:
        """The value of `muster/undo` for a Job that Kueue started from this pod set."""
        spec, before = self.spec, written.template.whole_spec()
        after = spec.template.whole_spec()
        added = spec.template.metadata.labels.keys() - written.template.metadata.labels.keys()
        undo = _Undo(
            {
                name: before.get(name)
                for name in INJECTED_FIELDS
                if before.get(name) != after.get(name)
            },
            tuple(sorted(key for key in added if key.startswith(f"{kueue.GROUP}/")))
            + by_checks.labels,
            annotations=by_checks.annotations,
        )
        if written.min_count and spec.parallelism < written.count:
            completions = written.count if self._completions_follow() else spec.completions
            undo.shrunk = _Shrunk(spec.parallelism, written.count, completions)
        return msgspec.json.encode(undo).decode()

    def stop(self, now: float) -> Patch:
        return conditional(self, {"spec": {"suspend": True}})

    def fail(self, message: str, now: float) -> Patch:
        """The API server accepts `Failed` only beside `FailureTarget` and a start time."""
        conditions = Conditions(self.status.conditions, 0, now)
        for kind in ("FailureTarget", "Failed"):
            conditions.set(kind, True, DEPENDENCY_FAILED, message)
        status = {"conditions": conditions.done(), "startTime": moment(now)}
        return conditional(self, {"status": msgspec.to_builtins(status)}, "status")

    def halt(self) -> Patch:
        """Suspend a Job that has `muster/once`, so that it never starts again."""
        never_started = self.metadata.annotations.get(keys.ONCE) == UNSPENT and self.spec.suspend
        metadata = {"annotations": {keys.ONCE: HALTED if never_started else SPENT}}
        return conditional(self, {"metadata": metadata, "spec": {"suspend": True}})

    def paused(self) -> bool:
        return self.spec.suspend and self.metadata.annotations.get(keys.ONCE, UNSPENT) != UNSPENT

    def survives_disruptions(self) -> bool:
        """False if it runs only once, is already failing, or has its user's `podFailurePolicy`."""
        return not (
            keys.ONCE in self.metadata.annotations
            or true_condition(self.status.conditions, "FailureTarget")
            or self.spec.pod_failure_policy not in (None, IGNORE_DISRUPTIONS)
        )

    def disrupted_pods(self, pods: Iterable[Pod]) -> list[Pod]:
        if not self.survives_disruptions():
            return []
        tracked = (pod for pod in pods if self.TRACKING_FINALIZER in pod.metadata.finalizers)
        return list(filter(is_disrupted, tracked))

    def ending(self) -> Condition | None:
        """The condition with which Kubernetes ended it, if it has ended."""
        conditions = self.status.conditions
        return true_condition(conditions, "Complete") or true_condition(conditions, "Failed")

    def reset(self) -> Patch:
        if self.status.start_time:  # the template cannot change while this is set
            return conditional(self, {"status": {"startTime": None}}, "status")
        written = self.as_written()
        template = {
            "metadata": {"labels": dict.fromkeys(self.added_labels())},
            "spec": difference(self.spec.template.whole_spec(), written.template.whole_spec()),
        }
        if added := self._undo().annotations:
            template["metadata"]["annotations"] = dict.fromkeys(added)
        spec = {"parallelism": written.parallelism, "completions": written.completions}
        metadata = {"annotations": {keys.UNDO: None}}
        return conditional(self, {"metadata": metadata, "spec": spec | {"template": template}})

    def as_submitted(self, stored: Json) -> Json:
        if keys.ONCE in self.metadata.annotations:
            raise BadField("it runs a ClearML task; enqueue that again in ClearML")
        written, added = self.as_written(), (*self.added_labels(), *_GENERATED_LABELS)

        def own(metadata: Json) -> Json:
            labels = {k: v for k, v in metadata.get("labels", {}).items() if k not in added}
            return metadata | {"labels": labels}

        template = written.template.as_pod()
        spec = stored["spec"] | {
            "template": template | {"metadata": own(template["metadata"])},
            "parallelism": written.parallelism,
            "completions": written.completions,
            "selector": None,
            "manualSelector": None,
        }
        spec = {name: value for name, value in spec.items() if value is not None}
        return stored | {"metadata": own(stored["metadata"]), "spec": spec}

    def without_gate(self, flavors: Assignment) -> Patch:
        """Put these flavors in place of the gate. It must be suspended, with no start time."""
        before, written = self.spec.template.whole_spec(), self.as_written().template.whole_spec()
        others = [{"name": name} for name in self.spec.template.pod_spec().other_gates]
        after = inject_placement(before, flavors) | {"schedulingGates": others or None}
        spec = {"template": {"spec": difference(before, after)}}
        if self.is_gated_part():
            return conditional(self, {"spec": spec})
        replaced = {n: written.get(n) for n in INJECTED_FIELDS if written.get(n) != after.get(n)}
        undo = msgspec.structs.replace(self._undo(), pod_spec=replaced)
        metadata = {"annotations": {keys.UNDO: msgspec.json.encode(undo).decode()}}
        return conditional(self, {"metadata": metadata, "spec": spec})

    def added_labels(self) -> tuple[str, ...]:
        """Those that `start` put on its template."""
        return self._undo().labels

    def pod_selector(self) -> str:
        if self.spec.manual_selector:
            return super().pod_selector()
        # Kubernetes' own label is also on the pods of a Job that muster did not start.
        return f"{BATCH_JOB_UID}={self.metadata.uid}"

    def rank_of(self, pod: Pod) -> str:
        return as_rank(pod.metadata.annotations.get(INDEX, ""))

    def _ended(self) -> int:
        """How many pods will not run again: those that succeeded, and the failed indexes."""
        return self.status.succeeded + sum(map(len, read_spans(self.status.failed_indexes)))

    def _pods_needed(self, spec: JobSpec) -> int:
        if spec.completions is None and self.status.succeeded:
            return self.status.active  # a work queue starts no more pods after a success
        return _max_pods(spec, self._ended())

    def _run_state(self) -> RunState:
        if not self.spec.suspend:
            return RunState.RUNNING
        suspended = find_condition(self.status.conditions, "Suspended")
        if self.status.active or (suspended and not suspended.holds):
            return RunState.STOPPING
        if self.status.start_time or keys.UNDO in self.metadata.annotations:
            return RunState.STOPPED
        return RunState.SUSPENDED

    def _undo(self) -> _Undo:
        return decode_annotation(self.metadata.annotations.get(keys.UNDO, "{}"), _Undo) or _Undo()

    @per_version
    def as_written(self) -> JobSpec:
        """The spec as its user wrote it, with the changes of `start` undone."""
        spec = self.spec
        if keys.UNDO not in self.metadata.annotations:
            return spec
        undo = self._undo()
        if originals := {k: v for k, v in undo.pod_spec.items() if k in INJECTED_FIELDS}:
            whole = spec.template.whole_spec() | originals
            template = spec.template.with_spec({k: v for k, v in whole.items() if v is not None})
            spec = msgspec.structs.replace(spec, template=template)
        if undo.shrunk and undo.shrunk.to == spec.parallelism:  # or its user has resized it since
            spec = msgspec.structs.replace(
                spec, parallelism=undo.shrunk.parallelism, completions=undo.shrunk.completions
            )
        return spec

    def _completions_follow(self) -> bool:
        return self.metadata.annotations.get(kueue.COMPLETIONS_FOLLOW, "").lower() == "true"


def _max_pods(spec: JobSpec, ended: int) -> int:
    """How many pods the Job can have at once, after `ended` have ended for good."""
    wanted = spec.parallelism if spec.completions is None else spec.completions
    return max(min(spec.parallelism, wanted - ended), 0)
