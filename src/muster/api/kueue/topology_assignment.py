"""A pod set's `topologyAssignment`: how many of its pods are in each domain, in order of rank.

v1beta1 lists the domains one by one, and v1beta2 compresses them into slices. The CRD converts
nothing, so both are stored, unless the list would be long.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat, takewhile
from typing import Self

from msgspec import field

from muster.api.k8s.meta import Model
from muster.core.model.admission import Assignment
from muster.core.model.constraints import HOSTNAME, Labels
from muster.core.model.topology import Path

MOST_LISTED_DOMAINS = 256
LabelsOf = Callable[[str], Labels]  # by the name of a node; empty if it is gone


class Domain(Model):
    values: tuple[str, ...]
    count: int


class Roots(Model):
    roots: tuple[str, ...]
    prefix: str = ""
    suffix: str = ""


class LevelValues(Model):
    universal: str | None = None
    individual: Roots | None = None

    @classmethod
    def of(cls, values: Sequence[str]) -> Self:
        if len(set(values)) == 1:
            return cls(universal=values[0])
        suffix = _common_prefix([value[::-1] for value in values])[::-1]
        stems = [value.removesuffix(suffix) for value in values]
        prefix = _common_prefix(stems)
        return cls(individual=Roots(tuple(s.removeprefix(prefix) for s in stems), prefix, suffix))

    def read(self) -> Iterator[str]:
        if (each := self.individual) is None:
            return repeat(self.universal or "")
        return (each.prefix + root + each.suffix for root in each.roots)


class PodCounts(Model):
    universal: int | None = None
    individual: tuple[int, ...] = ()

    @classmethod
    def of(cls, counts: tuple[int, ...]) -> Self:
        return cls(universal=counts[0]) if len(set(counts)) == 1 else cls(individual=counts)

    def read(self) -> Iterator[int]:
        return repeat(self.universal) if self.universal else iter(self.individual)


class DomainSlice(Model):
    domain_count: int = 0
    values_per_level: tuple[LevelValues, ...] = ()
    pod_counts: PodCounts = field(default_factory=PodCounts)


class TopologyAssignment(Model):
    levels: tuple[str, ...] = ()
    slices: tuple[DomainSlice, ...] = ()
    domains: tuple[Domain, ...] = ()

    @classmethod
    def of(cls, levels: tuple[str, ...], counts: Mapping[Path, int]) -> Self:
        values = tuple(map(LevelValues.of, zip(*counts, strict=True)))
        compressed = DomainSlice(len(counts), values, PodCounts.of(tuple(counts.values())))
        listed = counts.items() if len(counts) <= MOST_LISTED_DOMAINS else ()
        return cls(levels, (compressed,), tuple(Domain(*each) for each in listed))

    def read(self) -> Iterator[tuple[Path, int]]:
        """Lazily, since a few bytes can stand for billions of domains."""
        if not self.slices:
            yield from ((each.values, each.count) for each in self.domains)
        for each in self.slices:
            paths = zip(*(level.read() for level in each.values_per_level), strict=False)
            rows = zip(range(each.domain_count), paths, each.pod_counts.read(), strict=False)
            yield from ((path, count) for _, path, count in rows)

    def selector(self, labels: Labels) -> dict[str, str]:
        """The node selector for the domain of a node that has these labels."""
        return {level: labels[level] for level in self.levels if level in labels}


def render(
    assignment: Assignment, levels: tuple[str, ...], labels_of: LabelsOf
) -> TopologyAssignment | None:
    """None if the role has no node in the topology. A host needs no wider level to name it."""
    levels = levels[-1:] if levels[-1:] == (HOSTNAME,) else levels
    in_order = dict.fromkeys([*(node for node, _ in assignment.order), *assignment.nodes])
    counts = Counter[Path]()
    for node in in_order:
        labels = labels_of(node)
        if assignment.nodes.get(node) and all(level in labels for level in levels):
            counts[tuple(labels[level] for level in levels)] += assignment.nodes[node]
    return TopologyAssignment.of(levels, counts) if levels and counts else None


def _common_prefix(texts: Sequence[str]) -> str:
    pairs = zip(min(texts), max(texts), strict=False)
    return "".join(first for first, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
