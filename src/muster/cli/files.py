"""Reading the files that a user names."""

import contextlib
import sys
from pathlib import Path

from muster.cli.errors import CommandError


def read_file(file: str, most_bytes: int, remedy: str) -> tuple[bytes, str]:
    """Its bytes, with one too many if it is too large, and what to call it. `-` is stdin."""
    source = "standard input" if file == "-" else file
    try:
        with (
            contextlib.nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as f
        ):
            return f.read(most_bytes + 1), source
    except OSError as error:
        raise CommandError(f"cannot read {source}: {error.strerror}; {remedy}") from None
