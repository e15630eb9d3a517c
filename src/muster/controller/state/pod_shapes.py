"""What the pods of each Workload will be, as dry runs and real pods have shown. It does no I/O.

One dry run answers for all the templates of a namespace that have the same digest. A refusal counts
only against the Workload that was asked about, since it may be for that job's command.
"""

import contextlib
import math
from collections.abc import Callable, Iterable
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.conditions import true_condition
from muster.api.kueue.workload import Workload
from muster.api.podspec.shape import ExpectedPod, PodShape, PodSize, shape_digest
from muster.core import reasons
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.integrations.interface import GenericJob

# In seconds:
MAX_AGE = 300.0  # after which an answer is asked for again, or forgotten if nobody uses it
SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 60.0  # between the dry runs of a shape that is refused
SETTLE = 2.0  # for the API server's own caches to learn of an edit
CONFIRMED_FOR = 3600.0
KEEP_ORDER_FOR = 1.0


class ShapeKey(NamedTuple):
    namespace: str
    kind: type[GenericJob] | None
    digest: bytes

    def __str__(self) -> str:
        return f"the dry run of a pod in {self.namespace}"


class Doubt(Enum):
    """Why a refused dry run need not mean that the real pod would be refused."""

    QUOTA = auto()  # a ResourceQuota is full for now
    IDENTITY = auto()  # a site's policy refused muster, and another controller creates the pods


class Refused(Struct, frozen=True):
    reason: WaitReason
    doubt: Doubt | None = None


class _Entry(Struct):
    users: dict[str, None] = {}  # Workloads, by UID
    shape: PodShape | None = None  # the last answer
    valid: bool = False  # nothing has been refused since that answer
    doubt: Doubt | None = None
    refusals: dict[str, WaitReason] = {}  # by Workload, the one that was asked longest ago first
    suspect: str = ""  # a Workload whose real pod was refused, and that is asked about next
    confirmed_until: float = -math.inf  # a real pod was refused, so a refusal is not doubted
    asked_at: float = -math.inf
    edited_at: float = -math.inf  # when something changed that bears on the answer
    refused_since: float = math.inf


class _User(Struct):
    version: object
    keys: dict[str, ShapeKey]  # by role
    corrections: dict[str, ExpectedPod] = {}  # by role, from its real pods
    corrected_at: float = 0.0


class PodShapes:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.on_change: Callable[[str], None] = lambda uid: None
        self.on_due: Callable[[ShapeKey], None] = lambda key: None
        self._clock = clock
        self._entries: dict[ShapeKey, _Entry] = {}
        self._by_namespace: dict[str, dict[ShapeKey, None]] = {}
        self._users: dict[str, _User] = {}
        # By namespace: since when each new Workload has waited for its own first answer, or for an
        # earlier one's. Otherwise a job of a known shape would pass one of a new shape.
        self._arrivals: dict[str, dict[str, float]] = {}

    def track(self, workload: Workload, job: GenericJob | None) -> None:
        meta, kind = workload.metadata, type(job) if job else None
        if true_condition(workload.status.conditions, "Finished"):
            self.forget(meta.uid)
            return
        version = meta.generation, kind
        if (old := self._users.get(meta.uid)) and old.version == version:
            return
        keys = _keys_of(workload, kind)
        self.forget(meta.uid)
        same = old and old.keys == keys and replace(old, version=version)
        self._users[meta.uid] = same or _User(version, keys)
        for key in keys.values():
            if (entry := self._entries.get(key)) is None:
                entry = self._entries[key] = _Entry()
                self._by_namespace.setdefault(key.namespace, {})[key] = None
            entry.users[meta.uid] = None
            if not entry.valid:
                self.on_due(key)
        must_wait = meta.namespace in self._arrivals or not self._is_answered(meta.uid)
        if must_wait and old is None and workload.status.admission is None:
            self._arrivals.setdefault(meta.namespace, {})[meta.uid] = self._clock()

    def forget(self, uid: str) -> None:
        user = self._users.pop(uid, None)
        for key in user.keys.values() if user else ():
            self._entries[key].users.pop(uid, None)
            self._entries[key].refusals.pop(uid, None)

    def expected(self, workload: Workload) -> dict[str, ExpectedPod]:
        """By role."""
        uid, namespace = workload.metadata.uid, workload.metadata.namespace
        if (user := self._users.get(uid)) is None:
            return {}
        if workload.status.admission is None and self._clock() >= user.corrected_at + MAX_AGE:
            # Otherwise it might stay too large to be admitted, and so to be corrected again.
            user.corrections, user.corrected_at = {}, 0.0
        found = {}
        for role, key in user.keys.items():
            pod = _expected(self._entries[key], uid)
            if real := user.corrections.get(role):
                shape = real.shape or pod.shape
                pod = replace(pod, shape=shape, size=real.size, provisional=shape is None)
            if uid in self._arrivals.get(namespace, ()):
                pod = replace(pod, reason=pod.reason or reasons.dry_run())
            found[role] = pod
        return found

    def malformed(self, uid: str) -> str:
        """Why the API server would never accept one of this Workload's pods, if so."""
        keys = self._users[uid].keys.values() if uid in self._users else ()
        refusals = filter(None, (self._entries[key].refusals.get(uid) for key in keys))
        return next((each.text for each in refusals if each.code is WaitCode.INVALID), "")

    def correct(self, uid: str, role: str, shape: PodShape | None, size: PodSize) -> None:
        """The real pods of a role are not as expected. `shape` is None if they do not show it."""
        user, now = self._users[uid], self._clock()
        known = user.corrections.get(role, ExpectedPod())
        user.corrections[role], user.corrected_at = ExpectedPod(shape or known.shape, size), now
        entry = self._entries[user.keys[role]]
        if shape and entry.doubt is Doubt.IDENTITY:  # no dry run will ever show it
            self._update(user.keys[role], lambda: _accept(entry, shape, uid))
        self._ask_again([user.keys[role]])
        self.on_change(uid)

    def keep_size(self, uid: str, role: str, size: PodSize) -> None:
        """The real pods are as expected. No later dry run can change what they are charged."""
        self._users[uid].corrections[role] = ExpectedPod(size=size)

    def confirm_refusal(self, uid: str) -> None:
        """A real pod of this Workload has been refused."""
        keys = self._users[uid].keys.values() if uid in self._users else ()
        for entry in map(self._entries.__getitem__, keys):
            entry.suspect, entry.confirmed_until = uid, self._clock() + CONFIRMED_FOR
        self._ask_again(keys)

    def invalidate(self, namespace: str = "") -> None:
        """Something that pods depend on was edited, in one namespace or for all of them."""
        self._ask_again(self._by_namespace.get(namespace, ()) if namespace else self._entries)

    def quota_freed(self, namespace: str) -> None:
        in_namespace = self._by_namespace.get(namespace, ())
        self._ask_again([key for key in in_namespace if _lacks_quota(self._entries[key])])

    def due_at(self, key: ShapeKey) -> float:
        """When this shape is to be asked about next."""
        entry = self._entries[key]
        if not entry.users:
            return entry.asked_at + MAX_AGE
        unanswered = not (entry.valid or entry.doubt) and len(entry.refusals) < len(entry.users)
        if unanswered or entry.asked_at <= entry.edited_at:
            return -math.inf
        if entry.asked_at < entry.edited_at + SETTLE:
            return entry.edited_at + SETTLE
        if entry.refusals or _lacks_quota(entry):
            refused_for = entry.asked_at - entry.refused_since
            return entry.asked_at + min(max(refused_for, SHORTEST_PAUSE), LONGEST_PAUSE)
        return entry.asked_at + MAX_AGE

    def next_to_ask(self, key: ShapeKey) -> tuple[str, str] | None:
        """A Workload of this shape, and its role. With none, the shape is forgotten."""
        entry = self._entries[key]
        if not entry.users:
            del self._entries[key], self._by_namespace[key.namespace][key]
            if not self._by_namespace[key.namespace]:
                del self._by_namespace[key.namespace]
            return None
        others = (uid for uid in entry.users if uid not in entry.refusals)
        unanswered = None if entry.valid or entry.doubt else next(others, None)
        suspect = entry.suspect if entry.suspect in entry.users else None
        uid = suspect or unanswered or next(iter(entry.refusals or entry.users))
        return uid, next(role for role, own in self._users[uid].keys.items() if own == key)

    def record(self, key: ShapeKey, uid: str, answer: PodShape | Refused, asked_at: float) -> None:
        entry = self._entries[key]
        entry.asked_at, entry.suspect = asked_at, "" if entry.suspect == uid else entry.suspect
        if isinstance(answer, PodShape):
            self._update(key, lambda: _accept(entry, answer, uid))
        elif uid in entry.users:
            self._update(key, lambda: _refuse(entry, answer, uid, asked_at))
        for each in entry.users:
            if 0 < self._users[each].corrected_at <= asked_at - MAX_AGE:
                self.on_change(each)

    def __contains__(self, key: ShapeKey) -> bool:
        return key in self._entries

    def arrivals_due_at(self) -> float:
        firsts = (next(iter(waiting.values())) for waiting in self._arrivals.values())
        return min(firsts, default=math.inf) + KEEP_ORDER_FOR

    def release_arrivals(self) -> None:
        """Let new Workloads get in line, in their order, as far as they have their answers."""
        for namespace, waiting in list(self._arrivals.items()):
            for uid, since in list(waiting.items()):
                if not self._is_answered(uid) and self._clock() < since + KEEP_ORDER_FOR:
                    break
                del waiting[uid]
                self.on_change(uid)
            if not waiting:
                del self._arrivals[namespace]

    def _is_answered(self, uid: str) -> bool:
        keys = self._users[uid].keys.values() if uid in self._users else ()
        entries = map(self._entries.__getitem__, keys)
        return all(each.valid or each.doubt or uid in each.refusals for each in entries)

    def _ask_again(self, keys: Iterable[ShapeKey]) -> None:
        for key in keys:
            entry = self._entries[key]
            entry.edited_at = self._clock()
            if not entry.users:
                entry.valid, entry.doubt = False, None
            self.on_due(key)

    def _update(self, key: ShapeKey, change: Callable[[], None]) -> None:
        """Make a change to an entry, and report the Workloads that now read differently."""
        entry = self._entries[key]
        before, refusals = _expected(entry, ""), dict(entry.refusals)
        change()
        everyone = _expected(entry, "") != before
        for uid in list(entry.users if everyone else refusals | entry.refusals):
            # A job of many roles is read again once, and not after each of its answers.
            differs = everyone or refusals.get(uid) != entry.refusals.get(uid)
            if differs and (not entry.valid or self._is_answered(uid)):
                self.on_change(uid)
        self.release_arrivals()


def _keys_of(workload: Workload, kind: type[GenericJob] | None) -> dict[str, ShapeKey]:
    keys, ids = {}, (workload.job_name, workload.job_uid)
    for each in workload.spec.pod_sets:
        with contextlib.suppress(BadField):  # the Workload waits as invalid
            digest = shape_digest(each.template, ids)
            keys[each.name] = ShapeKey(workload.metadata.namespace, kind, digest)
    return keys


def _expected(entry: _Entry, uid: str) -> ExpectedPod:
    unanswered = None if entry.valid or entry.doubt else reasons.dry_run()
    return ExpectedPod(
        entry.shape,
        provisional=entry.shape is None,
        may_be_refused=entry.doubt is Doubt.IDENTITY and not entry.valid,
        reason=entry.refusals.get(uid) or unanswered,
    )


def _accept(entry: _Entry, shape: PodShape, uid: str) -> None:
    if uid in entry.refusals:  # whatever refused it has probably let go of the others too
        entry.refusals.clear()
    entry.shape, entry.valid, entry.doubt = shape, True, None
    if not entry.refusals:
        entry.refused_since = math.inf


def _refuse(entry: _Entry, refused: Refused, uid: str, now: float) -> None:
    earlier = entry.refusals.pop(uid, None)
    entry.refused_since = min(entry.refused_since, now)
    # A known shape waits in line for its ResourceQuota, however often it has been refused.
    waits_in_line = refused.doubt is Doubt.QUOTA and entry.shape
    if refused.doubt and (waits_in_line or now >= entry.confirmed_until):
        entry.doubt = refused.doubt
        return
    # The first message is kept. One that differs each time would be rewritten for ever.
    is_repeated = earlier and entry.asked_at > entry.edited_at + 2 * SETTLE
    entry.refusals[uid] = earlier if earlier and is_repeated else refused.reason
    if not earlier:
        entry.valid, entry.doubt = False, None


def _lacks_quota(entry: _Entry) -> bool:
    refused = any(each.code is WaitCode.RESOURCE_QUOTA for each in entry.refusals.values())
    return refused or (entry.doubt is Doubt.QUOTA and not entry.valid)
