"""Submitting submitit's pickled functions as one job, or as one array."""

import json
import secrets
import shlex
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from submitit.core import core
from submitit.core.job_environment import JobEnvironment
from submitit.core.utils import DelayedSubmission, FailedSubmissionError, JobPaths

from muster import keys
from muster.api.errors import BadField
from muster.cli.errors import CommandError
from muster.cli.sbatch.translate import Translation
from muster.cli.submit import naming
from muster.cli.submit.flags import Flags
from muster.cli.submit.request import FILES, Request
from muster.cli.submit.spellings import read_mounts, read_time
from muster.sdk import functions
from muster.sdk.blocking import Cluster
from muster.sdk.errors import MusterError
from muster.sdk.options import read_options
from muster.sdk.submitit_plugin import tasks
from muster.sdk.submitit_plugin.jobs import MusterJob, Watcher
from muster.sdk.submitit_plugin.parameters import DEFAULTS, read_parameters
from muster.sdk.submitting import submit_request

_SCRIPT, _SETUP = "run-tasks.py", "setup.sh"


class Settings(NamedTuple):
    """An executor's."""

    folder: Path
    slurm: dict[str, Any]
    options: dict[str, Any]  # which win over Slurm's parameters
    max_num_timeout: int
    python: str | None


def submit_all(settings: Settings, calls: Sequence[DelayedSubmission]) -> list[core.Job[Any]]:
    try:
        return _submit_all(settings, calls)
    except (MusterError, CommandError, BadField) as error:
        raise FailedSubmissionError(str(error)) from None


def _submit_all(settings: Settings, calls: Sequence[DelayedSubmission]) -> list[core.Job[Any]]:
    target, own = read_options(settings.options)
    slurm = DEFAULTS | settings.slurm
    job = read_parameters(slurm, own, JobEnvironment.USR_SIG)
    for warning in job.warnings:
        warnings.warn(warning, stacklevel=2)
    number = str(10**8 + secrets.randbelow(9 * 10**8))  # programs take Slurm's ids for numbers
    is_array = len(calls) > 1
    resumes = any(hasattr(call.function, "checkpoint") for call in calls)
    requeues = settings.max_num_timeout if resumes else 0
    flags = job.flags._replace(
        name=f"{naming.slug(str(slurm['job_name']))[:30].rstrip('-')}-{number}",
        array=f"0-{len(calls) - 1}%{slurm['array_parallelism']}" if is_array else None,
        env=[*(own.env or ()), f"SUBMITIT_PREEMPT_SIGNAL={JobEnvironment.USR_SIG}"],
    )
    ids = [f"{number}_{index}" for index in range(len(calls))] if is_array else [number]

    def request(local: bool) -> Request:
        if not local:
            _check_shared(settings.folder, flags)
        for job_id, call in zip(ids, calls, strict=True):
            paths = JobPaths(settings.folder, job_id)
            paths.folder.mkdir(parents=True, exist_ok=True)
            call.set_timeout(read_time(flags.time) // 60 if flags.time else 0, requeues)
            call.dump(paths.submitted_pickle)
        return Request(
            _command(settings, job, number, is_array=is_array, local=local),
            flags,
            files=_files(settings),
            annotations={keys.REQUEUE_ON_TIMEOUT: str(requeues)} if requeues and flags.time else {},
            exports=job.exports,
        )

    watcher = Watcher(dict(zip(ids, submit_request(Cluster(target), request), strict=True)))
    ranks = range(sum(job.resources.tasks))
    return [MusterJob[Any](settings.folder, each, ranks).watched_by(watcher) for each in ids]


def _check_shared(folder: Path, flags: Flags) -> None:
    writable = [mount.path for mount in read_mounts(flags.volume or []) if not mount.read_only]
    if not any(map(folder.is_relative_to, writable)):
        fixed = JobPaths.get_first_id_independent_folder(folder)
        raise MusterError(
            f"submitit passes functions and results through {fixed}, which the job would not see."
            " Put that folder on a shared volume claim that this machine mounts too, and mount the"
            " claim at the same path with muster_volume='CLAIM:PATH' (in Hydra,"
            " hydra.launcher.volume). With no shared claim, use muster.submit."
        )


def _files(settings: Settings) -> dict[str, bytes]:
    """The setup lines often export keys, so they are sent as a file, and are not in the spec."""
    setup = "\n".join([*(settings.slurm.get("setup") or ()), 'exec "$@"\n'])
    return {_SCRIPT: Path(tasks.__file__).read_bytes(), _SETUP: setup.encode()}


def _command(
    settings: Settings, job: Translation, number: str, *, is_array: bool, local: bool
) -> list[str]:
    per_node, chdir = job.resources.tasks[0], job.lines.get("chdir")
    told = {
        "folder": str(settings.folder),
        "id": number,
        "name": job.lines["job-name"].value,
        "is_array": is_array,
        "tasks_per_node": per_node,
        "cpus_per_task": max(job.resources.cpus // per_node, 1),
        "stderr_to_stdout": bool(settings.slurm.get("stderr_to_stdout")),
        "cwd": chdir.value if chdir else "" if job.flags.workdir else str(Path.cwd()),
        "path": functions.search_path(local=local),
    }
    python = shlex.split(settings.python or shlex.quote(functions.interpreter(local=local)))
    command = [*python, f"{FILES}/{_SCRIPT}", json.dumps(told)]
    return ["bash", f"{FILES}/{_SETUP}", *command] if settings.slurm.get("setup") else command
