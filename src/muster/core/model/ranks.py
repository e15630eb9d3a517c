"""The labels in which the pods of one role differ, such as `replica-index`."""

from msgspec import Struct

from muster.core.model.constraints import Constraints, Labels


class RankLabel(Struct, frozen=True):
    """A label whose value follows from a pod's rank, which is its index in its role."""

    key: str
    first: int = 0  # the value for rank 0
    step: int = 1  # how many ranks have each value
    of_first: str = ""  # if this is given, only rank 0 has the label, and with this value
    values: tuple[str, ...] = ()  # if these are given, it takes them in turn, and not numbers

    def value_at(self, rank: int) -> str:
        turn = rank // self.step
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

    def rank_of(self, labels: Labels) -> int | None:
        for label in self.labels:
            text = labels.get(label.key, "")
            counts = label.step == 1 and not (label.of_first or label.values)
            if counts and text.isascii() and text.isdigit():
                return int(text) - label.first
        return None
