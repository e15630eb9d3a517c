"""Finding a scenario's first difference, and the behaviours of Kueue that account for it.

A difference is explained only if replaying its step gives exactly muster's outcome with none of
those behaviours, and exactly Kueue's with all of them. Behaviours are then dropped for as long as
Kueue's outcome can still be had, and those that remain are the explanation.
"""

from collections.abc import Set

from msgspec import Struct

from benchmarks.kueue_parity.behaviours import Behaviour
from benchmarks.kueue_parity.replay import outcomes
from benchmarks.kueue_parity.scenario import Observation, Outcome, Scenario, Trace
from benchmarks.kueue_parity.step_state import StepState, step_state

# Replays in a row that give nothing new, before an outcome counts as unreachable.
FEW_REPLAYS, SOME_REPLAYS, MANY_REPLAYS = 4, 30, 400


class Difference(Struct, frozen=True):
    scenario: Scenario
    index: int  # of the step
    before: Observation | None
    kueue: Observation
    muster: Observation
    behaviours: tuple[Behaviour, ...] = ()  # none if timing alone can give either outcome
    unexplained: str = ""  # whose outcome the replay cannot give


def first_difference(scenario: Scenario, kueue: Trace, muster: Trace) -> Difference | None:
    for index, (theirs, ours) in enumerate(zip(kueue, muster, strict=False)):
        if theirs.outcome != ours.outcome or ours.outcome.endless:
            before = muster[index - 1] if index else None
            start = step_state(scenario, index, before)
            behaviours, unexplained = explain(start, theirs.outcome, ours.outcome)
            return Difference(scenario, index, before, theirs, ours, behaviours, unexplained)
    return None


def explain(start: StepState, kueue: Outcome, muster: Outcome) -> tuple[tuple[Behaviour, ...], str]:
    def gives_kueues(behaviours: Set[Behaviour], max_repeats: int) -> bool:
        return kueue in outcomes(start, behaviours, max_repeats, kueue)

    if muster.endless or muster not in outcomes(start, set(), MANY_REPLAYS, muster, edits=True):
        return (), "muster"
    if not gives_kueues(set(Behaviour), MANY_REPLAYS):
        return (), "Kueue"
    needed = next(
        ([behaviour] for behaviour in Behaviour if gives_kueues({behaviour}, FEW_REPLAYS)),
        list(Behaviour),
    )
    # Dropping one behaviour can make another needless, so this goes on until none can be dropped.
    tried: list[Behaviour] = []
    while needed != tried:
        tried = list(needed)
        for behaviour in tried:
            if gives_kueues({*needed} - {behaviour}, SOME_REPLAYS):
                needed.remove(behaviour)
    return tuple(needed), ""
