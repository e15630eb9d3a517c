"""The options for arrays, chains, retries and time limits, as a job's labels and annotations."""

import uuid
from collections.abc import Sequence
from typing import NamedTuple

from muster import keys
from muster.api import run_options, sweeps
from muster.api.k8s.meta import Json
from muster.api.limits import MOST_RESTARTS
from muster.api.run_options import RunOptions
from muster.cli.errors import CommandError
from muster.cli.submit.dependencies import find_dependencies
from muster.cli.submit.flags import Flags
from muster.core.sweeps.model import Member
from muster.kube.client import Client

REQUEUES = 20  # for `--requeue-on-timeout`
_TIES = (keys.ARRAY_ID, keys.ARRAY_SIZE, keys.ARRAY_LIMIT, keys.AFTER_OK, keys.AFTER_ANY)


class Sweep(NamedTuple):
    indexes: sweeps.Indexes | None  # None for a single job
    options: RunOptions
    after_ok: Sequence[str]
    after_any: Sequence[str]


class Marks(NamedTuple):
    """The name, labels and annotations of one job."""

    name: str
    labels: dict[str, str]
    annotations: dict[str, str]

    def put_on(self, manifest: Json) -> Json:
        meta = manifest["metadata"]
        added = {"labels": self.labels, "annotations": self.annotations}
        merged = {field: meta.get(field, {}) | new for field, new in added.items() if new}
        return manifest | {"metadata": meta | merged}


def read_sweep(flags: Flags, time_limit: int | None) -> Sweep:
    """Check all that can be checked without a cluster."""
    indexes = None if flags.array is None else sweeps.parse_indexes(flags.array, "--array")
    signal = None if flags.signal is None else run_options.parse_signal(flags.signal, "--signal")
    grace = None if flags.grace is None else run_options.parse_seconds(flags.grace, "--grace")
    if not 0 <= (flags.retries or 0) <= MOST_RESTARTS:
        raise CommandError(f"--retries is {flags.retries}; write 0 to {MOST_RESTARTS}")
    if time_limit is None and (signal or flags.requeue_on_timeout):
        option = "--signal" if signal else "--requeue-on-timeout"
        raise CommandError(f"{option} needs a time limit; add one, such as --time 4h")
    if signal and time_limit and signal.lead >= time_limit:
        raise CommandError(
            f"--signal is for {signal.lead}s before the limit, and --time is only {time_limit}s;"
            " write fewer seconds after the @"
        )
    options = RunOptions(flags.retries, REQUEUES * flags.requeue_on_timeout, signal, grace)
    return Sweep(indexes, options, flags.after_ok or (), flags.after_any or ())


async def jobs_of_sweep(client: Client, sweep: Sweep, name: str) -> list[Marks]:
    """One entry for each job to create, in the order in which to create them."""
    dependencies = await find_dependencies(client, sweep.after_ok, sweep.after_any)
    shared = run_options.write_run_options(sweep.options) | sweeps.write_dependencies(dependencies)
    if sweep.indexes is None:
        return [Marks(name, {}, shared)]
    (indexes, limit), array = sweep.indexes, str(uuid.uuid4())
    members = (Member(array, name, index, len(indexes), limit) for index in indexes)
    return [
        Marks(f"{name}-{each.index}", {keys.ARRAY: name}, shared | sweeps.write_member(each))
        for each in members
    ]


def untied(metadata: Json) -> Json:
    """For a job's copy, which is in no array and waits for nothing. It keeps its index."""
    labels = {k: v for k, v in metadata.get("labels", {}).items() if k != keys.ARRAY}
    annotations = {k: v for k, v in metadata.get("annotations", {}).items() if k not in _TIES}
    return metadata | {"labels": labels, "annotations": annotations}
