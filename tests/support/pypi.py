"""Python packages that only one test needs, in muster's cache and not beside the tests' own."""

import sys

from tests.support import debian


def installed(name, pins):
    """A folder for `PYTHONPATH`. `pins` are all that it needs beyond the tests' own packages."""

    def install(staging):
        pip = (sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile")
        debian.run(*pip, "--target", staging, *pins)
        return staging

    return debian.cached(name, (*pins, sys.version), install)
