"""submitit's parameters, which are sbatch's options, as those of a job. Nothing here does I/O."""

import re
from collections.abc import Mapping
from typing import Any

from muster.cli.errors import CommandError
from muster.cli.sbatch.script import Directive, Script
from muster.cli.sbatch.translate import Translation, translate
from muster.cli.submit.flags import Flags
from muster.cli.submit.spellings import read_time

ORIGIN = "submitit's parameters"
DEFAULTS = {"job_name": "submitit", "time": 5, "signal_delay_s": 90, "array_parallelism": 256}
_NOT_FOR_SBATCH = (
    *("additional_parameters", "array_parallelism", "setup", "signal_delay_s"),
    *("stderr_to_stdout", "use_srun"),
)


def read_parameters(slurm: Mapping[str, Any], own: Flags, signal: str) -> Translation:
    """`own` are muster's options, which win. `signal` is the one that submitit checkpoints at."""
    given = {**slurm, **(slurm.get("additional_parameters") or {})}
    if gpus := given.pop("num_gpus", None):  # its older name
        given.setdefault("gpus_per_node", gpus)
    if after := given.get("dependency"):  # a job's name ends in its id, and its index if it has one
        given["dependency"] = re.sub(r":(\d+)", r":*-\1", after).replace("_", "-")
    lines = [
        Directive(name.replace("_", "-"), str(value), ORIGIN)
        for name, value in given.items()
        if value and name not in _NOT_FOR_SBATCH
    ]
    job = translate(Script(ORIGIN, "srun", lines, []), own, {})
    if len(set(job.resources.tasks)) > 1:
        raise CommandError(f"{ORIGIN}: every node must have as many tasks; use tasks_per_node")
    if not job.flags.time:
        return job
    limit, delay = read_time(job.flags.time), slurm["signal_delay_s"]
    lead = delay if delay < limit else limit // 2
    return job._replace(flags=job.flags._replace(signal=f"{signal}@{lead}"))
