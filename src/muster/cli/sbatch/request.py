"""The job that runs an sbatch script: the script, its variables, and what stands in for Slurm."""

import os
import re
import secrets
import shlex
from collections.abc import Sequence
from importlib import resources
from pathlib import PurePath

from muster.api import run_options, sweeps
from muster.cli.errors import CommandError
from muster.cli.sbatch.pod.options import compressed
from muster.cli.sbatch.resources import count, mebibytes
from muster.cli.sbatch.script import Script, read_script
from muster.cli.sbatch.translate import Translation, translate
from muster.cli.submit.flags import Flags
from muster.cli.submit.report import Report
from muster.cli.submit.request import FILES, Request

_COMMANDS = ("srun", "scontrol", "sbatch", "salloc", "sbcast", "scancel")
_MAIN = b"from pod.commands import main\n\nraise SystemExit(main())\n"


def request_for(file: str, arguments: Sequence[str], typed: Flags, report: Report) -> Request:
    if typed.interactive or typed.tty:
        raise CommandError(
            f"{file} is an sbatch script, which has no terminal; leave out -i and -t"
        )
    script = read_script(file)
    job = translate(script, typed, os.environ)
    for warning in job.warnings:
        report.warn(warning)
    if names := dict.fromkeys(each.partition("=")[0] for each in job.exports):
        report.say(f"passing {', '.join(names)} to the script")
    name = typed.name or (line.value if (line := job.lines.get("job-name")) else "")
    values = variables(script, job, name or PurePath(file).name)
    settings = "".join(f"export {key}={shlex.quote(str(value))}\n" for key, value in values.items())
    text = script.text.lstrip()
    text = text if text.startswith("#!") else f"#!/bin/bash\n{script.text}"
    files = {"job": text, "settings": settings}
    files |= {f"bin/{command}": _stand_in(command) for command in _COMMANDS}
    encoded = {path: each.encode(errors="surrogateescape") for path, each in files.items()}
    return Request(
        ["sh", f"{FILES}/start.sh", *arguments],
        _with_stand_in_signal(job),
        files=encoded | _runtime(),
        title=name or PurePath(file).stem,
        exports=job.exports,
    )


def variables(script: Script, job: Translation, name: str) -> dict[str, object]:
    """As in Slurm, some are set only if the script has the option. Lightning goes by `NTASKS`."""
    lines, asked, tasks = job.lines, job.resources, job.resources.tasks
    has_tasks = bool(lines.keys() & {"ntasks", "ntasks-per-node", "ntasks-per-gpu"})
    cpus = int(job.flags.cpu) if job.flags.cpu and job.flags.cpu.isdecimal() else asked.cpus
    seed = 10**8 + secrets.randbelow(9 * 10**8)
    always: dict[str, object] = {
        **dict.fromkeys(("JOB_NUM_NODES", "NNODES"), len(tasks)),
        **dict.fromkeys(("PROCID", "LOCALID"), 0),
        "JOB_NAME": name,
        "CLUSTER_NAME": "muster",
        "TASKS_PER_NODE": compressed(tasks),
        "CPUS_ON_NODE": cpus,
        "JOB_CPUS_PER_NODE": compressed([cpus] * len(tasks)),
    }
    if_given = {
        **dict.fromkeys(("NTASKS", "NPROCS"), sum(tasks) if has_tasks else 0),
        **dict.fromkeys(("GPUS_ON_NODE", "GPUS_PER_NODE"), asked.gpus.each),
        "NTASKS_PER_NODE": has_tasks and tasks[0],
        "GPUS": "gpus" in lines and asked.gpus.each * len(tasks),
        "GPUS_PER_TASK": asked.gpus_per_task,
        "CPUS_PER_TASK": "cpus-per-task" in lines and max(cpus // tasks[0], 1),
        "CPUS_PER_GPU": count(lines, "cpus-per-gpu"),
        "MEM_PER_NODE": mebibytes(lines, "mem"),
        "MEM_PER_CPU": mebibytes(lines, "mem-per-cpu"),
        "MEM_PER_GPU": mebibytes(lines, "mem-per-gpu"),
        "JOB_PARTITION": job.flags.queue,
        "JOB_QOS": job.flags.priority,
    }
    slurms = always | {key: value for key, value in if_given.items() if value}
    if job.flags.array:
        indexes, _ = sweeps.parse_indexes(job.flags.array, "--array")
        slurms |= {"ARRAY_JOB_ID": seed, "ARRAY_TASK_COUNT": len(indexes)}
        slurms |= {"ARRAY_TASK_MIN": min(indexes), "ARRAY_TASK_MAX": max(indexes)}
        slurms["ARRAY_TASK_STEP"] = indexes[1] - indexes[0] if indexes[1:] else 1
    ours = {
        "SEED": seed,
        "TASKS": ",".join(map(str, tasks)),
        "CHDIR": lines["chdir"].value if "chdir" in lines else "",
        "HAS_STEPS": "1" if len(tasks) > 1 or script.uses("|".join(_COMMANDS)) else "",
        "XCPU_IS_TERM": "1" if _warns_tasks_by_sigterm(job) else "",
        "SIGNALS_SCRIPT": "1" if job.signals_script else "",
    }
    return {f"SLURM_{key}": value for key, value in slurms.items()} | {
        f"MUSTER_SLURM_{key}": value for key, value in ours.items()
    }


def _warns_tasks_by_sigterm(job: Translation) -> bool:
    signal = job.flags.signal and run_options.parse_signal(job.flags.signal, "--signal")
    return bool(signal and signal.name == "TERM" and not job.signals_script)


def _with_stand_in_signal(job: Translation) -> Flags:
    """A node takes SIGTERM for its pod's end, so that warning reaches it as SIGXCPU."""
    if not (job.flags.signal and _warns_tasks_by_sigterm(job)):
        return job.flags
    return job.flags._replace(signal=re.sub("^[^@]*", "XCPU", job.flags.signal))


def _stand_in(command: str) -> str:
    return f'#!/bin/sh\nexec "$MUSTER_SLURM_PYTHON" -I -S "${{0%/*}}/../lib" {command} "$@"\n'


def _runtime() -> dict[str, bytes]:
    package = resources.files(__package__)
    modules = (each for each in (package / "pod").iterdir() if each.name.endswith(".py"))
    return {
        **{f"lib/pod/{module.name}": module.read_bytes() for module in modules},
        "lib/pod/key": secrets.token_bytes(32),
        "lib/__main__.py": _MAIN,
        **{name: (package / name).read_bytes() for name in ("start.sh", "bash_env.sh")},
    }
