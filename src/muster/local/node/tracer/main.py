"""The tracer's command line: `CONFIG [--json-status-fd FD] -- COMMAND...`, ending as bwrap's."""

import json
import os
import signal
import sys
from typing import NoReturn

from muster.local.node.tracer import ptrace, syscalls
from muster.local.node.tracer.calls import Folders, Translator
from muster.local.node.tracer.threads import Threads
from muster.local.node.tracer.view import Mount


def main(arguments: list[str]) -> NoReturn:
    if (machine := os.uname().machine) != "x86_64":
        sys.exit(f"tracing is not supported on {machine}")
    config, command = json.loads(arguments[0]), arguments[arguments.index("--") + 1 :]
    status = os.open(os.devnull, os.O_WRONLY) if arguments[1] == "--" else int(arguments[2])
    os.set_inheritable(status, False)
    mounts = [
        Mount(os.fsencode(a), os.fsencode(b), writable) for a, b, writable in config["mounts"]
    ]

    held, release = os.pipe()
    if (child := os.fork()) == 0:
        os.close(release)
        _exec_command(command, config["folder"], held)
    try:
        ptrace.seize(child)
    except OSError as error:
        sys.exit(f"cannot trace a process: {error.strerror}")
    os.write(release, b"!")
    os.write(status, json.dumps({"child-pid": os.getpid()}).encode() + b"\n")
    threads = Threads(Translator(mounts, config["hostname"]), child, Folders())
    code = threads.run()
    if threads.executed:
        os.write(status, json.dumps({"exit-code": code}).encode() + b"\n")
    sys.exit(code)


def _exec_command(command: list[str], folder: str, held: int) -> NoReturn:
    """Run the command, with the variables and signals that Python changed at startup undone."""
    try:
        with open("/proc/self/environ", "rb") as file:  # noqa: PTH123
            env = dict(entry.partition(b"=")[::2] for entry in file.read().split(b"\0") if entry)
        for signum in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(signum, signal.SIG_DFL)
        if os.read(held, 1):
            os.setsid()  # a signal to the container's process group is not for the tracer
            ptrace.install(syscalls.seccomp_filter())
            os.chdir(folder)
            os.execvpe(command[0], command, env | {b"PWD": os.fsencode(folder)})
    except (OSError, ValueError) as error:
        print(error, file=sys.stderr, flush=True)
    finally:
        os._exit(1)
