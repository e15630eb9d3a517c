"""Starting `muster` as a process, without importing it anew each time.

Importing muster takes half a second of CPU, and the tests start it many hundreds of times. So by
default the process is forked from a server that has done the imports. It is a real process, with
its own environment, streams, signals and exit code.

Name a `program`, such as `MUSTER`, to test the executable itself, or to stay in the caller's
network namespace. A fork also cannot follow variables that Python reads as it starts, so an
environment that changes one, such as the PYTHONPATH of another release, gets a new interpreter.
"""

import asyncio
import contextlib
import ctypes
import functools
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import subprocess
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

from muster.cli.main import main
from muster.local.child import die_with_parent

MUSTER = (sys.executable, "-m", "muster")
SOURCE = Path(__file__).parents[2] / "src"
# Loading the public authorities takes each process 0.1 s, and no test is to trust them.
NO_AUTHORITIES = {"SSL_CERT_FILE": os.devnull}

_PR_SET_PDEATHSIG = 1
_VARIABLES_OF_A_FORK = {*os.environ.items(), ("PYTHONPATH", str(SOURCE))}


def start(words, *, env, stdin, stdout, stderr, cwd=None, program=None):
    """Returns a `Popen`, or its like. The streams are open files, which the caller closes."""
    words = [str(word) for word in words]
    for_python = {(name, value) for name, value in env.items() if name.startswith("PYTHON")}
    if program is None and for_python <= _VARIABLES_OF_A_FORK:
        variables = {name: os.fspath(value) for name, value in env.items()}
        return _Fork(words, variables, cwd or Path.cwd(), (stdin, stdout, stderr))
    return subprocess.Popen(
        [*(program or MUSTER), *words],
        env=env,
        cwd=cwd,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        preexec_fn=die_with_parent(),
    )


async def exit_code(process):
    """Wait for the process to end."""
    while (code := process.poll()) is None:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    return code


class _Fork:
    """The part of `Popen` that the tests use."""

    def __init__(self, words, env, cwd, streams):
        with contextlib.ExitStack() as stack:
            # A Connection is multiprocessing's way to hand a descriptor to a new process.
            handles = [stack.enter_context(Connection(os.dup(each.fileno()))) for each in streams]
            arguments = (words, env, cwd, handles)
            self._process = _server().Process(target=_run, args=arguments, daemon=True)
            self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def send_signal(self, signum):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, signum)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@functools.cache
def _server():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, "tests.support.preload"])
    with mock.patch.dict(os.environ, NO_AUTHORITIES):
        multiprocessing.forkserver.ensure_running()
    return context


def _run(words, env, cwd, handles):
    """In the fork: leave nothing of the server's but its imports, and run the command."""
    for number, handle in enumerate(handles):
        with handle:
            os.dup2(handle.fileno(), number)
    sys.stdin = _stream(0, "r", errors="surrogateescape")
    sys.stdout = _stream(1, "w", errors="surrogateescape")
    sys.stderr = _stream(2, "w", errors="backslashreplace", buffering=1)
    # The server ends with the tests' process, but only if no fork holds its pipes open.
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["muster", *words]
    main()


def _stream(descriptor, mode, **options):
    return os.fdopen(descriptor, mode, encoding="utf-8", closefd=False, **options)
