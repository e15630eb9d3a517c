"""What dry runs have said of one shape of pod, and when to ask again. It does no I/O.

An answer counts for every Workload of the shape. A refusal counts only against the Workload that
was asked about, since it may be for that job's command.
"""

import math
from collections.abc import Iterable
from enum import Enum, auto

from msgspec import Struct

from muster.api.podspec.shape import ExpectedPod, PodShape
from muster.core import reasons
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode, WaitReason

# In seconds:
MAX_AGE = 300.0  # after which an answer is asked for again, or forgotten if nobody uses it
SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 60.0  # between the dry runs of a shape that is refused
SETTLE = 2.0  # for the API server's own caches to learn of an edit
CONFIRMED_FOR = 3600.0


class Doubt(Enum):
    """Why a refused dry run need not mean that the real pod would be refused."""

    QUOTA = auto()  # a ResourceQuota is full for now
    IDENTITY = auto()  # a site's policy refused muster, and another controller creates the pods


class Refused(Struct, frozen=True):
    reason: WaitReason
    doubt: Doubt | None = None
    least_usage: Resources = Resources()


class ShapeAnswers:
    """Workloads are named by their UIDs. A method that returns some gives those that it affects."""

    def __init__(self) -> None:
        self.doubt: Doubt | None = None
        self.refusals: dict[str, WaitReason] = {}  # the one that was asked about longest ago first
        self._others: dict[str, None] = {}  # the Workloads that have no refusal
        self._shape: PodShape | None = None  # the last answer
        self._least_usage = Resources()  # while there is none
        self._last_refusal: WaitReason | None = None
        self._valid = False  # no further Workload has been refused since
        self._suspect = ""  # a Workload whose real pod was refused, and that is asked about next
        self._confirmed_until = -math.inf  # until when refusals are not doubted
        self._asked_at = self._retried_at = self._edited_at = -math.inf
        self._refused_since = math.inf

    def __contains__(self, uid: str) -> bool:
        return uid in self._others or uid in self.refusals

    @property
    def in_use(self) -> bool:
        return bool(self._others or self.refusals)

    @property
    def is_answered(self) -> bool:
        return self._valid or self.doubt is not None

    @property
    def lacks_quota(self) -> bool:
        if self.doubt is Doubt.QUOTA and not self._valid:
            return True
        return any(each.code is WaitCode.RESOURCE_QUOTA for each in self.refusals.values())

    def add(self, uid: str) -> bool:
        """Returns whether a dry run may have become due."""
        self._others[uid] = None
        return not self._valid

    def discard(self, uid: str) -> None:
        self._others.pop(uid, None)
        self.refusals.pop(uid, None)

    def expected(self, uid: str = "") -> ExpectedPod:
        return ExpectedPod(
            self._shape,
            provisional=self._shape is None,
            may_be_refused=self.doubt is Doubt.IDENTITY and not self._valid,
            reason=self.refusals.get(uid) or (None if self.is_answered else reasons.dry_run()),
            least_usage=self._least_usage,
        )

    def invalidate(self, now: float) -> None:
        """An answer that is in use stands until the next, so that no job leaves its line."""
        self._edited_at = now
        if not self.in_use:
            self._valid, self.doubt = False, None

    def confirm_refusal(self, uid: str, now: float) -> None:
        self._suspect, self._confirmed_until, self._edited_at = uid, now + CONFIRMED_FOR, now

    def next_question(self) -> tuple[float, str]:
        """When to ask next, and about which Workload. With none, when the answer may be dropped."""
        if self._suspect in self:
            return -math.inf, self._suspect
        questions = []
        if self._others:
            pause = self._pause() if self.doubt is Doubt.QUOTA and not self._valid else MAX_AGE
            due = self._due_after(self._asked_at, pause) if self.is_answered else -math.inf
            questions.append((due, next(iter(self._others))))
        if self.refusals:
            due = self._due_after(self._retried_at, self._pause())
            questions.append((due, next(iter(self.refusals))))
        return min(questions, default=(self._asked_at + MAX_AGE, ""))

    def record(self, uid: str, answer: PodShape | Refused, asked_at: float) -> Iterable[str]:
        before, earlier = self.expected(), self.refusals.get(uid)
        if uid == self._suspect:
            self._suspect = ""
        if isinstance(answer, PodShape):
            affected = self._accept(uid, answer, asked_at)
        else:
            self._refuse(uid, answer, asked_at)
            affected = [uid] * (self.refusals.get(uid) != earlier)
        return [*affected, *(self._others if self.expected() != before else ())]

    def _accept(self, uid: str, shape: PodShape, now: float) -> list[str]:
        # Whatever refused this Workload has probably let go of the others too.
        freed = list(self.refusals) if uid in self.refusals else []
        for each in freed:
            self.discard(each)
            self.add(each)
        self._shape, self._valid, self.doubt, self._asked_at = shape, True, None, now
        if not self.refusals:
            self._refused_since = math.inf
        return freed

    def _refuse(self, uid: str, refused: Refused, now: float) -> None:
        if uid not in self:
            return
        earlier, self._refused_since = self.refusals.get(uid), min(self._refused_since, now)
        self.discard(uid)
        if self._shape is None:
            self._least_usage = refused.least_usage
        # A known shape waits in line for its ResourceQuota, however often it has been refused.
        waits_in_line = refused.doubt is Doubt.QUOTA and self._shape is not None
        if refused.doubt and (waits_in_line or now >= self._confirmed_until):
            self.doubt, self._asked_at = refused.doubt, now
            self.add(uid)
            return
        # A message that differs each time would be written again for ever, so a new one counts only
        # after an edit, if it is of another kind, or once it has come twice in a row.
        is_unedited = self._retried_at >= self._edited_at + SETTLE
        is_new, self._last_refusal = refused.reason != self._last_refusal, refused.reason
        stays = earlier and is_unedited and is_new and earlier.code is refused.reason.code
        self.refusals[uid] = earlier if earlier and stays else refused.reason
        self._retried_at = now
        if not earlier:
            self._valid, self.doubt = False, None

    def _pause(self) -> float:
        refused_for = max(self._asked_at, self._retried_at) - self._refused_since
        return min(max(refused_for, SHORTEST_PAUSE), LONGEST_PAUSE)

    def _due_after(self, asked_at: float, pause: float) -> float:
        if asked_at <= self._edited_at:
            return -math.inf
        settled_at = self._edited_at + SETTLE
        return min(asked_at + pause, settled_at if asked_at < settled_at else math.inf)
