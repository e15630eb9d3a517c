"""For a few bundles with rules between them: choose all their domains, then pack all their pods.

One slice alone may break a spread, or lack the pod that it has affinity to, though the whole gang
does not.
"""

from collections.abc import Iterator, Sequence

from muster.core.model.topology import Path
from muster.core.placement.search_budget import SearchBudget
from muster.core.placement.topology.bundles import Bundle
from muster.core.placement.topology.draft import Draft, Placed
from muster.core.placement.topology.filling import Housed, ToldApart, pack_together

MOST_BUNDLES = 16


def search_jointly(
    told_apart: ToldApart, draft: Draft, bundles: Sequence[Bundle], budget: SearchBudget
) -> list[Placed] | None:
    def choices(waiting: list[Housed]) -> Iterator[list[Housed]]:
        """Each of `waiting` has the domain of the bundle around it, and not yet its own."""
        if not waiting:
            yield []
            return
        (bundle, within), *rest = waiting
        for home in _homes(draft, bundle, within, budget):
            for others in choices([*((inner, home) for inner in bundle.inner), *rest]):
                yield [(bundle, home), *others]

    def search() -> list[Placed] | None:
        for housed in choices([(bundle, ()) for bundle in bundles]):
            budget.spend(sum(draft.steps_to_try(*each) for each in housed if each[0].parts))
            if placed := pack_together(told_apart, draft, housed):
                return placed
        return None

    return budget.run(search) if _count(bundles) <= MOST_BUNDLES else None


def _homes(draft: Draft, bundle: Bundle, within: Path, budget: SearchBudget) -> list[Path]:
    if not bundle.may_go(within):
        return []
    within = max(within, bundle.home, key=len)
    budget.spend(draft.size(bundle, within))
    depth = max(bundle.depth, len(within))
    rooms = (room for room in draft.homes(bundle, within) if len(room.path) == depth)
    return [room.path for room in sorted(rooms, key=lambda room: room.fit)]


def _count(bundles: Sequence[Bundle]) -> int:
    return sum(1 + _count(bundle.inner) for bundle in bundles)
