"""Whose quota a borrowing queue is using.

The scheduler pools a cohort's quota, and records no lender. So a loan is put down to the nearest
cohort that can cover it: first to that cohort's own quota, then to the queues with the most idle.
"""

import contextlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from muster.api.errors import BadField
from muster.api.k8s import quantity
from muster.api.kueue.queues import ClusterQueue, Cohort
from muster.integrations.volcano.names import ROOT_QUEUE, queue_name
from muster.integrations.volcano.queue import Queue

UNASSIGNED = "unassigned capacity"  # what the nodes have beyond all that Volcano's Queues deserve
Slot = tuple[str, str]  # a flavor and a resource


class Account(NamedTuple):
    """One queue's or cohort's standing in one slot, in the core's units."""

    nominal: float
    used: float = 0
    lending_limit: float = math.inf


class Member(NamedTuple):
    name: str
    parent: str
    accounts: Mapping[Slot, Account]


class Loan(NamedTuple):
    slot: Slot
    lender: str
    borrower: str
    amount: float


def loans(members: Collection[Member]) -> Iterator[Loan]:
    by_name, children = {each.name: each for each in members}, defaultdict[str, list[str]](list)
    for each in members:
        by_name.setdefault(each.parent, Member(each.parent, "", {}))  # a cohort needs no object
    for each in by_name.values():
        if each.name:
            children[each.parent].append(each.name)
    top_down = list(children[""])
    for name in top_down:  # it grows as it is read, and never reaches a cycle
        top_down += children[name]
    borrowed = {slot for each in members for slot, a in each.accounts.items() if a.used > a.nominal}
    for slot in sorted(borrowed):
        yield from _loans_in(slot, [by_name[name] for name in reversed(top_down)])


def _loans_in(slot: Slot, bottom_up: Iterable[Member]) -> Iterator[Loan]:
    # What each member's subtree has idle, or with a minus sign still owes, by queue.
    unsettled = defaultdict[str, dict[str, float]](dict)
    for name, parent, accounts in bottom_up:
        nominal, used, limit = accounts.get(slot, Account(0))
        balances = unsettled[name] | {name: nominal - used}
        ranked = sorted(balances, key=lambda each: (each != name, -abs(balances[each]), each))
        lenders = [each for each in ranked if balances[each] > 0]
        for borrower in (each for each in ranked if balances[each] < 0):
            for lender in lenders:
                if amount := min(balances[lender], -balances[borrower]):
                    balances[lender] -= amount
                    balances[borrower] += amount
                    yield Loan(slot, lender, borrower, amount)
        for lender in lenders:
            balances[lender] = min(balances[lender], limit)
            limit -= balances[lender] if limit < math.inf else 0
        unsettled[parent] |= balances


def kueue_members(queues: Iterable[ClusterQueue], cohorts: Iterable[Cohort]) -> Iterator[Member]:
    def cohort_name(name: str) -> str:
        return name and f"cohort {name}"

    for queue in queues:
        yield Member(queue.metadata.name, cohort_name(queue.cohort), dict(_accounts(queue)))
    for cohort in cohorts:
        name, parent = cohort_name(cohort.metadata.name), cohort_name(cohort.spec.parent_name)
        yield Member(name, parent, dict(_accounts(cohort)))


def _accounts(owner: ClusterQueue | Cohort) -> Iterator[tuple[Slot, Account]]:
    reserved = owner.status.flavors_reservation if isinstance(owner, ClusterQueue) else ()
    used = {(f.name, each.name): each.total for f in reserved for each in f.resources}
    for flavor in (flavor for group in owner.spec.resource_groups for flavor in group.flavors):
        for quota in flavor.resources:
            slot, limit = (flavor.name, quota.name), quota.lending_limit
            with contextlib.suppress(BadField):  # it is inactive, and its reason says why
                account = Account(
                    quantity.parse(quota.nominal_quota, "nominalQuota", round_down=True),
                    quantity.parse(used.get(slot) or 0, "total"),
                    math.inf if limit is None else quantity.parse(limit, "lendingLimit"),
                )
                yield slot, account


def volcano_members(queues: Collection[Queue], capacity: Mapping[str, int]) -> Iterator[Member]:
    """A parent's `deserved` includes its children's, so only the rest is its own to lend."""

    def named(name: str) -> str:
        return UNASSIGNED if name == ROOT_QUEUE else queue_name(name)

    members, handed_down = [], defaultdict[str, Counter[str]](Counter)
    for queue in (each for each in queues if each.parent):
        with contextlib.suppress(BadField):
            used = quantity.parse_all(queue.status.allocated, "allocated")
            guarantee, deserved, _ = queue.spec.amounts(queue.status.muster.device_resources)
            deserved = deserved.at_least(guarantee)
            members.append(
                (named(queue.metadata.name), named(queue.parent), deserved, used, guarantee)
            )
            handed_down[named(queue.parent)].update(dict(deserved))
    for name, parent, deserved, used, guarantee in members:
        below = handed_down.get(name)
        accounts = {
            ("", each): Account(
                deserved[each] if below is None else max(deserved[each] - below[each], 0),
                used[each] if below is None else 0,
                deserved[each] - guarantee[each] if guarantee[each] else math.inf,
            )
            for each in {*deserved, *used}
        }
        yield Member(name, parent, accounts)
    spare = Counter(capacity) - handed_down[UNASSIGNED]
    yield Member(UNASSIGNED, "", {("", each): Account(amount) for each, amount in spare.items()})
