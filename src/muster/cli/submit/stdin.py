"""Whether the standard input of `muster run` is meant for the job, and reading it if so.

It may equally be the list of a `while read` loop, or a pipe that ssh or a CI runner never closes.
So a pipe is read only if the command plainly wants it, and a file is read without consuming it.
"""

import os
import re
import select
import stat
import time
from collections.abc import Sequence
from pathlib import PurePosixPath

from muster.api.limits import MIB
from muster.cli.errors import CommandError
from muster.cli.submit.archive import MOST_PACKED
from muster.cli.submit.report import Report

PATIENCE = 15.0  # seconds in which a pipe must end
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*|(ba|da|z|k)?sh|R|julia|node|perl|ruby")
_NO_SCRIPT = re.compile(r"-[euxsqlBO]+|--(vanilla|no-save|login)")
_NOT_SENT = "the job does not get this standard input; to send it, add -i or write < FILE"


def wants_input(command: Sequence[str]) -> bool:
    program, *words = command
    if _INTERPRETER.fullmatch(PurePosixPath(program).name) and (
        words[:1] == ["-s"] or all(map(_NO_SCRIPT.fullmatch, words))
    ):
        return True
    return "-" in words or "/dev/stdin" in words


def read_input(
    command: Sequence[str], report: Report, source: int = 0, patience: float = PATIENCE
) -> bytes:
    try:
        mode = os.fstat(source).st_mode
        if stat.S_ISREG(mode):
            return _read_file(source, report, is_wanted=wants_input(command))
        if not (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
            if os.isatty(source) and wants_input(command):
                report.warn("the job does not get your terminal's input; for that, add -it")
        elif wants_input(command):
            return _read_pipe(source, patience)
        elif _has_data(source):
            report.warn(_NOT_SENT)
    except OSError:  # it is closed, or is not open for reading, as under nohup
        pass
    return b""


def _read_file(source: int, report: Report, *, is_wanted: bool) -> bytes:
    """A file that somebody has begun to read is theirs."""
    offset = os.lseek(source, 0, os.SEEK_CUR)
    if offset == 0 or is_wanted:
        return _bounded(os.pread(source, MOST_PACKED + 1, offset))
    if os.pread(source, 1, offset):
        report.warn(_NOT_SENT)
    return b""


def _read_pipe(source: int, patience: float) -> bytes:
    data, deadline = bytearray(), time.monotonic() + patience
    while (left := deadline - time.monotonic()) > 0 and select.select([source], [], [], left)[0]:
        if not (more := os.read(source, MIB)) or len(data) > MOST_PACKED:
            return _bounded(bytes(data))
        data += more
    raise CommandError(
        f"the command seems to read standard input, which did not end within {patience:g} s; save"
        " it and write < FILE, or write < /dev/null to send none"
    )


def _has_data(source: int) -> bool:
    import fcntl
    import termios

    return any(fcntl.ioctl(source, termios.FIONREAD, bytes(4)))


def _bounded(data: bytes) -> bytes:
    if len(data) > MOST_PACKED:
        raise CommandError(
            f"standard input is over {MOST_PACKED // MIB} MiB; put the data on a --volume, or write"
            " < /dev/null to send none"
        )
    return data
