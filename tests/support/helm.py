"""The real Helm, from conda-forge."""

import asyncio
import shutil
import sys
from pathlib import Path

from tests.support import debian

CHART = Path(__file__).parents[2] / "charts/muster"
PACKAGE = "kubernetes-helm==4.2.0"


def ensure():
    return debian.cached("helm", (PACKAGE,), _install) / "helm"


def _install(staging):
    debian.run(sys.executable, "-P", "-m", "muster.local.download", staging / "conda", PACKAGE)
    (kept := staging / "kept").mkdir()
    shutil.copy(staging / "conda/prefix/bin/helm", kept)
    return kept


async def run(home, *arguments):
    """Its output. It sees nothing of the user's, so a cluster has to be named."""
    process = await asyncio.create_subprocess_exec(
        ensure(),
        *map(str, arguments),
        env={"HOME": str(home)},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    out, err = await process.communicate()
    assert process.returncode == 0, err.decode()
    return out.decode()
