"""Naming the gang that a decision failed on, so that it can be quarantined."""

from collections.abc import Iterator
from contextlib import contextmanager

from muster.core.model.gang import Gang


class SchedulingError(Exception):
    """A bug in muster, hit while deciding on one gang. The cache can no longer be trusted."""

    def __init__(self, gang: Gang) -> None:
        super().__init__(f"cannot decide on {gang}")
        self.uid = gang.uid


@contextmanager
def attributed_to(gang: Gang) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise SchedulingError(gang) from error
