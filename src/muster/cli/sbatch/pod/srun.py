"""`srun`: start a step's tasks on the job's nodes, and pass on their output and exit code."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import sys
import time
from collections.abc import Mapping
from multiprocessing.connection import Connection, wait
from pathlib import Path

from . import wire
from .layout import Allocation, Layout, eligible, lay_out, step_variables, tasks_of
from .options import split
from .tasks import Exit, Step

_ACTED_ON = {
    *("chdir", "exact", "exclude", "exclusive", "export", "gpus", "gpus-per-node", "gpus-per-task"),
    *("gres", "kill-on-bad-exit", "label", "mpi", "nodelist", "nodes", "ntasks", "ntasks-per-node"),
    *("overlap", "relative"),
}
# These change how fast a step runs, or how it is accounted for, and never what it computes.
_HARMLESS = {
    *("accel-bind", "account", "cpu-bind", "cpus-per-gpu", "cpus-per-task", "distribution"),
    *("gpu-bind", "gres-flags", "hint", "job-name", "jobid", "mem", "mem-bind", "mem-per-cpu"),
    *("mem-per-gpu", "overcommit", "oversubscribe", "partition", "qos", "quiet"),
    *("threads-per-core", "unbuffered", "verbose", "whole"),
}
_NOT_ACTED_ON = {"error", "open-mode", "output", "pty", "time", "wait"}


def main(arguments: list[str]) -> int:
    listed, command = split(arguments)
    options, env = dict(listed), dict(os.environ)
    job = Allocation(
        env["MUSTER_SLURM_HOSTS"].split(","),
        [int(count) for count in env["MUSTER_SLURM_TASKS"].split(",")],
        int(env.get("SLURM_GPUS_ON_NODE", "0")),
        int(env.get("SLURM_GPUS_PER_TASK", "0")),
    )
    try:
        layout = lay_out(options, job)
        _check(options, command, sum(layout.counts.values()))
        env.update(_exported(options.get("export", "ALL")))
    except ValueError as error:
        wire.fail_job(f"srun: {error}")
    layout, slot = _with_free_slot(layout, options, job)
    env.update(step_variables(layout, job), SLURM_STEP_ID=str(os.getpid()))
    stdin = sys.stdin.buffer.read() if sys.stdin and not sys.stdin.isatty() else b""
    folder = str(Path.cwd() / options.get("chdir", ""))
    addresses, remaining = env[wire.ADDRESSES].split(","), {}
    try:
        for node, tasks in tasks_of(layout, slot).items():
            connection = wire.connect(addresses[node])
            connection.send(Step(command, folder, env, stdin, tasks))
            remaining[connection] = len(tasks)
        return _follow(remaining, options)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (OSError, EOFError):
        # The controller restarts a job that has lost a node, and blames none of its processes.
        print("muster: srun: a node of the job is gone", file=sys.stderr, flush=True)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        time.sleep(600)
        wire.fail_job("srun: the job was not restarted")


def _check(options: Mapping[str, str], command: list[str], tasks: int) -> None:
    if unknown := sorted(options.keys() - _ACTED_ON - _HARMLESS - _NOT_ACTED_ON):
        raise ValueError(f"--{unknown[0]} is not supported; remove it")
    if tasks > 1 and options.get("mpi", "none") != "none":
        raise ValueError(
            "there is no PMI here; remove --mpi, or submit an MPI program as an MPIJob"
        )
    if not command:
        raise ValueError("it was given no command")
    for name in sorted(options.keys() & _NOT_ACTED_ON):
        print(f"muster: srun does not act on --{name}", file=sys.stderr, flush=True)


def _exported(text: str) -> dict[str, str]:
    entries = (entry.partition("=") for entry in text.split(","))
    return {name: value for name, equals, value in entries if equals}


def _with_free_slot(
    layout: Layout, options: Mapping[str, str], job: Allocation
) -> tuple[Layout, int]:
    """Steps of one task that run side by side each get a node and GPUs that no other has."""
    if sum(layout.counts.values()) > 1 or "overlap" in options:
        return layout, 0
    each, nodes = layout.gpus_per_task, eligible(options, job)
    slots = [(n, s) for n in nodes for s in range(job.gpus // each if each else job.tasks[n])]
    while True:
        for node, slot in slots:
            lock = os.open(Path(__file__).with_name(f"{node}-{slot}.lock"), os.O_CREAT, 0o600)
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # held until this process ends
                return layout._replace(counts={node: 1}), slot
            os.close(lock)
        if not (each or options.keys() & {"exact", "exclusive"}):
            return layout, 0
        time.sleep(0.2)


def _follow(remaining: dict[Connection, int], options: Mapping[str, str]) -> int:
    """The highest exit code. With `--kill-on-bad-exit`, the first that is not 0."""
    code, has_killed = 0, False

    def forward(number: int) -> None:
        for connection in remaining:
            with contextlib.suppress(OSError):
                connection.send(number)

    wire.on_signals((*wire.FORWARDED, "TERM"), forward)
    while remaining:
        for connection in (each for each in wait(list(remaining)) if isinstance(each, Connection)):
            message = connection.recv()
            if not isinstance(message, Exit):
                label = f"{message.rank}: ".encode() if "label" in options else b""
                stream = sys.stdout.buffer if message.stream == 1 else sys.stderr.buffer
                stream.writelines(label + line for line in message.data.splitlines(keepends=True))
                stream.flush()
                continue
            if message.code and not has_killed:
                code = max(code, message.code)
                print(f"srun: task {message.rank} exited with code {message.code}", file=sys.stderr)
                if has_killed := options.get("kill-on-bad-exit", "0") != "0":
                    forward(signal.SIGKILL)
            remaining[connection] -= 1
            if not remaining[connection]:
                del remaining[connection]
    return code
