"""What muster keeps in its home: `kubeconfig`, and everything else in the folder `cluster`."""

import contextlib
import fcntl
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from muster.local.errors import LocalClusterError

FORMAT = "muster local cluster, format 1\n"


@dataclass(frozen=True)
class Layout:
    home: Path

    @property
    def kubeconfig(self) -> Path:
        return self.home / "kubeconfig"

    @property
    def folder(self) -> Path:
        return self.home / "cluster"

    @property
    def logs(self) -> Path:
        return self.folder / "logs"

    @property
    def supervisor_log(self) -> Path:
        return self.logs / "supervisor.log"

    @property
    def pods(self) -> Path:
        """Has a folder for each pod, named by its UID."""
        return self.folder / "pods"

    @property
    def files(self) -> Path:
        """What pods wrote in the folders that were made for them. It is kept after the pods end."""
        return self.folder / "files"

    @property
    def history(self) -> Path:
        """The controller's SQLite database."""
        return self.folder / "history.db"

    @property
    def volumes(self) -> Path:
        """Has the folder of each volume claim, as `NAMESPACE/NAME`."""
        return self.folder / "volumes"

    @property
    def mount_points(self) -> Path:
        """Lists the paths that were made for pods, to be removed again."""
        return self.folder / "mount-points.json"

    @property
    def shape(self) -> Path:
        """What the last successful `up` was asked for."""
        return self.folder / "shape.json"

    @property
    def lock(self) -> Path:
        """Holds the supervisor's process id.

        It counts only while it is locked, so it is never stale.
        """
        return self.folder / "supervisor.lock"

    @property
    def ready(self) -> Path:
        """Describes the cluster, from when it is ready until it begins to stop."""
        return self.folder / "ready.json"

    def format(self) -> str | None:
        """None unless the folder is one of ours, of whatever version."""
        try:
            text = (self.folder / "format").read_text(errors="replace")
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
        return text if text.startswith(FORMAT.partition(",")[0]) else None

    def claim(self) -> None:
        """Make the folder, or check that the one which is there is ours to use."""
        if (found := self.format()) is None:
            self._check_unused()
            self.folder.mkdir(exist_ok=True)
            self.folder.chmod(0o700)
            (self.folder / "format").touch(0o600)
            (self.folder / "format").write_text(FORMAT)
        elif found != FORMAT:
            raise LocalClusterError(
                f"{self.folder} was made by another version of muster ({found.strip()}). Use that "
                "version, or start afresh with `muster down --delete`."
            )
        self.logs.mkdir(mode=0o700, exist_ok=True)

    def erase(self) -> None:
        if self.format() is None:
            self._check_unused()
            return
        self.kubeconfig.unlink(missing_ok=True)
        for entry in self.folder.iterdir():
            if entry.name != "format":  # goes last, so that an interrupted erase can be repeated
                remove(entry)
        remove(self.folder)

    def supervised(self) -> bool:
        """Whether a supervisor is running, which is so exactly while its lock is held."""
        try:
            with self.lock.open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except OSError:
            return False
        return False

    def is_up(self) -> bool:
        return self.supervised() and self.ready.exists()

    def _check_unused(self) -> None:
        empty = self.folder.is_dir() and not any(self.folder.iterdir())
        for path in [self.kubeconfig] if empty else [self.kubeconfig, self.folder]:
            if os.path.lexists(path):
                raise LocalClusterError(
                    f"{path} is not muster's and is left alone. Set $MUSTER_HOME to another folder."
                )


def write_private(path: Path, text: str) -> None:
    """Replace a file in one step, with one that no other user can ever have opened."""
    draft = path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
    draft.replace(path)


def remove(path: Path) -> None:
    """Remove a file or a tree, even one that a pod has made read-only. Links are not followed."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                with contextlib.suppress(OSError):
                    folder.chmod(0o700)
    shutil.rmtree(path)
