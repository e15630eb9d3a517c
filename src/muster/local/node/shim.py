"""Runs one container: keeps its log, passes signals on, and lets no descendant outlive it.

One shim runs for each container, as a script, so it imports nothing but the standard library. Its
standard input brings a line of JSON that says what to run, then a byte for each signal to send; the
end of that input means that the node is gone. Its output is two lines of JSON: `{"pid": ...}` and
then `{"exit": ...}`, or `{"error": ...}` alone if the command could not be started.
"""

import contextlib
import ctypes
import io
import json
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

STAMP_WIDTH = len("2006-01-02T15:04:05.000000000Z ")
_PR_SET_CHILD_SUBREAPER = 36
_STDIN = 0


class Log:
    """Each line starts with its time. Half a line, such as a progress bar, is not held back."""

    def __init__(self, file: io.RawIOBase) -> None:
        self._file = file
        self._in_a_line = False

    def write(self, data: bytes) -> None:
        seconds, nanos = divmod(time.time_ns(), 10**9)
        stamp = time.strftime(f"%Y-%m-%dT%H:%M:%S.{nanos:09}Z ", time.gmtime(seconds)).encode()
        stamped = data[:-1].replace(b"\n", b"\n" + stamp) + data[-1:]
        with contextlib.suppress(OSError):  # a full disk loses the log, and not the job
            self._file.write(stamped if self._in_a_line else stamp + stamped)
        self._in_a_line = not data.endswith(b"\n")


def start(order: dict[str, Any], output: int) -> tuple[subprocess.Popen[bytes], int | None]:
    """Our child, and the process that is the command, or None if the sandbox could not run it."""
    status, status_writer = os.pipe()
    sandbox = order["sandbox"] and [*order["sandbox"], "--json-status-fd", str(status_writer), "--"]
    child = subprocess.Popen(
        [*sandbox, *order["command"]],
        env=order["env"],
        cwd="/" if sandbox else order["folder"],
        umask=order["umask"],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        pass_fds=[status_writer] if sandbox else [],
        start_new_session=True,
    )
    os.close(status_writer)
    if not sandbox:
        return child, child.pid

    # bwrap names only its sandbox's init, whose first child is a copy of bwrap until it executes.
    with os.fdopen(status, closefd=False) as reports:
        init = json.loads(reports.readline() or "{}").get("child-pid")
        while child.poll() is None:
            first = min(children_of(init), default=0)
            if _read(first, "cmdline") not in (b"", _read(child.pid, "cmdline")):
                return child, first
            time.sleep(0.003)
        return child, child.pid if "exit-code" in reports.read() else None


def attend(child: subprocess.Popen[bytes], pid: int, output: int, log: Log) -> int:
    """The command's exit code, once it has ended."""
    woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while child.returncode is None:
        ended, status = os.waitpid(-1, os.WNOHANG)  # adopted orphans too
        if ended == child.pid:
            child.returncode = os.waitstatus_to_exitcode(status)
        if ended:
            continue
        ready, _, _ = select.select([_STDIN, output, woken], [], [])
        if woken in ready:
            os.read(woken, 4096)
        if output in ready:
            log.write(os.read(output, 2**16))
        if _STDIN in ready:
            signum = ord(os.read(_STDIN, 1) or bytes([signal.SIGKILL]))
            if signum == signal.SIGKILL:
                return 128 + signum
            with contextlib.suppress(OSError):
                os.kill(pid, signum)
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def end_descendants() -> None:
    """Each death makes us the parent of the next generation."""
    with contextlib.suppress(ChildProcessError):
        while True:
            for pid in children_of(os.getpid()):
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
            if not os.waitpid(-1, os.WNOHANG)[0]:
                time.sleep(0.003)


def children_of(parent: int | None) -> list[int]:
    pids = (int(entry.name) for entry in os.scandir("/proc") if entry.name.isdecimal())
    wanted = [str(parent).encode()]
    return [pid for pid in pids if _read(pid, "stat").rpartition(b")")[2].split()[1:2] == wanted]


def _read(pid: int, name: str) -> bytes:
    try:
        return Path(f"/proc/{pid}/{name}").read_bytes()
    except OSError:
        return b""


def _tell(**news: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(news).encode() + b"\n")


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, lambda signum, _: sys.exit(128 + signum))
    order = json.loads(io.FileIO(_STDIN, closefd=False).readline())  # unbuffered: signals follow
    log = Log(io.FileIO(order["log"], "a"))
    output, output_writer = os.pipe()  # we keep the writer, so that `output` never reads as ended
    os.set_blocking(output, False)
    try:
        child, pid = start(order, output_writer)
        if pid is None:
            raise OSError(os.read(output, 4096).decode(errors="replace").strip())
    except (OSError, ValueError) as error:
        _tell(error=str(error))
        return
    try:
        _tell(pid=pid)
        code = attend(child, pid, output, log)
    finally:
        end_descendants()
    with contextlib.suppress(BlockingIOError):
        while True:
            log.write(os.read(output, 2**16))
    _tell(exit=code)


if __name__ == "__main__":
    main()
