"""The base class of managed jobs, which are the kinds whose pods muster creates itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, Self

import msgspec
from msgspec import Struct

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json, Model
from muster.api.k8s.patch import Patch, conditional, difference
from muster.api.k8s.pod import Pod, Template
from muster.api.kueue.workload import PodSet, Workload
from muster.core.lifecycle import create_backoff, desired_pods, sync, transitions
from muster.core.lifecycle.policy import MOST_PODS, Cleanup, JobPolicy
from muster.core.lifecycle.state import Ending, JobState, Phase, ReplicaId
from muster.core.model.admission import Admission
from muster.core.model.causes import Cause
from muster.core.model.gang import Counts, PodControl
from muster.core.model.gpus import claimed_gpus
from muster.core.model.queues import ANY_DEFAULT
from muster.core.model.ranks import Ranks
from muster.core.workload.info import Outcome
from muster.core.workload.observed import JobInfo, RunState
from muster.integrations.interface import GenericJob
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed.run_options import signalled_container
from muster.integrations.managed.status import MusterStatus, read_state, store_state

Keys = Callable[[], tuple[str, str]]  # makes an SSH key pair: private, then public


class Dependent(Struct, frozen=True):
    """An object that a job's pods need, such as a Service.

    It is created first, and the job owns it.
    """

    plural: str
    body: Json  # with apiVersion, kind and metadata.name
    once: bool = False  # it would come out differently each time, so it is never updated
    outlasts: bool = False  # it stays when the job ends, until the job is deleted
    generation: int = 0  # one that is created `once` is replaced when this changes
    optional: bool = False  # the pods are created even if the API server refuses it
    may_exist: bool = False  # one of its name that no controller owns is used as it is
    owned: bool = True  # otherwise it stays when the job is deleted
    unwanted: bool = False  # an earlier spec may have had it, so it is deleted if the job owns it


class ManagedStatus(Model, kw_only=True):
    muster: MusterStatus = msgspec.field(default_factory=MusterStatus)


class ManagedJob(GenericJob, kw_only=True):
    """A job whose pods muster creates, restarts and deletes.

    A kind implements `read_policy`, `templates`, `pod_name`, `pod_builder` and `render`, and
    narrows the type of `status`. This class derives the methods of `GenericJob` from those.
    """

    POD_CONTROL = PodControl.MANAGED
    DISCOVERED_ROLE: ClassVar[str] = ""  # the role whose running pods `discovery` lists
    SUSPEND_FIELD: ClassVar[str] = "spec.suspend"  # the one that `paused` goes by

    status: ManagedStatus = msgspec.field(default_factory=ManagedStatus)

    def read_policy(self) -> JobPolicy:
        """The job's roles, and its rules for restarting and ending.

        Raises `BadField` if the job cannot run as it is written, which makes it fail at once.
        """
        raise NotImplementedError

    def templates(self) -> Mapping[str, Template]:
        """Each role's template, with the labels and containers that muster adds to all its pods."""
        raise NotImplementedError

    def pod_name(self, replica: ReplicaId) -> str:
        raise NotImplementedError

    def pod_builder(self, state: JobState) -> Callable[[ReplicaId], Json]:
        """A function that gives a replica's `metadata` and `spec`.

        The controller adds the pod's name, owner and node afterwards.
        """
        raise NotImplementedError

    def dependents(self, ssh_keys: Keys) -> list[Dependent]:
        """The objects that its pods need. Only one that is created `once` may use `ssh_keys`."""
        return []

    def discovery(self, running: Sequence[int]) -> list[Dependent]:
        """More dependents, which are written again as the ranks that run come and go."""
        return []

    def render(self, state: JobState, now: float) -> ManagedStatus:
        """The kind's own status for this job state, without `muster`.

        `self.status` is the old one.
        """
        raise NotImplementedError

    def is_outdated(self, now: float) -> bool:
        """Whether the status needs writing even though the job state has not changed."""
        return False

    def found_state(self) -> JobState:
        """For a take-over: the job state that the incumbent's status shows."""
        return JobState()

    def found_suspended(self) -> bool:
        """For a take-over: whether its spec told the incumbent to remove its pods."""
        return False

    def found_pod_name(self, name: str) -> str:
        """For a take-over: muster's name for the pod to which the incumbent gave this name."""
        return name

    def as_written(self, workload: Workload) -> tuple[Self, Json]:
        """For a take-over: the job without what Kueue injected, and the patch to its spec."""
        return self, {}

    def queue_name(self) -> str:
        """Only muster would create its pods, so it is always in a queue."""
        return self.queue_label() or ANY_DEFAULT

    def could_be_volcanos(self) -> bool:
        return False

    @classmethod
    def suspension(cls) -> Json:
        return {}

    @per_version
    def policy(self) -> JobPolicy:
        """`read_policy`, checked and cached. Raises `BadField`."""
        self.require_readable()
        policy = self.read_policy()
        if (pods := sum(role.replicas for role in policy.roles)) > MOST_PODS:
            raise BadField(
                f"it has {pods} pods, and a gang may have {MOST_PODS}; lower its replicas"
            )
        retries = self.run_options().retries
        return policy if retries is None else policy.with_retries(retries)

    def check_run_options(self) -> None:
        super().check_run_options()
        for role in self.policy().roles if self.run_options().signal else ():
            main = signalled_container(self.templates()[role.name].whole_spec(), role)
            if main and not main.get("command"):
                raise BadField(
                    f"the annotation {keys.SIGNAL} needs the command of the container"
                    f" {main.get('name')} in {role.name}; write it, even if the image has one"
                )

    def stated_time(self) -> float | None:
        return self.policy().time_limit

    @per_version
    def state(self) -> JobState:
        return read_state(self.status.muster)

    def with_state(self, state: JobState, now: float) -> Patch:
        """The status patch that stores this job state."""
        status = msgspec.structs.replace(self.render(state, now), muster=store_state(state))
        changes = difference(msgspec.to_builtins(self.status), msgspec.to_builtins(status))
        return conditional(self, {"status": changes}, "status")

    @per_version
    def pod_sets(self) -> tuple[PodSet, ...]:
        roles = self.policy().roles  # this validates the templates, so it has to come first
        templates = self.templates()
        return tuple(
            PodSet(
                templates[role.name],
                role.name,
                role.at_once,
                role.minimum if role.minimum < role.at_once else None,
            )
            for role in roles
        )

    def sample_pod(self, pod_set: PodSet) -> Json:
        if pod_set.name not in self._roles_with_pods():  # it has been edited, or has no replicas
            return pod_set.template.as_pod()
        return self._sample_builder()(ReplicaId(pod_set.name, 0))

    @per_version
    def _roles_with_pods(self) -> frozenset[str]:
        return frozenset(each.name for each in self.pod_sets() if each.count)

    @per_version
    def _sample_builder(self) -> Callable[[ReplicaId], Json]:
        return self.pod_builder(self.state())

    def progress(self) -> JobInfo:
        state, policy = self.state(), self._policy_or_empty()
        outcome = None
        if state.phase is Phase.ENDED:
            outcome = Outcome.SUCCEEDED if state.ending is Ending.COMPLETED else Outcome.FAILED
        return JobInfo(
            RunState.RUNNING if state.started else RunState.SUSPENDED,
            desired_pods.needs(state, policy),
            desired_pods.is_ready(state, policy),
            outcome,
            state.message if outcome else "",
            eviction_request=state.eviction_request,
            leaves_pods=policy.cleanup is Cleanup.NONE,
            cause=_cause(state) if outcome is Outcome.FAILED else None,
        )

    def start(
        self, admission: Admission, labels: dict[str, str], attempt: int, now: float
    ) -> Patch:
        claimed = {a.role: n for a in admission.assignments if (n := claimed_gpus(a.devices))}
        state = msgspec.structs.replace(self.state(), claimed_gpus=claimed)
        return self.with_state(transitions.start(state, now, attempt), now)

    def stop(self, now: float) -> Patch:
        return self.with_state(transitions.stop(self.state()), now)

    def fail(self, message: str, now: float) -> Patch:
        return self.with_state(
            sync.fail(self.state(), {}, message, now, cause=Cause.DEPENDENCY_FAILED), now
        )

    def nodes_to_avoid(self, now: float) -> frozenset[str]:
        if not self.status.muster.history:
            return frozenset()
        return transitions.nodes_to_avoid(self.state(), now)

    def count_limits(self) -> Counts | None:
        return create_backoff.count_limits(self.state()) if self.status.muster.stall else None

    def ranks(self, role: str) -> Ranks | None:
        own = next((each for each in self._policy_or_empty().roles if each.name == role), None)
        if own is None or own.at_once < own.replicas:
            return None
        ended = (r.rank for r in self.state().succeeded | self.state().failed if r.role == role)
        return Ranks(own.replicas, frozenset(rank for rank in ended if rank < own.replicas))

    def rank_of(self, pod: Pod) -> str:
        replica = managed_pods.replica_of(pod)
        return self.rank_name(replica) if replica else ""

    def rank_name(self, replica: ReplicaId) -> str:
        return f"{replica.role}-{replica.rank}"

    def _policy_or_empty(self) -> JobPolicy:
        try:
            return self.policy()
        except BadField:
            return JobPolicy(())


def _cause(state: JobState) -> Cause | None:
    if state.cause is None and state.message == sync.OUT_OF_TIME:
        return Cause.TIMED_OUT  # earlier releases stored only the words
    return state.cause or (None if state.ending is Ending.FAILED else Cause.CANCELLED)
