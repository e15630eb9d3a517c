"""A real browser: the one on PATH, or else Debian's, unpacked into muster's cache."""

import os
import shutil
from functools import partial

import pytest

from tests.support import debian

PACKAGES = ("chromium", "fonts-dejavu-core")
FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
)


def launch_options():
    if found := shutil.which("chromium"):
        return {"executable_path": found, "args": FLAGS}
    if not shutil.which("apt-get"):
        pytest.skip("the dashboard's tests need chromium on PATH, or apt-get to fetch it")
    root = debian.cached("chromium", PACKAGES, partial(debian.unpack, PACKAGES))
    libraries = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("usr/lib/*-linux-gnu/pulseaudio")]
    fonts = root / "fonts.conf"
    fonts.write_text(
        f"<fontconfig><dir>{root}/usr/share/fonts</dir><cachedir>{root}/var</cachedir></fontconfig>"
    )
    env = {"LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries)), "FONTCONFIG_FILE": str(fonts)}
    program = root / "usr/lib/chromium/chromium"
    return {"executable_path": program, "args": FLAGS, "env": os.environ | env}
