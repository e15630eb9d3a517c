"""The node of each rank, as a Workload stores it beside the role's list of nodes.

Each run of ranks is two numbers: its node's position in that list, or -1 for none, and its length.
So no node's name is stored twice.
"""

from collections.abc import Iterable, Sequence

from muster.core.model.topology import Order

MOST_RANKS = 2**20  # a longer order is not muster's, and would only fill its memory


def render_order(order: Order, nodes: Iterable[str]) -> tuple[int, ...]:
    positions = {node: n for n, node in enumerate(nodes)} if order else {}
    return tuple(each for node, ranks in order for each in (positions.get(node, -1), ranks))


def read_order(numbers: Sequence[int], nodes: Iterable[str]) -> Order:
    names = dict(enumerate(nodes)) if numbers else {}
    runs = zip(numbers[::2], numbers[1::2], strict=False)
    order = tuple((names.get(position, ""), ranks) for position, ranks in runs if ranks > 0)
    return order if sum(ranks for _, ranks in order) <= MOST_RANKS else ()
