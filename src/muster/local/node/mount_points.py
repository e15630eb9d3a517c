"""Making the paths that a container needs, so that nothing written beside them is lost.

A missing mount point or working folder is made on the machine, as a container runtime makes it in
an image, and is removed again if it is still empty when no pod needs it. Where the user may not
make it, a folder of the pod's own stands in for the topmost missing one.
"""

import contextlib
import fcntl
import json
import os
from collections.abc import Sequence
from pathlib import Path

from muster.local.layout import write_private
from muster.local.node.sandbox import Mount, nearest_existing

# Kubernetes' clients take this folder to mean that they run in a pod, so it is never made here.
_POD_SECRETS = Path("/var/run/secrets/kubernetes.io").resolve()


class MountPoints:
    """The paths that were made, and the pods that need them.

    The paths are also listed in the file `record`, so that `down` or the next `up` can remove them
    after a crash.
    """

    def __init__(self, record: Path, umask: int = 0o077) -> None:
        self._record = record
        self._umask = umask
        stored = json.loads(record.read_text()) if record.exists() else []
        self._made = {Path(path) for path in stored}
        self._needed: dict[str, set[Path]] = {}  # by the pod's UID
        self._locks: dict[Path, int] = {}

    def arrange(
        self, uid: str, mounts: Sequence[Mount], folder: Path, stand_ins: Path
    ) -> list[Mount]:
        """The mounts and any stand-ins, outermost first, with no link in any target."""
        placed: list[Mount] = []
        for mount in sorted(mounts, key=lambda mount: _real(mount.target, mounts)):
            target = _real(mount.target, placed)
            if mount.source in self._made:
                self._need(uid, mount.source)
            if not self._provide(uid, target, placed, is_folder=mount.source.is_dir()):
                self._stand_in(uid, target, placed, stand_ins, mount.source)
            placed.append(mount._replace(target=target))
        folder = _real(folder, placed)
        if not self._provide(uid, folder, placed, is_folder=True):
            self._stand_in(uid, folder, placed, stand_ins, None)
        return sorted(placed, key=lambda mount: mount.target)

    def release(self, uid: str) -> None:
        self._needed.pop(uid, None)
        self.tidy()

    def tidy(self) -> None:
        """Remove the paths that are empty and not needed.

        One that has gained content is left for good.
        """
        needed = set[Path]().union(*self._needed.values())
        for path in self._locks.keys() - needed:
            os.close(self._locks.pop(path))
        left = self._made & needed
        for path in sorted(self._made - needed, reverse=True):
            if any(path in other.parents for other in left) or not _remove_if_empty(path):
                left.add(path)
        with contextlib.suppress(OSError):  # a full disk must not keep a pod from ending
            self._store(left)

    def _provide(self, uid: str, path: Path, placed: Sequence[Mount], *, is_folder: bool) -> bool:
        """False if the path belongs on the machine, and cannot be made there."""
        if above := _mount_above(path, placed):
            self._make(uid, above.source / path.relative_to(above.target), is_folder=is_folder)
            return True
        if path.is_relative_to(_POD_SECRETS) and not path.exists():
            return False
        try:
            self._make(uid, path, is_folder=is_folder)
        except OSError:
            return False
        return True

    def _stand_in(
        self, uid: str, path: Path, placed: list[Mount], stand_ins: Path, source: Path | None
    ) -> None:
        top = nearest_existing(path)
        if not top.is_dir():
            raise NotADirectoryError(f"cannot make {path}, as {top} is a file on this machine")
        if os.access(top, os.R_OK | os.X_OK):
            top /= path.relative_to(top).parts[0]
        if top != path or source is None:
            placed.append(Mount(stand_ins / top.relative_to("/"), top, writable=True))
            self._provide(uid, path, placed, is_folder=source is None or source.is_dir())

    def _make(self, uid: str, path: Path, *, is_folder: bool) -> None:
        if missing := [p for p in (*reversed(path.parents), path) if not os.access(p, os.F_OK)]:
            if not os.access(missing[0].parent, os.W_OK):
                raise PermissionError(f"cannot make {path}: {missing[0].parent} is not writable")
            self._store(self._made | set(missing))
        for each in missing:
            if each != path or is_folder:
                each.mkdir(exist_ok=True)
                each.chmod(0o777 & ~self._umask)
            else:
                each.touch()
        self._need(uid, path)

    def _need(self, uid: str, path: Path) -> None:
        """Removing a mount point undoes the mount, so a lock tells other clusters to leave it."""
        self._needed.setdefault(uid, set()).add(path)
        if path in self._locks or path.is_relative_to(self._record.parent):
            return
        with contextlib.suppress(OSError):
            if _is_empty(path):
                self._locks[path] = os.open(path, os.O_RDONLY)
                fcntl.flock(self._locks[path], fcntl.LOCK_SH | fcntl.LOCK_NB)

    def _store(self, made: set[Path]) -> None:
        if made != self._made:
            write_private(self._record, json.dumps(sorted(map(str, made))))
            self._made = made


def _mount_above(path: Path, mounts: Sequence[Mount]) -> Mount | None:
    above = (mount for mount in reversed(mounts) if path.is_relative_to(mount.target))
    return max(above, key=lambda mount: mount.target, default=None)


def _real(path: Path, mounts: Sequence[Mount]) -> Path:
    """Resolve the machine's symlinks, such as /var/run, except where a mount hides them."""
    real = Path("/")
    for name in path.parts[1:]:
        resolve = os.path.normpath if _mount_above(real, mounts) else os.path.realpath
        real = Path(resolve(real / name))
    return real


def _is_empty(path: Path) -> bool:
    if path.is_dir():
        with os.scandir(path) as entries:
            return next(entries, None) is None
    return path.is_file() and path.stat().st_size == 0


def _remove_if_empty(path: Path) -> bool:
    """Returns False if another local cluster's pod still needs the path."""
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        if _is_empty(path):
            is_folder = path.is_dir()
            lock = os.open(path, (os.O_RDONLY if is_folder else os.O_RDWR) | os.O_NOFOLLOW)
            stack.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            (path.rmdir if is_folder else path.unlink)()
    return True
