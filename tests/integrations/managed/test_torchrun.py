"""Telling a killed worker from a failed one, by torchrun's report."""

import pytest

from muster.api.k8s.pod import ContainerState
from muster.integrations.managed.torchrun import worker_signal

ENTRY = """[{rank}]:
  time      : 2026-03-02_10:15:04
  host      : train-worker-0
  rank      : {rank} (local_rank: {rank})
  exitcode  : {code} (pid: 7{rank})
  error_file: <N/A>
  traceback : <N/A>
"""


def report(root_cause, *others):
    first, *rest = (ENTRY.format(rank=n, code=code) for n, code in enumerate((root_cause, *others)))
    text = (
        f"train.py FAILED\nFailures:\n{''.join(rest)}Root Cause (first observed failure):\n{first}"
    )
    return text[-2048:]


@pytest.mark.parametrize(
    ("code", "message", "signal"),
    [
        (1, report(-9), 9),
        (1, report(-15), 15),
        (1, report(-11, -15, 1), 11),
        (1, report(-15, -15, -9), 9),
        (1, report(1), None),
        (1, report(1, -9), None),  # torchrun killed a worker that would not stop
        (1, report(-15, 1, -15), None),
        (1, report(-15, 1, *[-15] * 30), None),  # the cause is not in the message
        (2, report(-9), None),
        (1, "  exitcode  : -9 (pid: 7)", None),
        (1, "", None),
    ],
    ids=lambda value: "" if isinstance(value, str) else None,
)
def test_the_signal_that_killed_the_first_worker(code, message, signal):
    assert worker_signal(ContainerState("Error", message, code)) == signal
