"""How many nodes there are, and which GPUs each one has."""

import os
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, count, islice

from muster.local.errors import LocalClusterError

DEFAULT_NODES = 2
MOST = 256
NODES_IN_A_RACK = 2


@dataclass(frozen=True)
class Shape:
    """What the user asked for. None is no preference."""

    nodes: int | None = None
    gpus_per_node: int | None = None

    def __post_init__(self) -> None:
        if self.nodes is not None and not 1 <= self.nodes <= MOST:
            raise LocalClusterError(f"the local cluster has 1 to {MOST} nodes, not {self.nodes}")
        if self.gpus_per_node is not None and not 0 <= self.gpus_per_node <= MOST:
            raise LocalClusterError(f"a local node has 0 to {MOST} GPUs, not {self.gpus_per_node}")

    def over(self, last: "Shape") -> "Shape":
        """This shape, with the values of `last` where it has no preference."""
        gpus = last.gpus_per_node if self.gpus_per_node is None else self.gpus_per_node
        return Shape(self.nodes or last.nodes, gpus)

    def allows(self, gpus: Sequence[int]) -> bool:
        """Whether nodes with these numbers of GPUs are what was asked for."""
        return self.nodes in (None, len(gpus)) and all(
            self.gpus_per_node in (None, number) for number in gpus
        )


@dataclass(frozen=True)
class Gpus:
    """The machine's GPUs, by their index in PCI order."""

    installed: int = 0
    usable: tuple[str, ...] = ()


def assign_devices(shape: Shape, gpus: Gpus) -> dict[str, list[str]]:
    """Each node's GPU indexes: real ones while they last, and then pretend ones."""
    nodes = shape.nodes or DEFAULT_NODES
    each, extra = divmod(len(gpus.usable), nodes)
    if shape.gpus_per_node is not None:
        each, extra = shape.gpus_per_node, 0
    devices = chain(gpus.usable, map(str, count(gpus.installed)))
    return {f"local-{n + 1}": list(islice(devices, each + (n < extra))) for n in range(nodes)}


def racks(nodes: Iterable[str]) -> dict[str, str]:
    """A pretend rack for each node in turn, so that topology can be tried."""
    return {node: f"rack-{n // NODES_IN_A_RACK + 1}" for n, node in enumerate(nodes)}


def read_gpus(listing: str, visible: str | None) -> Gpus:
    """From lines of `index, uuid`, keeping to the user's own `CUDA_VISIBLE_DEVICES`."""
    rows = [line.split(", ", 1) for line in listing.splitlines() if ", " in line]
    names = [name.strip() for name in (visible or "").split(",") if name.strip()]
    usable = (
        index
        for index, uuid in rows
        if visible is None or index in names or uuid.startswith(tuple(names))
    )
    return Gpus(len(rows), tuple(usable))


def detect_gpus() -> Gpus:
    query = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
    try:
        done = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return Gpus()
    return read_gpus(done.stdout, os.environ.get("CUDA_VISIBLE_DEVICES"))
