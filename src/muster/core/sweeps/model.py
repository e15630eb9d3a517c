"""A job's place in an array, and what it depends on."""

from msgspec import Struct

from muster.core.workload.info import Outcome


class Member(Struct, frozen=True):
    """One job of an array."""

    array: str  # the array's ID
    name: str  # the array's name
    index: int = 0
    size: int = 0  # how many jobs the array has in all; 0 if it does not say
    limit: int | None = None  # how many of them may be admitted at once


class Dependency(Struct, frozen=True):
    target: str  # a job's UID, or an array's ID
    name: str  # for messages only
    must_succeed: bool


class JobFacts(Struct, frozen=True):
    """What the rules for arrays and dependencies need of a job, even of one that is gone."""

    uid: str
    namespace: str
    name: str
    created_at: float = 0.0
    member: Member | None = None
    outcome: Outcome | None = None
    dependencies: tuple[Dependency, ...] = ()  # none once it has been admitted, or has ended
    charged: bool = False
    pending: bool = False  # it would be in line, but for its array and its dependencies
