"""Kueue's memory of where each gang's last scan of the flavors stopped."""

from collections.abc import Callable

from msgspec.structs import replace

from benchmarks.kueue_parity.behaviours import swapped
from muster.core.cache.cache import Cache
from muster.core.model.constraints import Labels
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import Flavor, Queue, ResourceGroup
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination import flavor_assigner
from muster.core.nomination import search as gang_search
from muster.core.nomination.fit import Fit, FitMode, Need
from muster.core.nomination.flavor_assigner import FlavorAssignment
from muster.core.nomination.nomination import Nomination

_Bookmarks = dict[tuple[str, ResourceGroup], int]  # how many flavors each role has been through


class Scans:
    def __init__(self) -> None:
        self.bookmarks: dict[str, _Bookmarks] = {}  # by UID; empty once a scan reaches the end

    def nominate(
        self, gang: Gang, make: Callable[[], Nomination | WaitReason]
    ) -> Nomination | WaitReason:
        """What `make` gives if it goes on from the gang's bookmarks, which are then moved."""
        tries: list[tuple[FlavorAssignment | WaitReason, _Bookmarks]] = []

        def choose(
            cache: Cache,
            queue: Queue,
            roles: tuple[Role, ...],
            fit: Callable[[Need], Fit],
            _: object,
        ) -> FlavorAssignment | WaitReason:
            search = _Resumed(cache, queue, fit, frozenset())
            search.start, search.stops = self.bookmarks.get(gang.uid, {}), {}
            tries.append((search.run(roles), search.stops))
            return tries[-1][0]

        with swapped(gang_search, "assign_flavors", choose):
            result = make()
        chosen = result.flavors if isinstance(result, Nomination) and result.viable else tries[0][0]
        self.bookmarks[gang.uid] = next(stops for flavors, stops in tries if _same(flavors, chosen))
        return result


def _same(tried: FlavorAssignment | WaitReason, chosen: FlavorAssignment | WaitReason) -> bool:
    if isinstance(tried, FlavorAssignment) and isinstance(chosen, FlavorAssignment):
        return tried.admission is chosen.admission
    return tried is chosen


class _Resumed(flavor_assigner._Search):
    start: _Bookmarks
    stops: _Bookmarks
    _failed = False

    def _choose(
        self, role: Role, group: ResourceGroup, wanted: Resources, labels: Labels
    ) -> Flavor | WaitReason:
        rest = replace(group, flavors=group.flavors[self.start.get((role.name, group), 0) :])
        known = len(self._fits)
        flavor = super()._choose(role, rest, wanted, labels)
        fits = [fit for _, fit in self._fits[known:]]
        policy = self._queue.fungibility
        worst = min(fits, key=lambda fit: flavor_assigner._merit(fit, policy), default=None)
        if self._failed:
            return flavor
        if isinstance(flavor, WaitReason) or worst is None or worst.mode < FitMode.NO_VICTIMS:
            self._failed = True  # Kueue gives up here, and keeps nothing of this role
            for key in [key for key in self.stops if key[0] == role.name]:
                del self.stops[key]
        elif flavor_assigner._stops_search(worst, policy) and flavor.name != group.flavors[-1]:
            self.stops[role.name, group] = group.flavors.index(flavor.name) + 1
        return flavor
