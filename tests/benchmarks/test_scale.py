"""The scale benchmark runs, at a toy size. Its times are not judged."""

import pytest

from benchmarks.scale.cluster import Scenario
from benchmarks.scale.report import run_case, run_large_gangs


@pytest.mark.parametrize("case", [{}, {"limits": False}, {"preempting": True}])
def test_every_kind_of_event_is_reported(case, capsys):
    run_case("toy", Scenario(nodes=20, queues=4, cohort_size=2, waiting=80, **case), 5, 11)
    printed = capsys.readouterr().out
    for event in ("arrives", "ends, with timers", "deleted", "binds", "cordoned", "edited"):
        assert event in printed


def test_large_gangs_are_placed(capsys):
    run_large_gangs(Scenario(nodes=40, queues=1, cohort_size=1, waiting=0))
    assert "8 pods are placed, on a busy cluster" in capsys.readouterr().out
