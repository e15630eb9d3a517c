"""Messages for people. Control characters from a cluster or a file are escaped, never passed on."""

import re
import sys

import typer

# Control characters but the newline, and those that reorder a line or cannot be encoded.
_UNSAFE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str) -> None:
    """Muster's messages go to standard error, which leaves standard output to the job."""
    _write("muster:", text, "cyan")


def warn(text: str) -> None:
    _write("warning:", text, "yellow")


def print_error(text: str) -> None:
    _write("error:", text, "red")


def _write(label: str, text: str, colour: str) -> None:
    sys.stdout.flush()
    indented = printable(text).replace("\n", "\n" + " " * (len(label) + 1))
    typer.echo(f"{typer.style(label, fg=colour, bold=True)} {indented}", err=True)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
