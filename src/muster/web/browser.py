"""Opening the dashboard in the user's browser."""

import contextlib
import html
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def opened(address: str) -> Iterator[None]:
    """By way of a file that only this user can read, as anybody can read a command line."""
    with tempfile.TemporaryDirectory(prefix="muster-ui-") as folder:
        page, target = Path(folder, "dashboard.html"), html.escape(address)
        page.write_text(
            f'<!doctype html><meta http-equiv="refresh" content="0; url={target}">'
            f'<title>muster</title><a href="{target}">The dashboard</a>'
        )
        # Some browsers do not return until they are closed.
        threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        yield
