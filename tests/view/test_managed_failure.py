"""Which failure gives a managed job its exit code."""

import pytest

from muster.api.kueue.attempts import FirstFailure
from muster.core.lifecycle.state import Ending, FaultKind, Incident, JobState
from muster.view.managed_failure import reason_and_code

EARLIER = Incident(1, "j-w-0", "n", FaultKind.PROGRAM, "it exited with code 3", "", 3)
LAST = Incident(2, "j-w-1", "n", FaultKind.PROGRAM, "it exited with code 7", "", 7)
SEEN = FirstFailure(1, "j-w-2", exit_code=5, reason="rank w-2 exited with code 5")


@pytest.mark.parametrize(
    ("ending", "message", "first", "code", "start"),
    [
        (Ending.FAILED, "j-w-1: it exited with code 7; it has no retries left", SEEN, 7, "j-w-1"),
        (Ending.FAILED, "only 0 of 3 pods succeeded", SEEN, 5, "rank w-2 exited"),
        (Ending.FAILED, "only 0 of 3 pods succeeded", None, 3, "j-w-0: it exited"),
        (Ending.TERMINATED, "a command asked for it", SEEN, 1, "it was terminated: a command"),
    ],
)
def test_the_code_is_that_of_the_failure_that_ended_the_job(ending, message, first, code, start):
    state = JobState(ending=ending, message=message, history=(EARLIER, LAST))
    text, found = reason_and_code(state, first)
    assert (found, text.startswith(start)) == (code, True)
