"""Where a container's path leads on the machine. Paths are bytes, as the kernel has them."""

import errno
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

_MOST_LINKS = 40


class Mount(NamedTuple):
    source: bytes
    target: bytes
    writable: bool

    def seen_as(self, real: bytes) -> bytes | None:
        """The container's name for a path of the machine, if that is within the source."""
        if not (real + b"/").startswith(source := self.source.rstrip(b"/") + b"/"):
            return None
        return (self.target.rstrip(b"/") + b"/" + real[len(source) :]).rstrip(b"/") or b"/"


class Place(NamedTuple):
    seen: bytes  # by the container
    real: bytes
    mount: Mount | None
    mode: int  # 0 if nothing is there
    diverted: bool  # a mount was on the way, so the kernel alone would go astray


class View:
    def __init__(self, mounts: Iterable[Mount]) -> None:
        self._mounts = {mount.target: mount for mount in mounts}

    def resolve(self, path: bytes, *, follow: bool = True) -> Place:
        """Walks an absolute path as the kernel does. `follow` is for a link at its very end."""
        ahead, links, diverted = path.split(b"/")[::-1], 0, False
        root = self._mounts.get(b"/")
        behind = [(b"", root.source if root else b"", root)]
        mode, ending = stat.S_IFDIR, b""
        while ahead and stat.S_ISDIR(mode):
            name = ahead.pop()
            if name in (b"", b".", b".."):
                if name == b".." and len(behind) > 1:
                    behind.pop()
                ending = b"/." if name else b"/"
                continue
            seen, real, mount = behind[-1]
            seen, real, ending = seen + b"/" + name, real + b"/" + name, b""
            if seen in self._mounts:
                mount, diverted = self._mounts[seen], True
                real = mount.source
            mode = _mode(real)
            if stat.S_ISLNK(mode) and (ahead or follow):
                if (links := links + 1) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                link, mode = os.readlink(real), stat.S_IFDIR  # noqa: PTH115
                ahead += link.split(b"/")[::-1]
                del behind[1 if link.startswith(b"/") else len(behind) :]
            else:
                behind.append((seen, real, mount))
        seen, real, mount = behind[-1]
        real += b"/".join([b"", *ahead[::-1]]) if ahead else ending
        return Place(seen or b"/", real, mount, 0 if ahead else mode, diverted or root is not None)


def _mode(real: bytes) -> int:
    if real == b"/proc":  # its links mean something else to each process, so the walk ends here
        return 0
    try:
        return os.lstat(real).st_mode
    except OSError:
        return 0
