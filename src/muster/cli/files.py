"""Reading the files that a user names."""

import sys
from pathlib import Path

from muster.cli.errors import CommandError


def read_file(file: str, most_bytes: int, remedy: str) -> tuple[bytes, str]:
    """Returns the bytes, and the name to use in messages. `-` is standard input.

    At most `most_bytes + 1` are read, so the caller can tell that a file is too large.
    """
    source = "standard input" if file == "-" else file
    try:
        if file == "-":
            return sys.stdin.buffer.read(most_bytes + 1), source
        with Path(file).open("rb") as stream:
            return stream.read(most_bytes + 1), source
    except OSError as error:
        raise CommandError(f"cannot read {source}: {error.strerror}; {remedy}") from None
