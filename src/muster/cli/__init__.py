"""The `muster` command.

`syntax` declares the command line and imports next to nothing, so that `--help` answers at once.
What each command does is in `commands`, and is imported only when it runs.
"""

import atexit
import gc


def main() -> None:
    # Imports make many objects and no garbage, and collecting took a fifth of a command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from muster.cli.syntax.app import app

    app(prog_name="muster")
