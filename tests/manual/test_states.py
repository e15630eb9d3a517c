"""The manual has exactly the job states and wait reasons that the code has."""

import re

from muster.core.model.wait_reason import WaitCode
from muster.view.jobs import NO_CONTROLLER, PENDING, State
from tests.cli.shell import ROOT

STATES = {state.value for state in State}


def section(page, heading):
    text = (ROOT / "docs" / page).read_text()
    return text.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def first_column(text):
    return re.findall(r"(?m)^\| `(\w+)` \|", text)


def arrows():
    return set(re.findall(r"(\w+) --> (\w+)", section("jobs.md", "A job's states")))


def test_the_diagram_has_exactly_the_states():
    assert {state for arrow in arrows() for state in arrow} == STATES


def test_the_table_has_exactly_the_states():
    assert sorted(first_column(section("jobs.md", "A job's states"))) == sorted(STATES)


def test_the_table_has_the_same_transitions_as_the_diagram():
    rows = re.findall(r"(?m)^\| `(\w+)` \|.*\|(.*)\|$", section("jobs.md", "A job's states"))
    named = {(state, word) for state, cell in rows for word in re.findall(r"`(\w+)`", cell)}
    assert named == arrows()


def test_every_wait_reason_has_a_remedy():
    listed = first_column(section("troubleshooting.md", "My job waits"))
    assert sorted(listed) == sorted([*(code.value for code in WaitCode), PENDING, NO_CONTROLLER])
