"""A topology, such as blocks of racks of nodes, and how close together a role's pods must be."""

from collections.abc import Iterable
from itertools import groupby

from msgspec import Struct

from muster.core.model.constraints import HOSTNAME, Labels

# A domain is known by its value at each level from the widest down, since two blocks may each have
# a "rack-1". The empty path is the whole cluster.
Path = tuple[str, ...]
# The node of each rank from 0 up, as runs of a node and a number of ranks. A rank that has no node
# has the empty name.
Order = tuple[tuple[str, int], ...]


class Topology(Struct, frozen=True, cache_hash=True):
    name: str
    levels: tuple[str, ...]  # node labels, widest first
    # Other names by which a request may mean a level. The empty level is the whole cluster.
    aliases: tuple[tuple[str, str], ...] = ()
    # What messages call a level, if not the last part of its label.
    titles: tuple[tuple[str, str], ...] = ()

    def depth(self, level: str) -> int | None:
        """How long the paths of a level's domains are. None if there is no such level."""
        if level not in self.levels:
            level = dict(self.aliases).get(level, level)
        if level in self.levels:
            return self.levels.index(level) + 1
        return None if level else 0

    def path(self, labels: Labels) -> Path | None:
        """A node's narrowest domain. A node that lacks a level's label is not in the topology."""
        try:
            return tuple([labels[level] for level in self.levels])
        except KeyError:
            return None

    def title(self, depth: int) -> str:
        """What to call a domain of this depth, such as "rack"."""
        if not depth:
            return "cluster"
        level = self.levels[depth - 1]
        return dict(self.titles).get(level) or level.rpartition("/")[2]

    def name_of(self, domain: Path) -> str:
        """With the domains above it, such as "b2/r1", unless it is a node."""
        return domain[-1] if self.levels[len(domain) - 1] == HOSTNAME else "/".join(domain)


class Slice(Struct, frozen=True):
    """Each run of `size` ranks goes in one domain of a level. The last run may be shorter."""

    size: int
    level: str
    required: bool = True


class TopologyRequest(Struct, frozen=True, cache_hash=True):
    """The pods always go in as few domains as will hold them. This says what they must wait for.

    With no level the request is unconstrained: it waits for no level, but for its slices.
    """

    level: str = ""
    required: bool = False  # if not, pods that do not fit in one such domain go in several
    slices: tuple[Slice, ...] = ()  # largest first; each size divides the one before
    group: str = ""  # the roles of a gang that name the same group share one domain
    topology: str = ""  # one of `QueueConfig.topologies`; if empty, that of the role's flavor

    @property
    def levels(self) -> list[str]:
        """Every level that it names."""
        return [level for level in (self.level, *(s.level for s in self.slices)) if level]

    @property
    def is_binding(self) -> bool:
        """Whether it can keep pods waiting for which the nodes have room."""
        return self.required or any(each.required for each in self.slices)


def order_of(nodes: Iterable[str]) -> Order:
    """From the node of each rank."""
    runs = [(node, len(list(ranks))) for node, ranks in groupby(nodes)]
    return tuple(runs[:-1] if runs and not runs[-1][0] else runs)


def nodes_by_rank(order: Order) -> list[str]:
    return [node for node, ranks in order for _ in range(ranks)]
