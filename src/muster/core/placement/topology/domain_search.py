"""Giving each bundle a domain, and going back to try another if a later bundle finds no room."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from muster.core.model.topology import Path
from muster.core.placement.search_budget import SearchBudget
from muster.core.placement.topology.bundles import Bundle
from muster.core.placement.topology.draft import Draft, Placed
from muster.core.placement.topology.filling import by_counting, rounds
from muster.core.placement.topology.groups import NO_TOPOLOGY

MOST_TRIES = 4  # at a level that is narrower than the bundle requires

Fill = Callable[[Draft, Bundle, Path], list[Placed] | None]
# Yields True for each way to place some pods, which are in the draft until it is resumed.
_Step = Callable[[], Iterator[bool]]


class DomainSearch:
    def __init__(self, draft: Draft, fill: Fill, fill_plain: Fill, budget: SearchBudget) -> None:
        """`fill_plain` is for the roles that have no topology."""
        self._draft = draft
        self._fill = fill
        self._fill_plain = fill_plain
        self._budget = budget
        self._credit = 0

    def run(self, bundles: Sequence[Bundle], credit: int) -> list[Placed] | None:
        """The first `credit` steps are not taken from the budget."""
        self._credit = credit
        ways = _one_after_another([partial(self._place, bundle, ()) for bundle in bundles])
        try:
            return self._budget.run(lambda: list(self._draft.placed) if any(ways) else None)
        finally:
            self._draft.take_back()

    def _place(self, bundle: Bundle, within: Path) -> Iterator[bool]:
        settled = [each for each in bundle.inner if each.home]
        others = [each for each in bundle.inner if not each.home]
        for home in self._homes(bundle, within):
            if not bundle.home:
                self._spend(self._draft.steps_to_try(bundle, home))
            # A slice that has lost a pod has no choice of domain, so it goes first.
            yield from _one_after_another(
                [
                    *(partial(self._place, each, home) for each in settled),
                    partial(self._place_parts, bundle, home),
                    *(partial(self._place, each, home) for each in others),
                ]
            )

    def _place_parts(self, bundle: Bundle, home: Path) -> Iterator[bool]:
        draft, before = self._draft, len(self._draft.placed)
        fill = self._fill_plain if bundle.group.topology is NO_TOPOLOGY else self._fill
        if (placed := fill(draft, bundle, home) if bundle.parts else []) is not None:
            draft.placed += placed
            yield True
            draft.take_back(before)

    def _homes(self, bundle: Bundle, within: Path) -> Iterator[Path]:
        """The domains to try: the narrowest first, then the nearest, then the best fit."""
        draft, group = self._draft, bundle.group
        if bundle.home:
            if bundle.may_go(within):
                yield max(within, bundle.home, key=len)
            return
        stays_near = bundle.depth <= len(within) and draft.using(group)
        if group.topology is NO_TOPOLOGY or stays_near or self._chooses(bundle):
            yield within
            return
        homes, using = draft.homes(bundle, within), set(draft.using(group))
        self._spend(draft.size(bundle, within))
        for depth, found in groupby(homes, lambda room: len(room.path)):
            tries = sorted(found, key=lambda room: (-_nearness(room.path, using), room.fit))
            if depth > max(bundle.depth, len(within)):
                del tries[MOST_TRIES - 1 : -1]  # the tightest may all be too tight
            yield from (room.path for room in tries)

    def _spend(self, steps: int) -> None:
        self._budget.spend(max(steps - self._credit, 0))
        self._credit = max(self._credit - steps, 0)

    def _chooses(self, bundle: Bundle) -> bool:
        """Whether filling the bundle is sure to find it the best domain, if it has any."""
        is_counted = self._fill is by_counting and not bundle.inner
        return is_counted and len(rounds(self._draft, bundle)) == 1


def _nearness(path: Path, using: set[Path]) -> int:
    return sum(path[: depth + 1] in using for depth in range(len(path)))


def _one_after_another(steps: Sequence[_Step]) -> Iterator[bool]:
    """Every way to take all the steps. There may be thousands, so this does not recurse."""
    taken = [steps[0]()]
    while taken:
        if not next(taken[-1], False):
            taken.pop()
        elif len(taken) == len(steps):
            yield True
        else:
            taken.append(steps[len(taken)]())
