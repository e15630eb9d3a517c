"""The entry point of the `muster` command."""

import atexit
import gc


def main() -> None:
    # Imports create many objects and no garbage. Collecting would take a fifth of a command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from muster.cli.syntax.app import app

    app(prog_name="muster")
