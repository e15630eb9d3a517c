"""Runs one container: keeps its log, passes signals on, and lets no descendant outlive it.

One shim runs for each container, as a script, so it imports nothing but the standard library. Its
standard input brings a line of JSON that says what to run, then a byte for each signal to send; the
end of that input means that the node is gone. Its output is two lines of JSON: `{"pid": ...}` and
then `{"exit": ...}`, or `{"error": ...}` alone if the command could not be started.

The JSON's `stdio` may name inherited descriptors: the command's `stdin`, `stdout` and `stderr`, and
the `output` from which to read the log if `stdout` is a terminal.
"""

import contextlib
import ctypes
import fcntl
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
PART_SIZE = 10 * 2**20  # this and the next are a kubelet's defaults
MOST_PARTS = 5
READER_PATIENCE = 10.0  # seconds
_PR_SET_CHILD_SUBREAPER = 36
_STDIN = 0


def part_of(log: Path, number: int) -> Path:
    """The parts of `0.log` are itself, `0.log.1` and so on. None is ever renamed."""
    return log.with_name(f"{log.name}.{number}") if number else log


class Log:
    """Each line starts with its time. Half a line, such as a progress bar, is not held back.

    Every part starts with a time too, even in the middle of a line, so that it can be read alone.
    A part is complete once the next exists, and a reader holds a lock on the one that it is at.
    """

    def __init__(self, path: Path, part_size: int = PART_SIZE) -> None:
        self._path = path
        self._part_size = part_size
        self._file = io.FileIO(path, "a")
        self._oldest = self._newest = 0
        self._in_a_line = False
        self._waiting_since: float | None = None

    def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # a full disk loses the log, and not the job
            if (excess := self._file.tell() - self._part_size) >= 0:
                cut = data.find(b"\n") + 1 if self._in_a_line else 0
                self._append(data[:cut])
                data = data[cut:]
                if not self._in_a_line or excess >= self._part_size // 10:
                    self._rotate()
            self._append(data)

    def trim(self) -> bool:
        """Remove the parts that are too old. False while a reader is given time to finish one."""
        while self._newest - self._oldest >= MOST_PARTS:
            oldest = part_of(self._path, self._oldest)
            if _is_being_read(oldest):
                self._waiting_since = self._waiting_since or time.monotonic()
                if time.monotonic() - self._waiting_since < READER_PATIENCE:
                    return False
            with contextlib.suppress(OSError):
                oldest.unlink()
            self._oldest, self._waiting_since = self._oldest + 1, None
        return True

    def close(self) -> None:
        self._file.close()

    def _append(self, data: bytes) -> None:
        if not data:
            return
        seconds, nanos = divmod(time.time_ns(), 10**9)
        stamp = time.strftime(f"%Y-%m-%dT%H:%M:%S.{nanos:09}Z ", time.gmtime(seconds)).encode()
        stamped = data[:-1].replace(b"\n", b"\n" + stamp) + data[-1:]
        self._file.write(stamped if self._in_a_line else stamp + stamped)
        self._in_a_line = not data.endswith(b"\n")

    def _rotate(self) -> None:
        full, self._file = self._file, io.FileIO(part_of(self._path, self._newest + 1), "a")
        self._newest, self._in_a_line = self._newest + 1, False
        full.close()


def _is_being_read(part: Path) -> bool:
    try:
        with part.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def start(launch: dict[str, Any], output: int) -> tuple[subprocess.Popen[bytes], int | None]:
    """Returns our child, and the command's process id, or None if the sandbox could not run it."""
    status, status_writer = os.pipe()
    stdio = launch.get("stdio", {})
    sandbox = launch["sandbox"] and [
        *launch["sandbox"],
        "--json-status-fd",
        str(status_writer),
        "--",
    ]
    child = subprocess.Popen(
        [*sandbox, *launch["command"]],
        env=launch["env"],
        cwd="/" if sandbox else launch["folder"],
        umask=launch["umask"],
        stdin=stdio.get("stdin", subprocess.DEVNULL),
        stdout=stdio.get("stdout", output),
        stderr=stdio.get("stderr", output),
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


def supervise(child: subprocess.Popen[bytes], pid: int, output: int, log: Log) -> int:
    """Copy the command's output and forward signals until it ends. Returns its exit code."""
    woken, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while child.returncode is None:
        ended, status = os.waitpid(-1, os.WNOHANG)  # adopted orphans too
        if ended == child.pid:
            child.returncode = os.waitstatus_to_exitcode(status)
        if ended:
            continue
        if log.trim():
            ready, _, _ = select.select([_STDIN, output, woken], [], [])
        else:  # the command waits for the reader, as it would for a slow terminal
            ready, _, _ = select.select([_STDIN, woken], [], [], 0.01)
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
    """Kill children until none is left. As a subreaper, we inherit each one's children."""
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


def _report(**message: object) -> None:
    with contextlib.suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), json.dumps(message).encode() + b"\n")


def main() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, lambda signum, _: sys.exit(128 + signum))
    launch = json.loads(io.FileIO(_STDIN, closefd=False).readline())  # unbuffered: signals follow
    log = Log(Path(launch["log"]))
    output, output_writer = os.pipe()  # we keep the writer, so that `output` never reads as ended
    if "output" in (stdio := launch.get("stdio", {})):
        output, output_writer = stdio["output"], stdio["stdout"]
    os.set_blocking(output, False)
    try:
        child, pid = start(launch, output_writer)
        if pid is None:
            raise OSError(os.read(output, 4096).decode(errors="replace").strip())
    except (OSError, ValueError) as error:
        _report(error=str(error))
        return
    try:
        _report(pid=pid)
        code = supervise(child, pid, output, log)
    finally:
        end_descendants()
    with contextlib.suppress(BlockingIOError):
        while True:
            log.write(os.read(output, 2**16))
    _report(exit=code)


if __name__ == "__main__":
    main()
