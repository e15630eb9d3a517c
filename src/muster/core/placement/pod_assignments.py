"""Sharing out a role's assignment among its pods, as they are created or leave their gate."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat

from msgspec.structs import replace

from muster.core.model.admission import Assignment, Pin


def pod_assignments(
    assignment: Assignment, assumed: Mapping[str, int], pinned: Iterable[str]
) -> Iterator[Assignment]:
    """The assignment of each further pod, for as long as there are nodes.

    `assumed` counts the role's assumed pods by node. `pinned` has a node for each of its unbound
    pods, which take the place of as many assumed ones.
    """
    if assignment.pin is Pin.NONE:
        return repeat(assignment)
    free = (Counter(assumed) - Counter(pinned)).elements()
    return (replace(assignment, nodes={node: 1}) for node in free)
