"""Opening the dashboard in the user's browser."""

import contextlib
import html
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Iterator
from pathlib import Path

from muster.local.layout import write_private

_WAITING = (
    '<!doctype html><meta http-equiv="refresh" content="1">'
    "<title>muster</title>muster ui is not running. Trying again."
)


@contextlib.contextmanager
def opener(address: str) -> Iterator[Callable[[str], None]]:
    """Gives a function that opens the address, with a fragment, in the user's browser.

    It does so through a private file, since any user can read a browser's command line.
    """
    with tempfile.TemporaryDirectory(prefix="muster-ui-") as folder:
        page = Path(folder, "dashboard.html")

        def show(fragment: str) -> None:
            write_private(page, _leading_to(address + fragment))
            # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()

        yield show


@contextlib.contextmanager
def bookmark(page: Path, address: str) -> Iterator[None]:
    """A private file that leads to the present address. No other program can serve it."""
    write_private(page, _leading_to(address))
    try:
        yield
    finally:
        with contextlib.suppress(OSError):  # the address in it is dead in any case
            write_private(page, _WAITING)


def _leading_to(address: str) -> str:
    target = html.escape(address)
    return (
        f'<!doctype html><meta http-equiv="refresh" content="0; url={target}">'
        f'<title>muster</title><a href="{target}">The dashboard</a>'
    )
