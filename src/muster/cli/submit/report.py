"""Where a submission's messages go: to the terminal, or wherever a Python caller wants them."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

from muster.cli import terminal


class Report(NamedTuple):
    say: Callable[[str], None]
    warn: Callable[[str], None]


TERMINAL = Report(terminal.say, terminal.warn)
QUIET = Report(lambda _: None, warnings.warn)
