"""`python -m muster.local.download FOLDER SPEC...` installs conda packages in FOLDER/prefix.

It is a process of its own, so that Ctrl-C ends it at once and rattler's threads never live in a
process that forks. Progress goes to standard error, and the cause of a failure to standard output.
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

import rattler
from rattler.exceptions import SolverError

CHANNEL = "conda-forge"


async def install(folder: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        [CHANNEL],
        specs,
        gateway=rattler.Gateway(cache_dir=folder / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, folder / "prefix", cache_dir=folder / "packages", execute_link_scripts=False
    )


def main(folder: str, *specs: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        asyncio.run(install(Path(folder), list(specs)))
    except SolverError:
        print(f"{CHANNEL} has no binaries for this platform ({rattler.Subdir.current()}).")
    except Exception as error:  # rattler's errors have no common base
        cause = str(error).strip().partition("\n")[0]
        print(f"the download from {CHANNEL} failed ({cause}). Check the network and try again.")
    else:
        return 0
    return 1


if __name__ == "__main__":
    status = main(*sys.argv[1:])
    sys.stdout.flush()
    os._exit(status)  # rattler's threads crash an interpreter that shuts down under them
