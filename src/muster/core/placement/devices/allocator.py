"""How many pods get their devices on one node, if kube-scheduler allocates them.

Like kube-scheduler, this gives each request the first devices that let the pod's other requests be
met too. The node's devices are numbered, and a set of them is a bit mask. So nodes that differ only
in what no request reads, such as serial numbers, ask the same questions and share the answers.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

MOST_PODS = 1024  # that are counted on one node
MOST_STEPS = 2000  # for one pod; after that it is taken not to fit


class Need(NamedTuple):
    """One choice of a request."""

    devices: int  # those that would do
    count: int  # type: ignore[assignment]
    constraints: tuple[int, ...] = ()  # positions in `Demand.alike`


class Demand(Struct, frozen=True, cache_hash=True):
    """What one pod asks of a node's devices."""

    requests: tuple[tuple[Need, ...], ...] = ()
    # For each `matchAttribute` constraint, the sets of devices that have the same value.
    alike: tuple[tuple[int, ...], ...] = ()
    reach: int = 0  # the devices that it may take, or keep others from by using up a counter


class Stock(Struct, frozen=True, cache_hash=True):
    """The devices that are not allocated."""

    free: int
    counters: tuple[int, ...] = ()  # what is left of each
    consumption: tuple[tuple[tuple[int, int], ...], ...] = ()  # by device: counter and amount

    def without(self, devices: int) -> "Stock":
        left = list(self.counters)
        for device in bits(devices & self.free) if left else ():
            for counter, amount in self.consumption[device]:
                left[counter] -= amount
        return Stock(self.free & ~devices, tuple(left), self.consumption)


Pending = tuple[tuple[Demand, int], ...]  # pods that are yet to get their devices, and how many


def bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


@lru_cache(maxsize=2**14)
def room(demand: Demand, stock: Stock, pending: Pending = ()) -> int:
    """How many more such pods fit. It is negative if some of the pending ones do not.

    Pods are bound in any order, and one that could use any device may take the only one that suits
    another. So each kind of pod must get its devices whether it comes first or last.
    """
    counts = dict(pending)
    ours = counts.get(demand, 0)
    most = _sure(demand, MOST_PODS, stock, counts) - ours
    rivals = [(d, n) for d, n in pending if d != demand and d.reach & demand.reach]

    def harms(more: int) -> bool:
        return any(_sure(d, n, stock, counts | {demand: ours + more}) < n for d, n in rivals)

    return bisect_left(range(1, most + 1), True, key=harms) if most > 0 and rivals else most


def all_fit(stock: Stock, pods: Mapping[Demand, int]) -> bool:
    return all(_sure(demand, n, stock, pods) == n for demand, n in pods.items())


@lru_cache(maxsize=2**14)
def allocate(demand: Demand, pods: int, stock: Stock) -> tuple[int, Stock]:
    """How many of the pods get their devices, and what they leave."""
    for done in range(pods):
        if (left := _Search(demand).run(stock)) is None:
            return done, stock
        if left == stock:
            break
        stock = left
    return pods, stock


def _sure(demand: Demand, pods: int, stock: Stock, others: Mapping[Demand, int]) -> int:
    """How many of the pods get their devices, both before the others and after them."""
    pods = allocate(demand, pods, stock)[0]
    for other, count in others.items():
        if other != demand:
            stock = allocate(other, count, stock)[1]
    return allocate(demand, pods, stock)[0]


_Partial = tuple[Stock, tuple[int, ...]]  # with the devices that each constraint still allows


class _Search:
    """A depth-first search for one pod's devices."""

    def __init__(self, demand: Demand) -> None:
        self._demand = demand
        self._steps = MOST_STEPS

    def run(self, stock: Stock) -> Stock | None:
        requests = self._demand.requests
        for choices in requests:
            if all((need.devices & stock.free).bit_count() < need.count for need in choices):
                return None
        stack = [iter([(stock, tuple(map(sum, self._demand.alike)))])]
        while stack:
            if (partial := next(stack[-1], None)) is None:
                stack.pop()
            elif len(stack) > len(requests):
                return partial[0]
            else:
                stack.append(self._ways(requests[len(stack) - 1], partial))
        return None

    def _ways(self, choices: tuple[Need, ...], partial: _Partial) -> Iterator[_Partial]:
        for need in choices:
            yield from self._take(need, need.count, need.devices, partial)

    def _take(self, need: Need, count: int, among: int, partial: _Partial) -> Iterator[_Partial]:
        if not count:
            yield partial
            return
        stock, allowed = partial
        among &= stock.free
        for constraint in need.constraints:
            among &= allowed[constraint]
        while among.bit_count() >= count and self._steps:
            self._steps -= 1
            device, among = among & -among, among & among - 1
            left = stock.without(device)
            if min(left.counters, default=0) >= 0:
                narrowed = list(allowed)
                for constraint in need.constraints:
                    (narrowed[constraint],) = (
                        each for each in self._demand.alike[constraint] if each & device
                    )
                yield from self._take(need, count - 1, among, (left, tuple(narrowed)))
