"""From Slurm's nodes and tasks to pods: each node is one pod, with what all its tasks need."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from muster.cli.errors import CommandError
from muster.cli.sbatch.pod.options import gpus_in_gres, spread, typed_count
from muster.cli.sbatch.script import Directive
from muster.cli.submit.compose import MOST_NODES
from muster.cli.submit.flags import Flags
from muster.cli.submit.spellings import Gpus, read_gpus

NAMES = {
    *("nodes", "ntasks", "ntasks-per-node", "ntasks-per-gpu", "cpus-per-task", "cpus-per-gpu"),
    *("gres", "gpus", "gpus-per-node", "gpus-per-task", "mem", "mem-per-cpu", "mem-per-gpu"),
}
MOST_TASKS_PER_NODE = 1024
_MEBIBYTES = {"K": 2**-10, "M": 1, "G": 2**10, "T": 2**20}
Directives = Mapping[str, Directive]


class Resources(NamedTuple):
    tasks: list[int]  # of each node
    gpus: Gpus  # of each node, as are the next two
    cpus: int
    mebibytes: int
    gpus_per_task: int


def read_resources(lines: Directives, flags: Flags) -> Resources:
    """`--nodes` and `--gpus` win here already, since the number of tasks may depend on them."""
    total, per_node = count(lines, "ntasks"), count(lines, "ntasks-per-node")
    nodes = count(lines, "nodes") if flags.nodes is None else flags.nodes
    if flags.nodes is None:
        nodes = min(nodes, total or nodes) or (-(-total // per_node) if total and per_node else 1)
    if not 1 <= nodes <= MOST_NODES:
        raise CommandError(f"--nodes is {nodes}; write a number from 1 to {MOST_NODES}")
    gpus = _gpus(lines, nodes) if flags.gpus is None else read_gpus(flags.gpus)
    per_node = per_node or count(lines, "ntasks-per-gpu") * gpus.each
    tasks = spread(max(total, nodes), nodes) if total else [per_node or 1] * nodes
    if tasks[0] > min(per_node or MOST_TASKS_PER_NODE, MOST_TASKS_PER_NODE):
        line = lines.get("ntasks") or lines.get("ntasks-per-node") or lines["ntasks-per-gpu"]
        raise line.refused(f"a node would have {tasks[0]} tasks, which is too many; add nodes")
    own = _typed(lines["gpus-per-task"]) if "gpus-per-task" in lines else Gpus(0)
    if own.each and not gpus.each and flags.gpus is None:
        gpus = own._replace(each=own.each * tasks[0])
    gpus_per_task = min(own.each, gpus.each // tasks[0])
    cpus = (
        count(lines, "cpus-per-gpu") * gpus.each or (count(lines, "cpus-per-task") or 1) * tasks[0]
    )
    sizes = (("mem", 1), ("mem-per-cpu", cpus), ("mem-per-gpu", gpus.each))
    memory = max(mebibytes(lines, name) * times for name, times in sizes)
    return Resources(tasks, gpus, cpus, memory, gpus_per_task)


def count(lines: Directives, name: str) -> int:
    """0 if the script has no such line. Of a range of nodes, the least."""
    if (line := lines.get(name)) is None:
        return 0
    if not (found := re.fullmatch(r"([1-9][0-9]{0,6})(-[0-9]+)?", line.value)):
        raise line.refused("write a number above 0")
    return int(found[1])


def mebibytes(lines: Directives, name: str) -> int:
    if (line := lines.get(name)) is None:
        return 0
    if not (
        found := re.fullmatch(r"([0-9]{1,12}(?:\.[0-9]+)?)(?:([KMGT])I?B?)?", line.value.upper())
    ):
        raise line.refused("write a size such as 500M or 16G")
    return int(-(-float(found[1]) * _MEBIBYTES[found[2] or "M"] // 1))


def _gpus(lines: Directives, nodes: int) -> Gpus:
    if line := lines.get("gpus-per-node"):
        return _typed(line)
    if (line := lines.get("gres")) and (text := gpus_in_gres(line.value)):
        return _typed(line, text)
    if line := lines.get("gpus"):
        if (in_all := _typed(line)).each % nodes:
            raise line.refused(f"each of the {nodes} nodes gets as many; use --gpus-per-node")
        return in_all._replace(each=in_all.each // nodes)
    return Gpus(0)


def _typed(line: Directive, text: str = "") -> Gpus:
    if (found := typed_count(text or line.value)) is None:
        raise line.refused("write a number of GPUs, such as 4 or a100:4")
    return Gpus(found[1], found[0].lower().replace("_", "-"))
