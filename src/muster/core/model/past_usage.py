"""Admission fair sharing: the order of a queue's local queues, by what each has used lately."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec import Struct
from msgspec.structs import replace

from muster import defaults
from muster.core.model.gang import Gang
from muster.core.model.resources import ONE, PODS, Resources, is_in_bytes, total

Consumed = Mapping[str, float]  # by resource: the decaying average of what was held, in whole units
DIGITS = 9  # after the point, as many as a quantity can store


class Scale(Struct, frozen=True):
    """How one queue turns consumed resources into a single figure."""

    weights: Mapping[str, float] = {}  # of each resource that the queue has quota for
    dominant: bool = False  # the largest weighted amount counts, and not the sum
    entry_penalty: float = 0.0  # the part of a gang's requests that its admission adds at once


class AdmissionFairSharing(Struct, frozen=True):
    """The settings. Times are in seconds."""

    half_life: float = defaults.USAGE_HALF_LIFE
    sampling_interval: float = defaults.USAGE_SAMPLING_INTERVAL
    resource_weights: Mapping[str, float] = {}

    def weight_of_last(self, seconds: float) -> float:
        """How much of the average comes from that much time. The rest is older."""
        return 1 - 0.5 ** (max(seconds, 0) / self.half_life) if self.half_life else 0.0

    def scale(self, available: Resources) -> Scale:
        """For a queue that can use this much.

        Bytes count only by their share or by a weight of their own. At a weight of 1 they would
        outweigh everything else.
        """
        penalty, given = self.weight_of_last(self.sampling_interval), self.resource_weights
        if given:
            weights = {name: given.get(name, float(not is_in_bytes(name))) for name in available}
        else:
            weights = {name: ONE / amount if amount else 0.0 for name, amount in available.items()}
        return Scale(weights, dominant=not given, entry_penalty=penalty)


class Standing(Struct, frozen=True):
    """All that decides a local queue's place among the others of its queue."""

    scale: Scale
    consumed: Consumed = {}
    weight: int = ONE

    @property
    def usage(self) -> float:
        """The smallest goes first."""
        weights = self.scale.weights
        parts = [amount * weights.get(name, 0) for name, amount in self.consumed.items()]
        used = max(parts, default=0) if self.scale.dominant else math.fsum(parts)
        return used * ONE / self.weight if self.weight else math.inf

    def after_admitting(self, requests: Resources) -> "Standing":
        charged = Resources({name: requests[name] for name in self.scale.weights})
        return replace(self, consumed=plus(self.consumed, charged, self.scale.entry_penalty))


def plus(consumed: Consumed, amounts: Resources, factor: float) -> Consumed:
    added = {name: consumed.get(name, 0) + n / ONE * factor for name, n in amounts.items()}
    return rounded({**consumed, **added})


def rounded(consumed: Consumed) -> Consumed:
    return {name: kept for name, amount in consumed.items() if (kept := round(amount, DIGITS))}


def requests_of(gang: Gang) -> Resources:
    return total(role.charge_for(role.count) + {PODS: ONE * role.count} for role in gang.roles)


def in_usage_order(
    local_queues: Iterable[tuple[Standing, Iterable[Gang]]],
    requests: Callable[[Gang], Resources] = requests_of,
) -> Iterator[Gang]:
    """The order in which a queue would admit these gangs now, given each local queue's in order.

    Each admission adds its entry penalty, so local queues that are level take turns.
    """
    heads: list[tuple[float, object, Gang, Standing, Iterator[Gang]]] = []

    def put_forward(standing: Standing, gangs: Iterator[Gang]) -> None:
        if gang := next(gangs, None):
            heapq.heappush(heads, (standing.usage, gang.rank, gang, standing, gangs))

    for standing, gangs in local_queues:
        put_forward(standing, iter(gangs))
    while heads:
        _, _, gang, standing, rest = heapq.heappop(heads)
        yield gang
        put_forward(standing.after_admitting(requests(gang)), rest)
