"""Runs one pod's submitit tasks, as srun would: `tasks.py SETTINGS`.

Each task gets Slurm's variables, so submitit's own `JobEnvironment` works, as does whatever else
reads them. This file is sent with the job, so the image needs submitit, and not muster.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from types import FrameType
from typing import Any

try:
    from submitit.core import job_environment, submission
    from submitit.core.utils import JobPaths, pickle_load
    from submitit.slurm.slurm import SlurmJobEnvironment
except ImportError as error:
    sys.exit(f"muster: the image cannot run a submitit job: {error}. Install submitit in it.")

SHARED_WITHIN = 60  # seconds; a network file system may be slow to show a new file
# These describe a pod. submitit's TorchDistributedEnvironment sets a task's, and refuses if set.
_OF_THE_POD = ("MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")


def given_up(paths: JobPaths) -> Path:
    return paths.submitted_pickle.with_suffix(".given-up")


class Handler(job_environment.SignalHandler):
    """Under Slurm it must guess why it is signalled. Here, a preemption is a SIGTERM alone."""

    leaving = False

    def has_timed_out(self) -> bool:
        return True

    def checkpoint_and_try_requeue(self, signum: int, frame: FrameType | None = None) -> None:
        if not self.leaving:
            self.leaving = True
            try:
                super().checkpoint_and_try_requeue(signum, frame)
            except Exception:  # submitit has given up, and muster would requeue the job
                given_up(self._job_paths).touch()
                raise

    def bypass(self, signum: int, frame: FrameType | None = None) -> None:
        if signum == signal.SIGTERM and not self.leaving:
            self.leaving = True
            if not hasattr(self._delayed.function, "checkpoint"):
                self._exit()
            self.checkpoint_and_exit(signum, frame)


def run_task(settings: dict[str, Any]) -> None:
    sys.path[:1] = [str(Path.cwd()), *settings["path"]]
    job_environment.SignalHandler = Handler  # type: ignore[misc]
    # Muster requeues a job that fails after its signal, so there is nothing to ask for.
    SlurmJobEnvironment._requeue = lambda self, countdown: None  # type: ignore[method-assign]
    submission.process_job(settings["folder"])


def slurm_variables(settings: dict[str, Any], local_rank: int) -> dict[str, str]:
    node, nodes = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    first, per_node = os.environ["MASTER_ADDR"], settings["tasks_per_node"]
    hosts = [f"{first[:-1]}{n}" if first.endswith("-0") else first for n in range(nodes)]
    values = {
        "JOB_ID": settings["id"],
        "JOB_NAME": settings["name"],
        "JOB_NUM_NODES": nodes,
        "NNODES": nodes,
        "JOB_NODELIST": ",".join(hosts),
        "NODELIST": ",".join(hosts),
        "NODEID": node,
        "NTASKS": nodes * per_node,
        "NTASKS_PER_NODE": per_node,
        "PROCID": node * per_node + local_rank,
        "LOCALID": local_rank,
        "CPUS_PER_TASK": settings["cpus_per_task"],
        "RESTART_COUNT": int(os.environ.get("MUSTER_ATTEMPT", "1")) - 1,
    }
    if settings["is_array"]:
        values["ARRAY_JOB_ID"] = settings["id"]
        values["ARRAY_TASK_ID"] = os.environ["MUSTER_ARRAY_INDEX"]
    return {f"SLURM_{name}": str(value) for name, value in values.items()}


def paths_of(settings: dict[str, Any], variables: dict[str, str]) -> JobPaths:
    index = f"_{variables['SLURM_ARRAY_TASK_ID']}" if settings["is_array"] else ""
    return JobPaths(settings["folder"], settings["id"] + index, int(variables["SLURM_PROCID"]))


def prepare_folder(paths: JobPaths) -> None:
    deadline = time.monotonic() + SHARED_WITHIN
    while not paths.submitted_pickle.exists():
        if time.monotonic() > deadline:
            sys.exit(
                f"muster: the job does not see {paths.submitted_pickle}. submitit's folder must be"
                " on the claim in muster_volume, and at the same path for the script and the job."
            )
        time.sleep(1)
    if given_up(paths).exists():
        sys.exit("muster: the job ran out of time, and submitit could not checkpoint it")
    if paths.result_pickle.exists() and pickle_load(paths.result_pickle)[0] == "error":
        paths.result_pickle.unlink()  # of an attempt in which this task lost its peers
    own = (paths.result_pickle, paths.submitted_pickle)[: 2 if paths.task_id == 0 else 1]
    for path in own:  # submitit refuses to write beside what a killed attempt left half written
        path.with_name(f"{path.name}.save_tmp").unlink(missing_ok=True)


def copy(source: int, path: Path, descriptor: int) -> None:
    """To submitit's file, and to the pod's log."""
    with path.open("ab", buffering=0) as file, os.fdopen(descriptor, "wb", closefd=False) as log:
        while data := os.read(source, 2**16):
            with contextlib.suppress(OSError):  # a full disk loses the file, and not the job
                file.write(data)
            log.write(data)
            log.flush()


def start(settings: dict[str, Any], local_rank: int) -> tuple[int, list[threading.Thread]]:
    """A task's process id, and the threads that copy its output."""
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_THE_POD}
    variables = slurm_variables(settings, local_rank)
    prepare_folder(paths := paths_of(settings, variables))
    out, to_out = os.pipe()
    err, to_err = os.pipe()
    redirections = ((to_out, 1), (to_out if settings["stderr_to_stdout"] else to_err, 2))
    pid = os.posix_spawn(
        sys.executable,
        [sys.executable, "-u", *sys.argv, "task"],
        {**inherited, **variables, "SUBMITIT_EXECUTOR": "slurm"},
        file_actions=[(os.POSIX_SPAWN_DUP2, *each) for each in redirections],
    )
    os.close(to_out)
    os.close(to_err)
    streams = ((out, paths.stdout, 1), (err, paths.stderr, 2))
    copies = [threading.Thread(target=copy, args=each, daemon=True) for each in streams]
    for each in copies:
        each.start()
    return pid, copies


def run_pod(settings: dict[str, Any]) -> int:
    """Returns the exit code of the first task that fails, which ends the others."""
    if settings["cwd"] and Path(settings["cwd"]).is_dir():
        os.chdir(settings["cwd"])
    tasks: set[int] = set()
    copies: list[threading.Thread] = []

    def forward(signum: int, frame: object = None) -> None:
        for pid in tasks:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signum)
        if not tasks and signum == signal.SIGTERM:
            sys.exit(128 + signum)

    for signum in (signal.SIGTERM, SlurmJobEnvironment._usr_sig()):
        signal.signal(signum, forward)
    for local_rank in range(settings["tasks_per_node"]):
        pid, its_copies = start(settings, local_rank)
        tasks.add(pid)
        copies += its_copies
    failure = 0
    while tasks:
        pid, status = os.wait()  # as a container's first process, of orphans too
        code = os.waitstatus_to_exitcode(status) if pid in tasks else 0
        tasks.discard(pid)
        if code and not failure:
            failure = code if code > 0 else 128 - code
            forward(signal.SIGKILL)
    for each in copies:
        each.join(timeout=5)  # what a task left running may keep its output open
    return failure


if __name__ == "__main__":
    given = json.loads(sys.argv[1])
    if sys.argv[2:]:
        run_task(given)
    else:
        sys.exit(run_pod(given))
