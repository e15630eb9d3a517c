"""What `up` reports of a running local cluster. It is also stored, as `ready.json`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cluster:
    """A local cluster that is up."""

    gpus: tuple[int, ...]  # on each node
    pretend_gpus: int  # how many of all those the machine does not have
    kubectl: str
    warning: str = ""  # something that pods cannot do on this machine
    already_up: bool = False

    @property
    def nodes(self) -> int:
        return len(self.gpus)
