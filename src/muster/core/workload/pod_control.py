"""Every decision about a Workload that depends on who creates its job's pods."""

from typing import Protocol

from muster.core.model.admission import Admission
from muster.core.model.gang import Counts, PodControl
from muster.core.workload import actions, elastic
from muster.core.workload.actions import Action
from muster.core.workload.info import WorkloadInfo
from muster.core.workload.observed import Drift, JobInfo, Observed, PodSummary, RunState


class ControlRules(Protocol):
    def is_running(self, job: JobInfo, info: WorkloadInfo) -> bool:
        """Whether an edit to the job has to be compared with an admission that is in use."""

    def has_outgrown(self, job: JobInfo, info: WorkloadInfo, charged: Counts) -> bool:
        """Whether it may create more pods than it is charged for, and so must be evicted."""

    def resize(
        self, observed: Observed, job: JobInfo, info: WorkloadInfo, admission: Admission
    ) -> Action | None:
        """The next action that brings the charge and the job's size together."""

    def blocking_nodes(self, observed: Observed, job: JobInfo) -> frozenset[str] | None:
        """The lost nodes for which it must be evicted. None if it can stay admitted."""

    def can_delete_pods(self) -> bool:
        """Whether muster can end it by deleting its pods, with nobody to create them again."""

    def may_have_unseen_pods(self, job: JobInfo) -> bool:
        """Of a job that has ended: whether the pod informer may lag behind its last pods."""

    def must_stop(self, job: JobInfo, pods: PodSummary) -> bool:
        """Of a job that has to give back its room: whether `Stop` has yet to be carried out."""
        return job.run_state is RunState.RUNNING

    def pods_to_leave(self, pods: PodSummary) -> int:
        """How many pods have to go before an evicted job's quota is free."""
        return pods.total


class _Managed(ControlRules):
    """Muster creates the pods, and only as many as the admission allows."""

    def is_running(self, job: JobInfo, info: WorkloadInfo) -> bool:
        return info.charged

    def has_outgrown(self, job: JobInfo, info: WorkloadInfo, charged: Counts) -> bool:
        return False

    def resize(
        self, observed: Observed, job: JobInfo, info: WorkloadInfo, admission: Admission
    ) -> Action | None:
        if assumed := observed.assumed_admission:
            # A smaller admission is written only once the surplus pods are gone.
            charged = assumed.counts(info.gang)
            return None if _has_surplus(observed, charged) else actions.Admit(assumed)
        # Pods that it no longer needs come off its admission. Otherwise a later scale-up could
        # use their quota without asking the scheduler.
        if (trimmed := admission.trimmed(info.gang)) != admission:
            return actions.Admit(trimmed)
        return None if _has_surplus(observed, job.needs) else _follow_size(job, info)

    def blocking_nodes(self, observed: Observed, job: JobInfo) -> frozenset[str] | None:
        return None if _has_surplus(observed, job.needs) else observed.lost_nodes

    def can_delete_pods(self) -> bool:
        return True

    def may_have_unseen_pods(self, job: JobInfo) -> bool:
        return False


class _Suspended(ControlRules):
    """Another controller creates the pods, for as long as the job is not suspended."""

    def is_running(self, job: JobInfo, info: WorkloadInfo) -> bool:
        return job.run_state is RunState.RUNNING

    def has_outgrown(self, job: JobInfo, info: WorkloadInfo, charged: Counts) -> bool:
        grown = any(count > charged.get(role, 0) for role, count in job.needs.items())
        return grown and job.run_state is RunState.RUNNING

    def resize(
        self, observed: Observed, job: JobInfo, info: WorkloadInfo, admission: Admission
    ) -> Action | None:
        if admission.awaits_nodes and observed.assumed_admission:
            return actions.Admit(observed.assumed_admission)
        return _shrink(observed, job, admission.counts(info.gang))

    def blocking_nodes(self, observed: Observed, job: JobInfo) -> frozenset[str] | None:
        """A node that cannot take its assumed pod matters only if a real pod is to go there."""
        if observed.pods.lost:
            return observed.pods.lost
        needs_a_node = job.run_state is RunState.SUSPENDED or observed.pods.unschedulable
        return observed.lost_nodes if needs_a_node else None

    def can_delete_pods(self) -> bool:
        return False

    def may_have_unseen_pods(self, job: JobInfo) -> bool:
        """Only a job that ran to its end has had all its pods counted by its controller."""
        return job.run_state is not RunState.RUNNING


class _Gated(_Suspended):
    """Muster lets through only the pods that the admission allows, each to its own node."""

    def has_outgrown(self, job: JobInfo, info: WorkloadInfo, charged: Counts) -> bool:
        return job.most_pods is None and super().has_outgrown(job, info, info.gang.counts)

    def resize(
        self, observed: Observed, job: JobInfo, info: WorkloadInfo, admission: Admission
    ) -> Action | None:
        pods = observed.pods
        if assumed := observed.assumed_admission:
            has_surplus = pods.total - pods.gated > sum(assumed.counts(info.gang).values())
            return None if has_surplus else actions.Admit(assumed)
        if job.most_pods is not None and job.run_state is RunState.RUNNING:
            return elastic.resize(job, pods, info, admission, job.most_pods)
        return _shrink(observed, job, info.gang.counts)

    def blocking_nodes(self, observed: Observed, job: JobInfo) -> frozenset[str] | None:
        """The ranks of one program start again together, or the others would fail for the loss."""
        can_go_on = job.independent_pods and job.vital_roles.isdisjoint(observed.pods.lost_roles)
        if observed.pods.lost and not can_go_on:
            return observed.pods.lost
        # An assumed pod stands for a real one, which the Job may no longer need.
        needs_a_node = observed.pods.gated or observed.pods.unschedulable
        return observed.lost_nodes if needs_a_node else None


class _Composed(_Gated):
    """Nothing holds back its pods but their gates, so the charge follows the pods as they come.

    Its gated pods use nothing. They stay through an eviction, and wait for the next admission.
    """

    def has_outgrown(self, job: JobInfo, info: WorkloadInfo, charged: Counts) -> bool:
        return False

    def resize(
        self, observed: Observed, job: JobInfo, info: WorkloadInfo, admission: Admission
    ) -> Action | None:
        ungated = observed.pods.ungated
        if assumed := observed.assumed_admission:
            return None if _exceeds(ungated, assumed.counts(info.gang)) else actions.Admit(assumed)
        # Its `min_resources` may be about to rise, which must not revive headroom that it gave up.
        is_edited = admission.headroom and job.drift is Drift.FIELDS
        if is_edited and (trimmed := admission.trimmed(info.gang)) != admission:
            return actions.Admit(trimmed)
        is_in_step = job.drift is not Drift.SIZE and job.needs == info.gang.counts
        if is_in_step or _exceeds(ungated, job.needs):
            return None
        # Before it grows, so that it asks the scheduler for the quota that it had given back.
        may_grow = job.drift is Drift.SIZE or _exceeds(job.needs, info.gang.counts)
        if may_grow and (trimmed := admission.trimmed(info.gang)) != admission:
            return actions.Admit(trimmed)
        return _follow_size(job, info)

    def blocking_nodes(self, observed: Observed, job: JobInfo) -> frozenset[str] | None:
        is_at_stake = job.irreplaceable and not observed.pods.gated
        return None if is_at_stake else super().blocking_nodes(observed, job)

    def can_delete_pods(self) -> bool:
        return True

    def may_have_unseen_pods(self, job: JobInfo) -> bool:
        return False

    def must_stop(self, job: JobInfo, pods: PodSummary) -> bool:
        return pods.any_ungated_staying

    def pods_to_leave(self, pods: PodSummary) -> int:
        return pods.total - pods.gated


_RULES: dict[PodControl, ControlRules] = {
    PodControl.MANAGED: _Managed(),
    PodControl.SUSPENDED: _Suspended(),
    PodControl.GATED: _Gated(),
    PodControl.COMPOSED: _Composed(),
}


def rules_for(info: WorkloadInfo) -> ControlRules:
    return _RULES[info.gang.control]


def _has_surplus(observed: Observed, wanted: Counts) -> bool:
    return _exceeds(observed.pods.live, wanted)


def _exceeds(counts: Counts, wanted: Counts) -> bool:
    return any(count > wanted.get(role, 0) for role, count in counts.items())


def _follow_size(job: JobInfo, info: WorkloadInfo) -> Action | None:
    if job.drift is Drift.SIZE:
        # `reclaimablePods` is subtracted from the spec's counts, so it is cleared first.
        counts = info.original_counts
        return actions.Resize(counts) if counts else actions.UpdateSpec()
    return actions.Resize(job.needs) if job.needs != info.gang.counts else None


def _shrink(observed: Observed, job: JobInfo, counts: Counts) -> Action | None:
    """Resize a running job that needs fewer pods than `counts`, once its surplus pods are gone."""
    shrunk = observed.pods.total <= sum(job.needs.values()) < sum(counts.values())
    return actions.Resize(job.needs) if shrunk and job.run_state is RunState.RUNNING else None
