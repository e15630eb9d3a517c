"""Reading the report with which torchrun ends its log.

torchrun exits with 1 however its worker ended. Only the report tells a worker that was killed from
one that failed.
"""

import re

from muster.api.k8s.pod import ContainerState

_TERMINATED = -15  # how torchrun itself stops the other workers, once one has failed
_EXIT_CODE = re.compile(r"(?m)^ *exitcode *: (-?\d{1,3}) \(pid: ")


def worker_signal(ended: ContainerState) -> int | None:
    """The signal that killed the first worker to fail, if the termination message shows one."""
    if ended.exit_code != 1 or "\nRoot Cause (first observed failure):" not in ended.message:
        return None
    # The root cause is listed last, but among failures within one second it is the lowest rank's.
    codes = [int(code) for code in reversed(_EXIT_CODE.findall(ended.message))]
    is_whole = codes and "\nFailures:" in ended.message  # the message is only the log's end
    cause = next((code for code in codes if code != _TERMINATED), _TERMINATED if is_whole else 0)
    return -cause if cause < 0 else None
