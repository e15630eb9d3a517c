"""Kueue's memory of where each gang's last scan of the flavors stopped."""

from collections.abc import Callable

from msgspec.structs import replace

from benchmarks.kueue_parity.habits import swapped
from muster.core.cache.cache import Cache
from muster.core.model.constraints import Labels
from muster.core.model.gang import Gang, Role
from muster.core.model.queues import Flavor, Queue, ResourceGroup
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitReason
from muster.core.scheduler import flavor_assigner, nominate
from muster.core.scheduler.fit import Grade, Mode, Need
from muster.core.scheduler.flavor_assigner import Choice
from muster.core.scheduler.nomination import Offer

_Bookmarks = dict[tuple[str, ResourceGroup], int]  # how many flavors each role has been through


class Scans:
    def __init__(self) -> None:
        self.bookmarks: dict[str, _Bookmarks] = {}  # by UID; empty once a scan reaches the end

    def offer(self, gang: Gang, make: Callable[[], Offer | WaitReason]) -> Offer | WaitReason:
        """What `make` gives if it goes on from the gang's bookmarks, which are then moved."""
        tries: list[tuple[Choice | WaitReason, _Bookmarks]] = []

        def choose(
            cache: Cache,
            queue: Queue,
            roles: tuple[Role, ...],
            grade: Callable[[Need], Grade],
            _: object,
        ) -> Choice | WaitReason:
            search = _Resumed(cache, queue, grade, frozenset())
            search.start, search.stops = self.bookmarks.get(gang.uid, {}), {}
            tries.append((search.run(roles), search.stops))
            return tries[-1][0]

        with swapped(nominate, "choose_flavors", choose):
            offer = make()
        chosen = offer.choice if isinstance(offer, Offer) and offer.viable else tries[0][0]
        self.bookmarks[gang.uid] = next(stops for choice, stops in tries if _same(choice, chosen))
        return offer


def _same(tried: Choice | WaitReason, chosen: Choice | WaitReason) -> bool:
    if isinstance(tried, Choice) and isinstance(chosen, Choice):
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
        graded = len(self._grades)
        flavor = super()._choose(role, rest, wanted, labels)
        grades = [grade for _, grade in self._grades[graded:]]
        policy = self._queue.fungibility
        worst = min(grades, key=lambda grade: flavor_assigner._merit(grade, policy), default=None)
        if self._failed:
            return flavor
        if isinstance(flavor, WaitReason) or worst is None or worst.mode < Mode.NO_VICTIMS:
            self._failed = True  # Kueue gives up here, and keeps nothing of this role
            for key in [key for key in self.stops if key[0] == role.name]:
                del self.stops[key]
        elif flavor_assigner._settles(worst, policy) and flavor.name != group.flavors[-1]:
            self.stops[role.name, group] = group.flavors.index(flavor.name) + 1
        return flavor
