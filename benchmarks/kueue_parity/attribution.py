"""Finding a scenario's first difference, and the habits of Kueue's that account for it.

A difference is explained only if replaying its step gives exactly muster's outcome with no habit,
and exactly Kueue's with all of them. Habits are then dropped for as long as Kueue's outcome can
still be had, and those that remain are the explanation.
"""

from collections.abc import Set

from msgspec import Struct

from benchmarks.kueue_parity.habits import Habit
from benchmarks.kueue_parity.position import Position, position
from benchmarks.kueue_parity.replay import outcomes
from benchmarks.kueue_parity.scenario import Outcome, Scenario, Sighting, Trace

# Replays in a row that give nothing new, before an outcome counts as out of reach:
HASTILY, BRIEFLY, THOROUGHLY = 4, 30, 400


class Difference(Struct, frozen=True):
    scenario: Scenario
    index: int  # of the step
    before: Sighting | None
    kueue: Sighting
    muster: Sighting
    habits: tuple[Habit, ...] = ()  # none if timing alone can give either outcome
    mystery: str = ""  # whose outcome the replay cannot give


def first_difference(scenario: Scenario, kueue: Trace, muster: Trace) -> Difference | None:
    for index, (theirs, ours) in enumerate(zip(kueue, muster, strict=False)):
        if theirs.outcome != ours.outcome or ours.outcome.endless:
            before = muster[index - 1] if index else None
            habits, mystery = explain(
                position(scenario, index, before), theirs.outcome, ours.outcome
            )
            return Difference(scenario, index, before, theirs, ours, habits, mystery)
    return None


def explain(start: Position, kueue: Outcome, muster: Outcome) -> tuple[tuple[Habit, ...], str]:
    def gives_kueues(habits: Set[Habit], patience: int) -> bool:
        return kueue in outcomes(start, habits, patience, kueue)

    if muster.endless or muster not in outcomes(start, set(), THOROUGHLY, muster, edits=True):
        return (), "muster"
    if not gives_kueues(set(Habit), THOROUGHLY):
        return (), "Kueue"
    needed = next(([habit] for habit in Habit if gives_kueues({habit}, HASTILY)), list(Habit))
    # Dropping one habit can make another needless, so this goes on until none can be dropped.
    tried: list[Habit] = []
    while needed != tried:
        tried = list(needed)
        for habit in tried:
            if gives_kueues({*needed} - {habit}, BRIEFLY):
                needed.remove(habit)
    return tuple(needed), ""
