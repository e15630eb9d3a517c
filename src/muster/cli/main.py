"""The entry point of the `muster` command."""

import atexit
import gc


def main() -> None:
    # Imports make many objects and no garbage, and collecting took a fifth of a command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from muster.cli.syntax.app import app

    app(prog_name="muster")
