"""The ends of running gangs, in the order in which a waiting gang may count on them."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, takewhile

from muster.core.cache.cache import Books, Holding, Tenure
from muster.core.cache.quota_tree import Account
from muster.core.model.gang import Gang
from muster.core.model.resources import Resources
from muster.core.placement.nodes import load, plus, room_for
from muster.core.planning.reservation import end_of

NEAREST_ENDS = 400  # other trees' gangs that are counted on, on either side of a time

Ending = tuple[float, str, Holding]  # with its time and its UID, by which it is sorted


def in_order(books: Books, holdings: Iterable[Holding]) -> list[Ending]:
    movable = (each for each in holdings if each.tenure is not Tenure.IMMOVABLE)
    return sorted((end_of(books, each).at, each.gang.uid, each) for each in movable)


def in_tree(books: Books, account: Account) -> list[Holding]:
    return [holding for leaf in account.root.leaves for holding in books.in_queue(leaf.name)]


def around(
    books: Books,
    account: Account,
    gang: Gang,
    at: float,
    before: float,
    relatives: Iterable[Ending],
) -> Iterator[Ending]:
    """What may give nodes to a gang that has its quota at that time, with its `relatives` to come.

    First come other trees' gangs that end just before then, since their nodes stand idle least.
    """
    accounts = books.tree.queues
    if len(account.root.leaves) == len(accounts):
        return iter(relatives)

    def is_stranger(holding: Holding) -> bool:
        theirs = accounts.get(holding.admission.queue)
        return theirs is None or theirs.root is not account.root

    def strangers(holdings: Iterator[Holding]) -> Iterator[Ending]:
        for each in filter(is_stranger, islice(holdings, NEAREST_ENDS)):
            if each.tenure is not Tenure.IMMOVABLE:
                yield end_of(books, each).at, each.gang.uid, each

    sooner = ((at, uid, each) for end, uid, each in strangers(books.due_by(at)) if end <= at)
    later = heapq.merge(relatives, strangers(books.due_after(at)))
    in_time = takewhile(lambda ending: ending[0] < before, chain(sooner, later))
    return _that_make_room(books, gang, in_time, is_stranger)


def _that_make_room(
    books: Books, gang: Gang, endings: Iterable[Ending], can_wait: Callable[[Holding], bool]
) -> Iterator[Ending]:
    """Those that can wait are put off until their node has room for a pod, which saves lifts."""
    site, floor = books.site, books.site.floor
    picky = any(role.constraints.anti_affinity or role.constraints.ports for role in gang.roles)
    if picky or floor.repellers or gang.namespace in site.allowances:
        yield from endings
        return
    wanted = [load(role.requests, 1) for role in gang.roles]
    rooms: dict[str, Resources] = {}
    put_off: dict[str, list[Holding]] = {}
    given = set[str]()
    for at, _, holding in endings:
        due = [] if can_wait(holding) else [holding]
        for pod in site.occupants_of(holding.gang):
            room = rooms.get(pod.node) or floor.berths[pod.node].free
            room = rooms[pod.node] = plus(room, load(pod.requests, pod.count))
            put_off.setdefault(pod.node, []).append(holding)
            if any(room_for(room, each) for each in wanted) and not floor.is_closed(pod.node):
                due += put_off.pop(pod.node)
        for each in due:
            if each.gang.uid not in given:
                given.add(each.gang.uid)
                yield at, each.gang.uid, each
