"""Telling torchrun how to stop its workers, and reading the report with which it ends its log.

torchrun exits with 1 however its worker ended. Only the report tells a worker that was killed from
one that failed.
"""

import re

from muster.api.k8s.meta import Json
from muster.api.k8s.pod import ContainerState
from muster.api.run_options import RunOptions

_USUAL_SIGNALS = ("TERM", "INT", "HUP", "QUIT")
_USUAL_PATIENCE = 30  # seconds from passing a signal on until it kills the workers
_TERMINATED = -15  # how torchrun itself stops the other workers, once one has failed
_EXIT_CODE = re.compile(r"(?m)^ *exitcode *: (-?\d{1,3}) \(pid: ")


def stop_variables(options: RunOptions) -> list[Json]:
    """With these it passes the job's signal on, and leaves the workers all their time."""
    signal = options.signal
    patience = max(_USUAL_PATIENCE, options.grace or 0, signal.lead if signal else 0)
    values = {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": str(patience)}
    if signal and signal.name not in _USUAL_SIGNALS:
        names = (*_USUAL_SIGNALS, signal.name)
        values["PET_SIGNALS_TO_HANDLE"] = ",".join(f"SIG{name}" for name in names)
    return [{"name": name, "value": value} for name, value in values.items()]


def worker_signal(ended: ContainerState) -> int | None:
    """The signal that killed the first worker to fail, if the termination message shows one."""
    if ended.exit_code != 1 or "\nRoot Cause (first observed failure):" not in ended.message:
        return None
    # The root cause is listed last, but among failures within one second it is the lowest rank's.
    codes = [int(code) for code in reversed(_EXIT_CODE.findall(ended.message))]
    is_whole = codes and "\nFailures:" in ended.message  # the message is only the log's end
    cause = next((code for code in codes if code != _TERMINATED), _TERMINATED if is_whole else 0)
    return -cause if cause < 0 else None
