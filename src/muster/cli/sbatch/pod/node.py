"""A pod's first process. As in Slurm, the first node runs the script, and all run its steps."""

from __future__ import annotations

import contextlib
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Connection
from pathlib import Path

from . import tasks, wire

_FILES = Path(__file__).parents[2]


def main(arguments: list[str]) -> int:
    rank, nodes = int(os.environ["SLURM_NODEID"]), int(os.environ["SLURM_JOB_NUM_NODES"])
    loopback = os.environ["MASTER_ADDR"] == "127.0.0.1"
    script_ended = threading.Event()

    def handle(connection: Connection, _: str) -> None:
        if (step := connection.recv()) is None:
            script_ended.set()
        else:
            tasks.run(step, connection)

    wire.on_signals(("TERM",), _exit_after_tasks)
    wire.on_signals(wire.FORWARDED, _signal_tasks)
    wire.serve(listener := wire.listen(0, loopback=loopback), handle)
    port = listener.getsockname()[1]
    if rank:
        _register(rank, port)
        script_ended.wait()
        return 0
    others = _gather(nodes - 1, loopback=loopback) if nodes > 1 else []
    code = _run_script(arguments, [f"127.0.0.1:{port}", *others])
    for address in others if code == 0 else ():  # after a failure, the controller stops them
        with contextlib.suppress(OSError, EOFError), wire.connect(address) as connection:
            connection.send(None)
    return code


def _signal_tasks(number: int) -> None:
    if number == signal.SIGXCPU and os.environ.get("MUSTER_SLURM_XCPU_IS_TERM"):
        number = signal.SIGTERM
    if not os.environ.get("MUSTER_SLURM_SIGNALS_SCRIPT"):
        tasks.send_signal(tasks.running, number)


def _exit_after_tasks(number: int) -> None:
    """The tasks get their SIGTERM from `srun`, and a second one might cut a checkpoint short."""
    while tasks.running:
        time.sleep(0.1)
    time.sleep(0.1)  # for their exit codes to be sent
    sys.exit(128 + number)


def _register(rank: int, port: int) -> None:
    first = f"{os.environ['MASTER_ADDR']}:{os.environ['MASTER_PORT']}"
    while True:
        with contextlib.suppress(OSError, EOFError), wire.connect(first) as connection:
            return connection.send((rank, port))
        time.sleep(0.3)  # the first node has yet to start, or its name to resolve


def _gather(count: int, *, loopback: bool) -> list[str]:
    """The other nodes' addresses. The job's port serves only for this, and is then the script's."""
    arrivals: queue.Queue[tuple[int, str]] = queue.Queue()

    def handle(connection: Connection, host: str) -> None:
        rank, port = connection.recv()
        connection.poll(None)  # the end that closes first has its port blocked for a minute
        connection.close()
        arrivals.put((rank, f"{host}:{port}"))

    with wire.listen(int(os.environ["MASTER_PORT"]), loopback=loopback) as listener:
        wire.serve(listener, handle)
        addresses = dict(arrivals.get() for _ in range(count))
        listener.shutdown(socket.SHUT_RDWR)
    return [addresses[rank] for rank in sorted(addresses)]


def _run_script(arguments: list[str], addresses: list[str]) -> int:
    env = {**os.environ, wire.ADDRESSES: ",".join(addresses), wire.SUPERVISOR: str(os.getpid())}
    try:
        script = subprocess.Popen([_FILES / "job", *arguments], env=env, start_new_session=True)
    except OSError as error:
        print(f"muster: cannot start what the script's #! line names: {error.strerror}")
        return 127
    received = set()

    def stop(number: int) -> None:
        received.add(number)
        tasks.send_signal({script.pid}, signal.SIGKILL if number == signal.SIGABRT else number)

    wire.on_signals(("TERM", "ABRT"), stop)
    if os.environ.get("MUSTER_SLURM_SIGNALS_SCRIPT"):
        wire.on_signals(wire.FORWARDED, script.send_signal)
    code = tasks.exit_code(script.wait())
    if signal.SIGTERM in received:
        _await_group(script.pid)
    tasks.send_signal({script.pid, *tasks.running}, signal.SIGKILL)
    return 1 if signal.SIGABRT in received else code


def _await_group(group: int) -> None:
    """SIGTERM ends a shell at once, while the programs that it started may still be saving."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        while True:
            with contextlib.suppress(ChildProcessError):  # as process 1, it inherits them
                os.waitpid(-group, os.WNOHANG)
            os.killpg(group, 0)
            time.sleep(0.05)
