"""The labels in which the pods of one role differ, such as `replica-index`."""

from functools import lru_cache

from msgspec import Struct

from muster.core.model.constraints import Constraints, Labels


class Ranks(Struct, frozen=True):
    """Those of a role that has one pod for each."""

    total: int
    ended: frozenset[int] = frozenset()  # they will not run again

    @property
    def left(self) -> int:
        return self.total - len(self.ended)


class RankLabel(Struct, frozen=True):
    """A label whose value follows from a pod's rank, which is its index in its role."""

    key: str
    first: int = 0  # the value for rank 0
    step: int = 1  # how many ranks have each value
    of_first: str = ""  # if this is given, only rank 0 has the label, and with this value
    values: tuple[str, ...] = ()  # if these are given, it takes them in turn, and not numbers
    period: int = 0  # if this is given, it counts from `first` again after so many values

    def value_at(self, rank: int) -> str:
        turn = rank // self.step
        turn = turn % self.period if self.period else turn
        return self.values[turn % len(self.values)] if self.values else str(self.first + turn)


class ByRank(Struct, frozen=True, cache_hash=True):
    labels: tuple[RankLabel, ...] = ()
    # Set if the role's pod terms read those labels. The role's own constraints then lack them.
    terms: Constraints | None = None

    def labels_of(self, rank: int) -> dict[str, str]:
        return {
            label.key: label.of_first or label.value_at(rank)
            for label in self.labels
            if not (label.of_first and rank)
        }

    def indexes(self) -> list[RankLabel]:
        """The label that gives a pod's rank, or the two that give its block and its place in it."""
        numbers = [label for label in self.labels if not (label.of_first or label.values)]
        blocks = {label.step: label for label in reversed(numbers) if not label.period}
        if 1 in blocks:
            return [blocks[1]]
        return next(([blocks[n.period], n] for n in numbers if n.period in blocks), [])

    def rank_of(self, labels: Labels) -> int | None:
        rank = None
        for label in _indexes(self):
            text = labels.get(label.key, "")
            if not (text.isascii() and text.isdigit()):
                return None
            turn = int(text) - label.first
            if 0 < label.period <= turn:
                return None
            rank = (rank or 0) + turn * label.step
        return rank


_indexes = lru_cache(maxsize=256)(ByRank.indexes)
