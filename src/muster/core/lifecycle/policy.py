"""What a kind of job does when things happen to its pods, and when it has succeeded."""

from collections.abc import Container
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from muster import defaults

MOST_PODS = 10_000
BRIEF_LINGER = 10.0  # seconds after a job's success, for its pods that are not at work


class Trigger(Enum):
    FAILED = auto()  # a pod failed, by its program's fault
    DISRUPTED = auto()  # a pod was lost, by its machine's fault or by somebody deleting it
    CRASHED = auto()  # the role's containers have been restarted `crash_limit` times in place
    PENDING = auto()  # a pod has been pending for the rule's whole delay
    ROLE_COMPLETED = auto()
    SPLIT = auto()  # some pods run, and too many of the rest cannot be scheduled
    PARTITION_FAILED = auto()  # a partition is over its `failure_limit` or its `crash_limit`
    PARTITION_TIMED_OUT = auto()


class Action(Enum):
    NOTHING = auto()
    RESTART_POD = auto()
    RESTART_PARTITION = auto()
    RESTART_ROLE = auto()
    RESTART_JOB = auto()
    COMPLETE = auto()
    FAIL = auto()
    TERMINATE = auto()
    ABORT = auto()  # like TERMINATE, but it can be resumed
    RESUME = auto()


class Budget(Enum):
    """What a restart for a program's fault is counted against."""

    RETRIES = auto()  # the job's `retry_limit`
    FAILURES = auto()  # the partition's `failure_limit`
    NONE = auto()


class Rule(Struct, frozen=True):
    """What to do on an event. With no rule, a disrupted pod is replaced and a failed one stays."""

    action: Action
    triggers: frozenset[Trigger] = frozenset()
    exit_codes: Container[int | None] = ()  # of a failed pod; None if it has none
    delay: float = 0.0  # the action is cancelled if the pod runs by then
    killed_worker: bool = False  # it also applies to a launcher whose worker a signal killed
    containers: tuple[str, ...] = ()  # whose exit codes count, if not the role's `container`
    budget: Budget = Budget.RETRIES
    precedence: int = 0  # if pods fail at once under different rules, the lowest is applied first
    name: str = ""  # for `JobState.rule`


class PodThreshold(Struct, frozen=True):
    """A number of pods that must have succeeded, or for `RolePolicy.after`, be ready."""

    count: int
    role: str | None = None  # None for all roles together
    first: bool = False  # only the role's first pod counts
    # With these it counts partitions of that size, in each of which so many pods must count.
    partition: int = 1
    of_each: int = 1


class PartitionPolicy(Struct, frozen=True):
    """For a role whose partitions each have their own course, as if each were a small job."""

    at_once: int  # pods; the others take their turns
    failure_limit: int | None = None  # the failed pods that it survives
    crash_limit: int | None = None  # it fails at this many restarts in place
    time_limit: float | None = None  # from its first pod
    shares_work: bool = False  # once a pod has succeeded, no work is left for a new one


class RolePolicy(Struct, frozen=True):
    name: str
    replicas: int
    minimum: int  # its part of the smallest gang that may start
    rules: tuple[Rule, ...] = ()  # tried before the job's; the first match wins
    container: str = ""  # whose exit code counts; by default the first
    crash_limit: int | None = None
    partition: int | None = None  # pods in a row that RESTART_PARTITION takes together
    # The role's pods are created only once these thresholds are met.
    after: tuple[PodThreshold, ...] = ()
    after_any: bool = False  # one of those thresholds is enough
    serves: bool = False  # its pods work only for the others, and may never end by themselves
    after_success: tuple[PodThreshold, ...] = ()  # like `after`, but to be ready is not enough
    each_partition: PartitionPolicy | None = None

    @property
    def at_once(self) -> int:
        """The most pods that it has at a time."""
        if self.each_partition is None:
            return self.replicas
        return self.replicas // (self.partition or 1) * self.each_partition.at_once


class Cleanup(Enum):
    """Which pods are deleted when the job ends."""

    NONE = auto()
    LIVE = auto()
    ALL = auto()


class JobPolicy(Struct, frozen=True):
    roles: tuple[RolePolicy, ...]
    rules: tuple[Rule, ...] = ()
    succeeds_early_at: tuple[
        PodThreshold, ...
    ] = ()  # it has succeeded as soon as any of these is met
    succeeds_finally_at: tuple[
        PodThreshold, ...
    ] = ()  # or, once every pod has ended, if all of these are
    succeeds_with_all: tuple[PodThreshold, ...] = ()  # or as soon as all of these are
    keeps_finished_roles: bool = False  # they do not run again when a machine's fault restarts it
    retry_limit: int | None = None  # it fails rather than take this many retries
    crash_limit: int | None = None  # it fails once restarts in place and retries add up to this
    shape: str = ""  # when this changes, the pods that were created before are replaced
    coupled: bool = False  # after an eviction even the pods that had succeeded run again
    # The pods meet at this role's first pod, and cannot outlive it. So they restart when it does.
    rendezvous_role: str | None = None
    # From the loss of a pod, for the others to notice, even if it is replaced sooner.
    time_to_notice: float = 0.0
    cleanup: Cleanup = Cleanup.LIVE
    linger: float = 0.0  # from its success until the pods that are still at work are cleaned up
    time_limit: float | None = None  # from its last start
    keep_for: float | None = None  # from its end until it is deleted
    # These two hold for one admission:
    signal_at: int | None = None  # when its programs are warned of the time limit
    requeues: bool = False  # at the limit it goes back in line, and does not fail

    @property
    def minimum(self) -> int:
        return sum(role.minimum for role in self.roles)

    def with_retries(self, retries: int) -> "JobPolicy":
        """Any program's failure restarts the whole job, whatever its kind would do."""
        restart = Rule(Action.RESTART_JOB, frozenset({Trigger.FAILED, Trigger.PARTITION_FAILED}))
        roles = tuple(replace(role, rules=(restart, *role.rules)) for role in self.roles)
        return replace(self, roles=roles, retry_limit=retries + 1)


class RecoveryConfig(Struct, frozen=True):
    """The controller's settings, in seconds where they are times."""

    # From when a node stops being ready until its pods are given up.
    lost_node: float = defaults.LOST_NODE_TIMEOUT
    # For an image or a Secret to turn up, while the job holds nodes.
    broken_manifest: float = defaults.BROKEN_MANIFEST_TIMEOUT
    confirm_failure: float = 60  # for a failed pod's peers to show that their machines are alive
    disruptions: int = defaults.MAX_DISRUPTIONS  # machines' faults that one job survives in a row
    crash_loop: int = defaults.CRASH_LOOP_LIMIT  # restarts in quick succession
