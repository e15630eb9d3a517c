"""The options that `sbatch` and `srun` have in common, and how they are written."""

from __future__ import annotations

import re
from collections.abc import Sequence

_SHORT = {
    "A": "account",
    "a": "array",
    "b": "begin",
    "C": "constraint",
    "c": "cpus-per-task",
    "D": "chdir",
    "d": "dependency",
    "e": "error",
    "G": "gpus",
    "H": "hold",
    "i": "input",
    "J": "job-name",
    "K": "kill-on-bad-exit",
    "l": "label",
    "m": "distribution",
    "N": "nodes",
    "n": "ntasks",
    "O": "overcommit",
    "o": "output",
    "p": "partition",
    "Q": "quiet",
    "q": "qos",
    "r": "relative",
    "s": "oversubscribe",
    "t": "time",
    "u": "unbuffered",
    "v": "verbose",
    "W": "wait",
    "w": "nodelist",
    "x": "exclude",
}
_OLDER = {"tasks-per-node": "ntasks-per-node", "workdir": "chdir", "tasks": "ntasks"}
# These take a value only if it is joined to them.
_SWITCHES = {
    *("exact", "exclusive", "hold", "kill-on-bad-exit", "label", "no-requeue", "overcommit"),
    *("overlap", "oversubscribe", "pty", "quiet", "requeue", "unbuffered", "verbose", "whole"),
}


def split(words: Sequence[str]) -> tuple[list[tuple[str, str]], list[str]]:
    """The options, by their long names, and the words from the first that is no option."""
    options, rest = [], list(words)
    while rest and rest[0].startswith("-") and rest[0] != "-":
        word = rest.pop(0)
        if word == "--":
            break
        if word.startswith("--"):
            name, joined, value = word[2:].partition("=")
            name = name.replace("_", "-")
        else:
            name, joined, value = _SHORT.get(word[1], word[1]), word[2:], word[2:]
            if name in _SWITCHES and value.isalpha():  # as in `-ul`
                rest.insert(0, f"-{value}")
                value = ""
        if not joined and name not in _SWITCHES and rest and not rest[0].startswith("-"):
            value = rest.pop(0)
        options.append((_OLDER.get(name, name), value))
    return options, rest


def spread(tasks: int, nodes: int) -> list[int]:
    """How many tasks each node has. As in Slurm, the first nodes take those that are left over."""
    return [tasks // nodes + (node < tasks % nodes) for node in range(nodes)]


def compressed(counts: Sequence[int]) -> str:
    """As in `SLURM_TASKS_PER_NODE`: `3,2(x4)`. Equal counts are next to each other."""
    runs = {count: counts.count(count) for count in dict.fromkeys(counts)}
    return ",".join(f"{count}(x{run})" if run > 1 else str(count) for count, run in runs.items())


def typed_count(text: str) -> tuple[str, int] | None:
    """GPUs, written as `4` or `a100:4`."""
    found = re.fullmatch(r"(?:([\w.-]+):)?([0-9]{1,6})", text)
    return (found[1] or "", int(found[2])) if found else None


def gpus_in_gres(text: str) -> str | None:
    """Of `gpu`, `gpu:4`, `gpu:a100` or `gpu:a100:4` in a list, the part for `typed_count`."""
    for entry in text.split(","):
        name, _, rest = re.sub("^gres[:/]", "", entry).partition(":")
        if name == "gpu":
            return rest if typed_count(rest) else f"{rest}:1".lstrip(":")
    return None
