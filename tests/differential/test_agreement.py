"""What muster plans binds, and what it calls unplaceable does not."""

from collections import Counter

from tests.differential.comparison import DISAGREEMENTS, PLANNED, UNPLACEABLE, Seed, compare
from tests.differential.device_comparison import DeviceSeed

SEEDS = [*((DeviceSeed, n) for n in range(8)), *((Seed, n) for n in range(60))]


async def test_muster_agrees_with_kube_scheduler(programs, tmp_path):
    cases = []
    await compare(tmp_path, programs, SEEDS, lambda *case: cases.append(case))
    assert [case for case in cases if case[2] in DISAGREEMENTS] == []
    outcomes = Counter(outcome for _, _, outcome in cases)
    assert min(outcomes[PLANNED], outcomes[UNPLACEABLE]) > len(cases) / 3
