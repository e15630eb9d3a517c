"""A command to run, and all that is read from the user's machine before a cluster is asked."""

import random
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from muster.cli.submit import compose
from muster.cli.submit.flags import Flags
from muster.cli.submit.report import Report

FILES = "/muster/files"
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"  # no vowels, so that it spells no word


class Request(NamedTuple):
    command: Sequence[str]
    flags: Flags = Flags()
    stdin: bytes = b""  # what each rank reads as its standard input
    files: Mapping[str, bytes] = {}  # by name; each rank finds them in the folder `FILES`
    annotations: Mapping[str, str] = {}


class Prepared(NamedTuple):
    request: Request
    plan: compose.Plan


def prepare(request: Request, report: Report) -> Prepared:
    suffix = "".join(random.SystemRandom().choices(_SUFFIX_LETTERS, k=5))
    return Prepared(request, compose.plan(request.command, request.flags, suffix))
