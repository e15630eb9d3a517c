"""From a script's `#SBATCH` lines to the options of `muster run`. Those that were typed win."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from muster.api import run_options, sweeps
from muster.cli.errors import CommandError
from muster.cli.sbatch import resources
from muster.cli.sbatch.resources import Directives, Resources, read_resources
from muster.cli.sbatch.script import Directive, Script
from muster.cli.submit.flags import Flags
from muster.cli.submit.spellings import slurm_seconds

_ACTED_ON = resources.NAMES | {
    *("array", "chdir", "dependency", "export", "job-name", "partition", "qos", "requeue"),
    *("signal", "time"),
}
# Without these a job would run at another time, or on other input, than its author meant.
_REFUSED = {
    "begin": "submit the job when it is to start, or use --after-any",
    "hold": "remove it, and use `muster hold`",
    "input": "redirect the input inside the script",
    "test-only": "remove it, and use --dry-run",
    "wrap": "write `muster run -- COMMAND`",
}
_IN_THE_LOG = "; the output goes to `muster logs`"
_NOTES = {
    **dict.fromkeys(("output", "error"), _IN_THE_LOG),
    "no-requeue": "; a job that is preempted starts again",
    "container-image": "; name the image with --image",
    "switches": "; keep the job in one rack with --within LEVEL",
    "constraint": "; choose a flavor with --gpus FLAVOR:N",
}
# These describe the user's machine, and mean something else in a pod.
_OF_THE_MACHINE = re.compile(
    r"HOME|USER|LOGNAME|SHELL|SHLVL|(OLD)?PWD|HOSTNAME|TERM|LANG|_|\w*PATH|\w*_HOME|TMPDIR"
    r"|(LC|XDG|SSH|CONDA|CUDA|SLURM|SLURMD|MUSTER|MASTER|BASH)_\w+|VIRTUAL_ENV|PS1|RANK|WORLD_SIZE"
)


class Translation(NamedTuple):
    flags: Flags
    lines: Directives  # of several with one name, the last
    resources: Resources
    exports: list[str]  # each is `NAME` or `NAME=VALUE`
    signals_script: bool  # and not its steps
    warnings: list[str]


def translate(script: Script, typed: Flags, yours: Mapping[str, str]) -> Translation:
    """`yours` is the caller's environment."""
    lines = {line.name: line for line in script.directives}
    asked = read_resources(lines, typed)
    warnings = [*_not_acted_on(script), *script.skipped, *_doubts(script, len(asked.tasks))]
    given, (flavor, gpus) = typed.given(), (asked.gpus.flavor, asked.gpus.each)
    after = _dependencies(None if typed.after_ok or typed.after_any else lines.get("dependency"))
    own = Flags(
        queue=lines["partition"].value.partition(",")[0] if "partition" in lines else None,
        priority=lines["qos"].value if "qos" in lines else None,
        nodes=len(asked.tasks),
        gpus=f"{flavor}:{gpus}" if flavor else str(gpus),
        cpu=str(asked.cpus),
        memory=f"{asked.mebibytes}Mi" if asked.mebibytes else None,
        time=_time(lines.get("time")),
        array=_array(lines.get("array")),
        after_ok=after["ok"],
        after_any=after["any"],
        signal=_signal(lines.get("signal")),
    )
    flags = own._replace(**given)
    if flags.signal and not flags.time and not typed.signal:
        warnings.append(f"{lines['signal']} is not acted on, as the job has no time limit")
        flags = flags._replace(signal=None)
    if flags.signal and script.uses(r"scontrol\s+requeue"):
        flags = flags._replace(requeue_on_timeout=True)
    if typed.signal or "signal" not in lines:
        signals_script = not script.uses("srun")
    else:
        signals_script = bool(re.match("R?BR?:", lines["signal"].value))
    exports = _exports(lines.get("export"), script, yours)
    return Translation(flags, lines, asked, exports, signals_script, warnings)


def _not_acted_on(script: Script) -> Iterator[str]:
    for line in script.directives:
        if line.name in _REFUSED:
            raise line.refused(f"muster has no such option; {_REFUSED[line.name]}")
        if line.name not in _ACTED_ON:
            if meant := sorted(name for name in _ACTED_ON if name.startswith(line.name)):
                raise line.refused(f"write the option in full, such as --{meant[0]}")
            yield f"{line} is not acted on{_NOTES.get(line.name, '')}"
        elif line.name == "mem" and not resources.mebibytes({"mem": line}, "mem"):
            yield f"{line} is not acted on; the job requests no memory"
        elif line.name == "gres" and re.search(r"(^|,)(?!(gres[:/])?gpu\b)", line.value):
            yield f"{line} is acted on only for GPUs"
        elif line.name == "partition" and "," in line.value:
            yield f"{line} is acted on only for the first partition"


def _doubts(script: Script, nodes: int) -> Iterator[str]:
    if nodes > 1 and (origin := script.uses("mpirun|mpiexec")):
        raise CommandError(f"{origin}: MPI cannot reach the other nodes; submit it as an MPIJob")
    if nodes > 1 and not script.uses("srun"):
        yield f"{script.source} has no srun, so it runs on only the first of its {nodes} nodes"
    if origin := script.uses(r"module\s+(load|add|purge)"):
        yield f"{origin}: few images have `module`; choose an --image with what the job needs"


def _time(line: Directive | None) -> str | None:
    if line is None or line.value.lower() in ("unlimited", "infinite", "-1"):
        return None
    if (seconds := slurm_seconds(line.value)) is None:
        raise line.refused("write MINUTES, HOURS:MINUTES:SECONDS or DAYS-HOURS:MINUTES:SECONDS")
    return f"0:0:{seconds}" if seconds else None


def _array(line: Directive | None) -> str | None:
    if line:
        sweeps.parse_indexes(line.value, f"{line.origin}: --array")
    return line.value if line else None


def _signal(line: Directive | None) -> str | None:
    if line is None:
        return None
    name, _, lead = re.sub("^[BR]{1,2}:", "", line.value).partition("@")
    run_options.parse_signal(text := f"{name}@{lead or 60}", f"{line.origin}: --signal")
    return text


def _dependencies(line: Directive | None) -> dict[str, list[str]]:
    after: dict[str, list[str]] = {"ok": [], "any": []}
    for entry in line.value.split(",") if line else ():
        found = re.fullmatch(r"after(ok|any):([^?+$]+)", entry)
        if line and not found:
            raise line.refused("write afterok:JOB or afterany:JOB, with the name of a muster job")
        if found:
            after[found[1]] += found[2].split(":")
    return after


def _exports(line: Directive | None, script: Script, yours: Mapping[str, str]) -> list[str]:
    """Slurm's `ALL` sends every variable. Here it sends those that the script itself reads."""
    entries = line.value.split(",") if line else ["ALL"]
    named = [entry for entry in entries if "=" in entry or entry in yours]
    if "ALL" not in map(str.upper, entries):
        return named
    read = {name for _, text in script.code() for name in re.findall(r"\$\{?(\w+)", text)}
    return sorted(n for n in read & yours.keys() if not _OF_THE_MACHINE.fullmatch(n)) + named
