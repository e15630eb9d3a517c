"""Which tasks a step has on which nodes. A step that cannot be run as asked raises `ValueError`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .options import compressed, gpus_in_gres, spread, typed_count
from .tasks import Task


class Allocation(NamedTuple):
    hosts: Sequence[str]
    tasks: Sequence[int]  # of each node
    gpus: int  # of each node
    gpus_per_task: int  # 0 if a node's tasks share all its GPUs


class Layout(NamedTuple):
    counts: dict[int, int]  # of tasks, by node
    gpus_per_task: int


def lay_out(options: Mapping[str, str], job: Allocation) -> Layout:
    total, per_node = _number(options, "ntasks"), _number(options, "ntasks-per-node")
    nodes = _nodes(options, job, total and -(-total // (per_node or 1)))
    counts = spread(total, len(nodes)) if total else [per_node or job.tasks[n] for n in nodes]
    if per_node and counts[0] > per_node:
        raise ValueError(f"{total} tasks do not fit on {len(nodes)} nodes at {per_node} each")
    each = _number(options, "gpus-per-task") or job.gpus_per_task
    asked = _gpus_per_node(options, len(nodes))
    if sum(counts) == 1 and asked:
        each = asked
    if max(each * counts[0], asked) > job.gpus:
        raise ValueError(f"the step needs more GPUs than the {job.gpus} that a node has")
    if 0 < asked < job.gpus and each * counts[0] != asked:
        raise ValueError("a step of several tasks takes all of a node's GPUs, or --gpus-per-task")
    return Layout({node: counts[at] for at, node in enumerate(nodes) if counts[at]}, each)


def tasks_of(layout: Layout, first_slot: int = 0) -> dict[int, list[Task]]:
    """By node. With GPUs of their own, a node's tasks take them in order from `first_slot`."""
    placed, rank, each = {}, 0, layout.gpus_per_task
    for position, (node, count) in enumerate(layout.counts.items()):
        ranks = range(rank, rank + count)
        shared = {"SLURM_NODEID": str(position), "SLURM_GTIDS": ",".join(map(str, ranks))}
        placed[node] = [
            Task(
                procid,
                {**shared, "SLURM_PROCID": str(procid), "SLURM_LOCALID": str(local)},
                range((first_slot + local) * each, (first_slot + local + 1) * each) or None,
            )
            for local, procid in enumerate(ranks)
        ]
        rank += count
    return placed


def step_variables(layout: Layout, job: Allocation) -> dict[str, str]:
    counts = list(layout.counts.values())
    values = {
        **dict.fromkeys(("NTASKS", "NPROCS", "STEP_NUM_TASKS"), str(sum(counts))),
        **dict.fromkeys(("NNODES", "STEP_NUM_NODES"), str(len(counts))),
        **dict.fromkeys(("TASKS_PER_NODE", "STEP_TASKS_PER_NODE"), compressed(counts)),
        **dict.fromkeys(("LAUNCH_NODE_IPADDR", "SRUN_COMM_HOST"), job.hosts[0]),
        "NTASKS_PER_NODE": str(counts[0]),
        "STEP_NODELIST": ",".join(job.hosts[node] for node in layout.counts),
    }
    return {f"SLURM_{name}": value for name, value in values.items()}


def eligible(options: Mapping[str, str], job: Allocation) -> list[int]:
    listed, excluded = (options.get(name, "").split(",") for name in ("nodelist", "exclude"))
    if unknown := [host for host in listed if host and host not in job.hosts]:
        raise ValueError(f"{unknown[0]} is no node of this job; see `scontrol show hostnames`")
    numbered = list(enumerate(job.hosts))[_number(options, "relative") :]
    return [
        n for n, host in numbered if host not in excluded and (host in listed or listed == [""])
    ]


def _nodes(options: Mapping[str, str], job: Allocation, enough: int) -> list[int]:
    nodes = eligible(options, job)
    wanted = _number(options, "nodes") or min(enough or len(nodes), len(nodes))
    if not 0 < wanted <= len(nodes):
        raise ValueError(f"the step needs {wanted or 1} nodes, and can have {len(nodes)}")
    return nodes[:wanted]


def _gpus_per_node(options: Mapping[str, str], nodes: int) -> int:
    in_gres = typed_count(gpus_in_gres(options.get("gres", "")) or "0")
    per_node = _number(options, "gpus-per-node") or (in_gres[1] if in_gres else 0)
    return per_node or -(-_number(options, "gpus") // nodes)


def _number(options: Mapping[str, str], name: str) -> int:
    """0 if it is not given. Of a range of nodes, the least."""
    text = options.get(name, "0")
    if (found := typed_count(text.partition("-")[0] if name == "nodes" else text)) is None:
        raise ValueError(f"--{name} is {text!r}, which is no number")
    return found[1]
