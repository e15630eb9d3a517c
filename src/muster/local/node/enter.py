"""Starts a command in a running container's namespaces, or with a terminal of its own, or both.

    enter.py PID FOLDER tty|- COMMAND...

With a PID of 0 it stays where it is. It runs as a script, and imports only the standard library.
"""

import ctypes
import os
import signal
import sys

_NAMESPACES = ("user", "uts", "pid", "mnt")  # the first gives the right to enter the others


def join(pid: int) -> None:
    """Returns in a child, since only children are in the namespace of process ids."""
    paths = {f"/proc/{pid}/ns/{name}": f"/proc/self/ns/{name}" for name in _NAMESPACES}
    others = [path for path, own in paths.items() if not os.path.samefile(path, own)]  # noqa: PTH121
    libc = ctypes.CDLL(None, use_errno=True)
    for namespace in [os.open(path, os.O_RDONLY) for path in others]:
        if libc.setns(namespace, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    if child := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        os._exit(code if code >= 0 else 128 - code)


def main() -> None:
    _, pid, folder, terminal, *command = sys.argv
    for signum in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(signum, signal.SIG_DFL)
    import warnings  # noqa: F401  # `execvp` imports it, and the container's mounts may hide it

    try:
        if int(pid):
            join(int(pid))
            os.chdir(folder)
        if terminal == "tty":
            os.login_tty(os.dup(0))
        os.execvp(command[0], command)
    except OSError as error:
        print(f"cannot start {command[0]!r}: {error.strerror}", file=sys.stderr, flush=True)
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)  # as a shell does


if __name__ == "__main__":
    main()
