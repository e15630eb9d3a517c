"""Translating one system call. An `OSError` from here is returned as the call's own failure."""

import errno
import os
import stat
import struct
from collections.abc import Sequence
from typing import NamedTuple

from muster.local.node.tracer import ptrace
from muster.local.node.tracer.syscalls import (
    BIND,
    CONNECT,
    FCHDIR,
    GETCWD,
    OPERANDS,
    PRCTL,
    UNAME,
    Use,
)
from muster.local.node.tracer.view import Mount, Place, View

_AT_CWD, _LONGEST_PATH, _LONGEST_ADDRESS, _UNIX = -100, 4096, 110, struct.pack("H", 1)
_FORBID_DUMPS = [4, 0]  # PR_SET_DUMPABLE

# The arguments to replace, by position. Bytes become a C string, and a list an array of pointers.
Changes = dict[int, int | bytes | list[int | bytes]]


class Folders:
    """The mounts by which a process came to its folders. The kernel knows only their real paths."""

    def __init__(self, parent: "Folders | None" = None) -> None:
        self.working: Mount | None = parent.working if parent else None
        self.opened: list[Mount] = list(parent.opened) if parent else []  # the latest first

    def note(self, place: Place) -> None:
        others = [mount for mount in self.opened if not mount.seen_as(place.real)]
        self.opened = [place.mount, *others] if place.mount else others


class Call(NamedTuple):
    tid: int
    folders: Folders
    number: int
    arguments: list[int]


class Translator:
    def __init__(self, mounts: Sequence[Mount], hostname: str) -> None:
        self.view = View(mounts)
        self._hostname = hostname
        self._handles: dict[Mount, int] = {}

    def translate(self, call: Call) -> Changes | int:
        """The changes to make, or the result of a call that is answered here."""
        if call.number in OPERANDS:
            return self._paths(call)
        if call.number in (BIND, CONNECT):
            return self._socket(call)
        if call.number == UNAME:
            system, _, *rest = os.uname()
            fields = [os.fsencode(field) for field in (system, self._hostname, *rest, "(none)")]
            ptrace.write(call.tid, call.arguments[0], struct.pack("65s" * 6, *fields))
            return 0
        if call.number == GETCWD and call.folders.working:
            seen = self._folder(call, _AT_CWD)[0] + b"\0"
            if len(seen) > call.arguments[1]:
                raise _failure(errno.ERANGE)
            ptrace.write(call.tid, call.arguments[0], seen)
            return len(seen)
        if call.number == FCHDIR:
            call.folders.working = self._folder(call, call.arguments[0])[1]
        if call.number == PRCTL and call.arguments[:2] == _FORBID_DUMPS:
            return 0  # as ssh-agent asks; it would shut us out of its memory too
        return {}

    def _paths(self, call: Call) -> Changes:
        changes: Changes = {}
        mounts, arguments = set(), call.arguments
        for operand in OPERANDS[call.number]:
            path = ptrace.read(call.tid, arguments[operand.path], _LONGEST_PATH).partition(b"\0")[0]
            if not path:  # the call is about an open file
                continue
            start = arguments[operand.path - 1] if operand.at else _AT_CWD
            place = self._locate(call, path, start, follow=operand.follows(arguments))
            _check(place, operand.use, arguments[operand.path + 1])
            if not place.real.startswith(b"/proc/"):
                mounts.add(place.mount)
            if place.diverted:
                changes[operand.path] = place.real
            if operand.use is Use.EXECUTE:
                changes |= self._script(call, path, place, operand.path)
            elif operand.use is Use.OPEN and stat.S_ISDIR(place.mode):
                call.folders.note(place)
            elif operand.use is Use.ENTER and os.access(place.real + b"/", os.X_OK):
                call.folders.working = place.mount
        if len(mounts) > 1:
            raise _failure(errno.EXDEV)
        return changes

    def _script(self, call: Call, path: bytes, place: Place, position: int) -> Changes:
        """Run a script's interpreter explicitly.

        The kernel would look for the interpreter outside the mounts, and would pass it the real
        path.
        """
        if not (stat.S_ISREG(place.mode) and os.access(place.real, os.R_OK | os.X_OK)):
            return {}
        with open(place.real, "rb") as file:  # noqa: PTH123
            line = file.readline(256)
        if not (line.startswith(b"#!") and (words := line[2:].strip().split(None, 1))):
            return {}
        interpreter = self._locate(call, words[0], _AT_CWD, follow=True)
        if not (place.diverted or interpreter.diverted):
            return {}
        rest = _pointers(call.tid, call.arguments[position + 1])[1:]
        return {position: interpreter.real, position + 1: [*words, path, *rest]}

    def _socket(self, call: Call) -> Changes:
        size = min(call.arguments[2] & 0xFFFF, _LONGEST_ADDRESS)
        address = ptrace.read(call.tid, call.arguments[1], size)
        if address[:2] != _UNIX or not (path := address[2:].partition(b"\0")[0]):
            return {}
        place = self._locate(call, path, _AT_CWD, follow=call.number == CONNECT)
        _check(place, Use.CREATE if call.number == BIND else Use.READ, 0)
        if not place.diverted:
            return {}
        address = _UNIX + place.real
        if place.mount and len(address) >= _LONGEST_ADDRESS:
            if place.mount not in self._handles:
                self._handles[place.mount] = os.open(place.mount.source, os.O_PATH)
            source = b"/proc/%d/fd/%d" % (os.getpid(), self._handles[place.mount])
            address = _UNIX + source + place.real.removeprefix(place.mount.source)
        return {1: address, 2: len(address)}

    def _locate(self, call: Call, path: bytes, start: int, *, follow: bool) -> Place:
        if path.startswith(b"/"):
            return self.view.resolve(path, follow=follow)
        seen, _, real = self._folder(call, start)
        if (
            seen.startswith(b"/")
            and self.view.resolve(seen + b"/").real == real.rstrip(b"/") + b"/"
        ):
            return self.view.resolve(seen + b"/" + path, follow=follow)
        return Place(path, path, None, 0, diverted=False)  # it starts where the view does not reach

    def _folder(self, call: Call, descriptor: int) -> tuple[bytes, Mount | None, bytes]:
        """As the container sees it, the mount that it is in, and its real path."""
        descriptor = (descriptor + 2**31) % 2**32 - 2**31  # a C int: the upper half is anything
        working = [call.folders.working] if call.folders.working else []
        link, mounts = (b"fd/%d" % descriptor, call.folders.opened)
        if descriptor == _AT_CWD:
            link, mounts = b"cwd", working
        try:
            real = os.readlink(b"/proc/%d/%s" % (call.tid, link))  # noqa: PTH115
        except FileNotFoundError:
            raise _failure(errno.EBADF) from None
        for mount in mounts:
            if seen := mount.seen_as(real):
                return seen, mount, real
        return real, None, real


def _check(place: Place, use: Use, flags: int) -> None:
    """Raises what the kernel would, if the mount were real."""
    if place.mount is None:
        return
    if use is Use.REMOVE and place.seen == place.mount.target:
        raise _failure(errno.EBUSY)
    if place.mount.writable:
        return
    is_stored = not place.mode or stat.S_ISREG(place.mode) or stat.S_ISDIR(place.mode)
    writing = os.O_WRONLY | os.O_RDWR | os.O_TRUNC | (0 if place.mode else os.O_CREAT)
    if (
        use in (Use.WRITE, Use.REMOVE)
        or (use is Use.CREATE and not os.path.lexists(place.real))
        or (use is Use.OPEN and is_stored and flags & writing)
        or (use is Use.ACCESS and is_stored and flags & os.W_OK)
    ):
        raise _failure(errno.EROFS)


def _pointers(tid: int, address: int) -> list[int]:
    """Read a null-terminated array of pointers, such as `argv`."""
    found: list[int] = []
    while block := ptrace.read(tid, address + 8 * len(found), 4096):
        found += struct.unpack_from(f"{len(block) // 8}Q", block) or [0]
        if 0 in found[-512:]:
            return found[: found.index(0)]
    return found


def _failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))
