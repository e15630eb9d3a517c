"""The part that all kinds of job share whose pods muster makes itself."""

from collections.abc import Callable, Mapping

import msgspec
from msgspec import Struct

from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import BadField, Json, Model
from muster.api.k8s.patch import Patch, conditional, difference
from muster.api.k8s.pod import Pod, Template
from muster.api.kueue.workload import PodSet
from muster.core.lifecycle import create_backoff, desired_pods, transitions
from muster.core.lifecycle.policy import MOST_PODS, Cleanup, Rules
from muster.core.lifecycle.state import Ending, Life, Phase, Seat
from muster.core.model.admission import Admission
from muster.core.model.gang import Counts
from muster.core.workload.info import Outcome
from muster.core.workload.observed import RunState
from muster.integrations.interface import GenericJob, Progress
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed.status import StoredLife, read_life, store_life

Keys = Callable[[], tuple[str, str]]  # makes an SSH key pair: private, then public


class Fixture(Struct, frozen=True):
    """Something that pods need, such as a Service. It is made before them, and the job owns it."""

    plural: str
    body: Json  # with apiVersion, kind and metadata.name
    once: bool = False  # it holds something that cannot be made twice alike, and is never updated
    outlasts: bool = False  # it stays when the job ends, until the job is deleted
    edition: int = 0  # of one that is made once: it is replaced when this changes
    optional: bool = False  # the pods are made even if it is refused


class MadeStatus(Model, kw_only=True):
    muster: StoredLife = msgspec.field(default_factory=StoredLife)


class MadeJob(GenericJob, kw_only=True):
    """A kind implements the methods down to `render`, and narrows the type of `status`."""

    MAKES_PODS = True

    status: MadeStatus = msgspec.field(default_factory=MadeStatus)

    def read_rules(self) -> Rules:
        """Raises `BadField` if the job cannot be run as written, which makes it fail at once."""
        raise NotImplementedError

    def templates(self) -> Mapping[str, Template]:
        """By role, with all that its pods have in common: labels, and any added containers."""
        raise NotImplementedError

    def pod_name(self, seat: Seat) -> str:
        raise NotImplementedError

    def pod_maker(self, life: Life) -> Callable[[Seat], Json]:
        """Gives a pod's `metadata` and `spec`. Its name, owner and node are added afterwards."""
        raise NotImplementedError

    def fixtures(self, keys: Keys) -> list[Fixture]:
        """Only one that is made `once` may hold what `keys` gives."""
        raise NotImplementedError

    def render(self, life: Life, now: float) -> MadeStatus:
        """The status that shows this life, but for `muster`. `self.status` is the one before."""
        raise NotImplementedError

    def is_outdated(self, now: float) -> bool:
        """Whether its status needs writing though its life is as stored."""
        return False

    @per_version
    def rules(self) -> Rules:
        self.require_readable()
        rules = self.read_rules()
        if (pods := sum(role.replicas for role in rules.roles)) > MOST_PODS:
            raise BadField(
                f"it has {pods} pods, and a gang may have {MOST_PODS}; lower its replicas"
            )
        return rules

    def stated_time(self) -> float | None:
        return self.rules().time_limit

    @per_version
    def life(self) -> Life:
        return read_life(self.status.muster)

    def with_life(self, life: Life, now: float) -> Patch:
        status = msgspec.structs.replace(self.render(life, now), muster=store_life(life))
        changes = difference(msgspec.to_builtins(self.status), msgspec.to_builtins(status))
        return conditional(self, {"status": changes}, "status")

    @per_version
    def pod_sets(self) -> tuple[PodSet, ...]:
        roles = self.rules().roles  # first, for only sound templates can be added to
        templates = self.templates()
        return tuple(
            PodSet(
                templates[r.name], r.name, r.replicas, r.minimum if r.minimum < r.replicas else None
            )
            for r in roles
        )

    def progress(self) -> Progress:
        life, rules = self.life(), self._rules_or_none()
        outcome = None
        if life.phase is Phase.ENDED:
            outcome = Outcome.SUCCEEDED if life.ending is Ending.COMPLETED else Outcome.FAILED
        return Progress(
            RunState.RUNNING if life.started else RunState.SUSPENDED,
            desired_pods.needs(life, rules),
            desired_pods.is_ready(life, rules),
            outcome,
            life.message if outcome else "",
            eviction_request=life.setback,
            leaves_pods=rules.cleanup is Cleanup.NONE,
        )

    def start(self, admission: Admission, labels: dict[str, str], now: float) -> Patch:
        return self.with_life(transitions.start(self.life(), now), now)

    def stop(self, now: float) -> Patch:
        return self.with_life(transitions.stop(self.life()), now)

    def nodes_to_avoid(self, now: float) -> frozenset[str]:
        return transitions.shunned(self.life(), now) if self.status.muster.history else frozenset()

    def count_limits(self) -> Counts | None:
        return create_backoff.ceiling(self.life()) if self.status.muster.stall else None

    def rank_of(self, pod: Pod) -> str:
        seat = managed_pods.seat_of(pod)
        return f"{seat.role}-{seat.rank}" if seat else ""

    def _rules_or_none(self) -> Rules:
        try:
            return self.rules()
        except BadField:
            return Rules(())
