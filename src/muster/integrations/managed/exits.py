"""How a container ended, in words, with the remedy if the end suggests one."""

import contextlib
import re
import signal
from datetime import datetime

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import ContainerState
from muster.core.model.causes import Cause
from muster.integrations.managed import torchrun

LONGEST_MESSAGE = 200  # of a container runtime's
EXITS_WITHIN = 30.0  # seconds from a traceback; an older one is of an exception that was handled
# In a log with timestamps. PyTorch puts the rank before each line, and a progress bar may be there.
_TRACEBACK = re.compile(rb"(?m)^(\S{20,40}) .*Traceback \(most recent call last\):")
_SIGNALS = {128 + each: each.name for each in signal.Signals}
_NOT_STARTED = ("StartError", "ContainerCannotRun")
_NOT_EXECUTABLE, _NOT_FOUND = 126, 127
_MORE_MEMORY = "raise its memory, or use smaller batches"
_FIND_IT = "PYTHONFAULTHANDLER=1 makes Python print where"
_MEANINGS = {
    _NOT_EXECUTABLE: "a program could not be executed; `chmod +x` it, or name its interpreter",
    _NOT_FOUND: "a program or a library was not found; check its name, the PATH and the image",
    132: "this machine's processor lacks an instruction; use a build that suits it",
    134: "it aborted, as after a failed assertion or an NCCL timeout; its last lines say which",
    135: "a memory mapping failed, most often because /dev/shm is full; give that more room",
    136: f"native code divided by zero; {_FIND_IT}",
    137: f"it was killed, most often for lack of memory; {_MORE_MEMORY}",
    139: f"native code crashed, often because libraries' versions do not match; {_FIND_IT}",
}


def describe(end: ContainerState) -> str:
    """The rest of a sentence that begins with whatever ended, such as "rank 2"."""
    code = end.exit_code or 0
    if end.reason == "OOMKilled":
        return f"ran out of memory (code {code}); {_MORE_MEMORY}"
    if end.reason in _NOT_STARTED:
        # A runtime puts the cause last, after the layers that the error has passed through.
        why = end.message.rpartition("container process: ")[2][:LONGEST_MESSAGE].rstrip(". ")
        return f"did not start: {why or end.reason}; check the command's first word"
    if killed_by := torchrun.worker_signal(end):
        return _explained(f"lost a worker of its torchrun to signal {killed_by}", 128 + killed_by)
    return _explained(f"exited with code {code}", code)


def cause_of(end: ContainerState) -> Cause:
    if end.reason == "OOMKilled":
        return Cause.OUT_OF_MEMORY
    never_ran = end.reason in _NOT_STARTED or end.exit_code in (_NOT_EXECUTABLE, _NOT_FOUND)
    return Cause.CANNOT_START if never_ran else Cause.CRASHED


def raised_at(stamped_log: bytes, end: ContainerState) -> float | None:
    """When Python began to print the exception that ended a container, if one did.

    A launcher such as torchrun adds a traceback of its own, so the first of the last ones counts.
    """
    if end.exit_code != 1:
        return None
    for stamp in _TRACEBACK.findall(stamped_log):
        with contextlib.suppress(ValueError):
            at = datetime.fromisoformat(stamp.decode()).timestamp()
            if at >= seconds(end.finished_at) - EXITS_WITHIN:
                return at
    return None


def _explained(text: str, code: int) -> str:
    named = f"{text} ({_SIGNALS[code]})" if code in _SIGNALS else text
    return f"{named}: {_MEANINGS[code]}" if code in _MEANINGS else named
