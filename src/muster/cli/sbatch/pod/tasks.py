"""Running one node's share of a step, as slurmd does, and sending its output to `srun`."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple

from . import wire

_OF_THE_NODE = ("HOSTNAME", "SLURMD_NODENAME", "CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")
_CHUNK = 2**16
running: set[int] = set()  # the process groups of all steps' tasks on this node


class Task(NamedTuple):
    rank: int
    env: dict[str, str]  # beside the step's
    gpus: range | None  # its own, among the node's


class Step(NamedTuple):
    command: list[str]
    folder: str
    env: dict[str, str]
    stdin: bytes
    tasks: list[Task]


class Output(NamedTuple):
    rank: int
    stream: int  # 1 or 2
    data: bytes


class Exit(NamedTuple):
    rank: int
    code: int


def run(step: Step, connection: Connection) -> None:
    """The connection then brings signals for the tasks. When it is closed, they are killed."""
    lock, groups = threading.Lock(), set()

    def send(message: Output | Exit) -> None:
        with lock, contextlib.suppress(OSError):
            connection.send(message)

    for task in step.tasks:
        try:
            process = _start(step, task)
        except OSError as error:
            send(Output(task.rank, 2, f"srun: {error.filename}: {error.strerror}\n".encode()))
            send(Exit(task.rank, 2))
        else:
            groups.add(process.pid)
            running.add(process.pid)
            wire.in_background(_follow, process, task.rank, send)
    try:
        while True:
            number = connection.recv()
            send_signal(groups & running, number)
    finally:
        send_signal(groups & running, signal.SIGKILL)


def send_signal(groups: set[int], number: int) -> None:
    for group in groups.copy():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def exit_code(returned: int) -> int:
    return 128 - returned if returned < 0 else returned


def _start(step: Step, task: Task) -> subprocess.Popen[bytes]:
    env = {name: value for name, value in step.env.items() if name not in _OF_THE_NODE}
    env.update({name: os.environ[name] for name in _OF_THE_NODE if name in os.environ}, **task.env)
    if task.gpus is not None:
        listed = env.get("CUDA_VISIBLE_DEVICES")
        own = (listed.split(",")[index] if listed else str(index) for index in task.gpus)
        env["CUDA_VISIBLE_DEVICES"] = ",".join(own)
    with tempfile.TemporaryFile() as stdin:
        stdin.write(step.stdin)
        stdin.seek(0)
        return subprocess.Popen(
            step.command,
            cwd=step.folder,
            env=env,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )


def _follow(
    process: subprocess.Popen[bytes], rank: int, send: Callable[[Output | Exit], None]
) -> None:
    """Whole lines are sent, so that those of several tasks do not mix."""
    pipes = {pipe.fileno(): n for n, pipe in enumerate((process.stdout, process.stderr), 1) if pipe}
    held = dict.fromkeys(pipes.values(), b"")
    with process:
        while pipes:
            if has_ended := process.poll() is not None:  # what it left running ends with it
                send_signal({process.pid}, signal.SIGKILL)
            ready = select.select(list(pipes), [], [], 0 if has_ended else 0.5)[0]
            if has_ended and not ready:
                break
            for pipe in ready:
                stream, more = pipes[pipe], os.read(pipe, _CHUNK)
                data = held[stream] + more
                end = max(map(data.rfind, b"\n\r")) + 1 if len(data) < _CHUNK * 16 else len(data)
                send(Output(rank, stream, data[:end]))
                held[stream] = data[end:]
                if not more:
                    del pipes[pipe]
    for stream, rest in held.items():
        send(Output(rank, stream, rest))
    running.discard(process.pid)
    send(Exit(rank, exit_code(process.returncode)))
