"""Ties some of a scenario's jobs into an array and into chains."""

from collections import defaultdict

from tests.faults.invariants.sweeps import AFTER, ARRAY, LIMIT


class Sweeps:
    """It has a `chance` of its own, so that a seed's jobs are the same with and without it."""

    def __init__(self, chance):
        self._chance = chance
        self._limit = chance.randint(1, 2)
        self._uids = defaultdict(list)  # by namespace

    def tie(self, namespace, manifest):
        meta, chance = manifest["metadata"], self._chance
        if chance.random() < 0.5:
            meta["labels"][ARRAY] = "array"
            meta["annotations"][LIMIT] = str(self._limit)
            meta["annotations"]["muster/array-index"] = str(chance.randrange(100))
        if (earlier := self._uids[namespace]) and chance.random() < 0.5:
            meta["annotations"][chance.choice(AFTER)] = chance.choice(earlier[-3:])

    def note(self, created):
        if created:
            self._uids[created["metadata"]["namespace"]].append(created["metadata"]["uid"])
