"""A command to run, and all that is read from the user's machine before a cluster is asked."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from muster.cli.submit import archive, compose, naming, payload
from muster.cli.submit.flags import Flags
from muster.cli.submit.payload import Payloads
from muster.cli.submit.report import Report
from muster.cli.submit.sweeps import Sweep, read_sweep
from muster.cli.submit.variables import read_variables

FILES = payload.FILES


class Request(NamedTuple):
    command: Sequence[str]
    flags: Flags = Flags()
    stdin: bytes = b""  # what each rank reads as its standard input
    files: Mapping[str, bytes] = {}  # by name; each rank finds them in the folder `FILES`
    annotations: Mapping[str, str] = {}
    title: str = ""  # what a job with no `--name` is named after, if not after its command
    program: str = ""  # what must be on the PATH of a local job, if not the command's first word
    exports: Sequence[str] = ()  # like `--secret`, but any option overrides these


class Prepared(NamedTuple):
    request: Request
    plan: compose.Plan
    sweep: Sweep


def prepare(request: Request, report: Report, part_size: int = payload.PART) -> Prepared:
    flags = request.flags
    plan = compose.plan(request.command, flags, naming.new_suffix(), request.title)
    sweep = read_sweep(flags, plan.seconds)
    variables = read_variables(flags, os.environ, report, request.exports)
    files = {**request.files, **({payload.STDIN: request.stdin} if request.stdin else {})}
    folder = None if flags.workdir is None else archive.pack_folder(flags.workdir, report)
    if folder and not flags.volume:
        report.say("the job runs in a copy of --workdir; to keep what it writes, add a --volume")
    payloads = Payloads(
        payload.of_archive("workdir", folder, part_size) if folder else None,
        payload.of_archive("files", archive.pack_files(files), part_size) if files else None,
        payload.of_values(variables.secret) if variables.secret else None,
        has_stdin=bool(request.stdin),
    )
    return Prepared(request, plan._replace(env=variables.plain, payloads=payloads), sweep)
