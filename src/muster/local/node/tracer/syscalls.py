"""The system calls of x86-64 that name a file, and the filter that stops a process at them."""

import errno
import os
import struct
from enum import Enum, auto
from typing import NamedTuple

MMAP, CONNECT, BIND, UNAME, GETCWD, FCHDIR, PRCTL = 9, 42, 49, 63, 79, 81, 157
_NO_FOLLOW, _FOLLOW, _DO_NOT_WATCH_TARGET = 0x100, 0x400, 0x2000000


class Use(Enum):
    READ = auto()
    WRITE = auto()
    CREATE = auto()
    REMOVE = auto()
    OPEN = auto()  # the next argument has the flags
    ACCESS = auto()  # the next argument has the mode
    ENTER = auto()
    EXECUTE = auto()  # the next argument has the command's words


class Operand(NamedTuple):
    """The numbers are positions among the call's arguments."""

    path: int
    use: Use
    at: bool = False  # the argument before it is the folder that it starts from
    follow: bool = True
    unless: tuple[int, int] = (0, 0)  # an argument, and its bit that inverts `follow`

    def follows(self, arguments: list[int]) -> bool:
        if self.use is Use.OPEN:
            flags, exclusive = arguments[self.path + 1], os.O_CREAT | os.O_EXCL
            return not flags & os.O_NOFOLLOW and flags & exclusive != exclusive
        return self.follow != bool(arguments[self.unless[0]] & self.unless[1])


def _plain(use: Use, path: int = 0) -> Operand:
    return Operand(path, use, follow=use not in (Use.CREATE, Use.REMOVE))


def _at(use: Use, path: int = 1, flags: int = 0) -> Operand:
    return _plain(use, path)._replace(at=True, unless=(flags, _NO_FOLLOW if flags else 0))


OPERANDS: dict[int, list[Operand]] = {
    2: [_plain(Use.OPEN)],  # open
    4: [_plain(Use.READ)],  # stat
    6: [Operand(0, Use.READ, follow=False)],  # lstat
    21: [_plain(Use.ACCESS)],  # access
    59: [_plain(Use.EXECUTE)],  # execve
    76: [_plain(Use.WRITE)],  # truncate
    80: [_plain(Use.ENTER)],  # chdir
    82: [_plain(Use.REMOVE), _plain(Use.REMOVE, 1)],  # rename
    83: [_plain(Use.CREATE)],  # mkdir
    84: [_plain(Use.REMOVE)],  # rmdir
    85: [_plain(Use.WRITE)],  # creat
    86: [Operand(0, Use.READ, follow=False), _plain(Use.CREATE, 1)],  # link
    87: [_plain(Use.REMOVE)],  # unlink
    88: [_plain(Use.CREATE, 1)],  # symlink
    89: [Operand(0, Use.READ, follow=False)],  # readlink
    90: [_plain(Use.WRITE)],  # chmod
    92: [_plain(Use.WRITE)],  # chown
    94: [Operand(0, Use.WRITE, follow=False)],  # lchown
    132: [_plain(Use.WRITE)],  # utime
    133: [_plain(Use.CREATE)],  # mknod
    137: [_plain(Use.READ)],  # statfs
    188: [_plain(Use.WRITE)],  # setxattr
    189: [Operand(0, Use.WRITE, follow=False)],  # lsetxattr
    191: [_plain(Use.READ)],  # getxattr
    192: [Operand(0, Use.READ, follow=False)],  # lgetxattr
    194: [_plain(Use.READ)],  # listxattr
    195: [Operand(0, Use.READ, follow=False)],  # llistxattr
    197: [_plain(Use.WRITE)],  # removexattr
    198: [Operand(0, Use.WRITE, follow=False)],  # lremovexattr
    235: [_plain(Use.WRITE)],  # utimes
    254: [Operand(1, Use.READ, unless=(2, _DO_NOT_WATCH_TARGET))],  # inotify_add_watch
    257: [_at(Use.OPEN)],  # openat
    258: [_at(Use.CREATE)],  # mkdirat
    259: [_at(Use.CREATE)],  # mknodat
    260: [_at(Use.WRITE, flags=4)],  # fchownat
    261: [_at(Use.WRITE)],  # futimesat
    262: [_at(Use.READ, flags=3)],  # newfstatat
    263: [_at(Use.REMOVE)],  # unlinkat
    264: [_at(Use.REMOVE), _at(Use.REMOVE, 3)],  # renameat
    265: [Operand(1, Use.READ, True, False, (4, _FOLLOW)), _at(Use.CREATE, 3)],  # linkat
    266: [_at(Use.CREATE, 2)],  # symlinkat
    267: [Operand(1, Use.READ, at=True, follow=False)],  # readlinkat
    268: [_at(Use.WRITE)],  # fchmodat
    269: [_at(Use.ACCESS)],  # faccessat
    280: [_at(Use.WRITE, flags=3)],  # utimensat
    303: [Operand(1, Use.READ, True, False, (4, _FOLLOW))],  # name_to_handle_at
    316: [_at(Use.REMOVE), _at(Use.REMOVE, 3)],  # renameat2
    322: [_at(Use.EXECUTE, flags=4)],  # execveat
    332: [_at(Use.READ, flags=2)],  # statx
    439: [_at(Use.ACCESS, flags=3)],  # faccessat2
    452: [_at(Use.WRITE, flags=3)],  # fchmodat2
}
# Their paths would escape us. Told that the kernel is too old for them, programs use those above.
_WITHHELD = (425, 437)  # io_uring_setup, openat2
_LAST_KNOWN = 462


def seccomp_filter() -> bytes:
    """A classic BPF program. A call of another architecture is withheld too."""
    load, equal, greater, answer, x86_64 = 0x20, 0x15, 0x25, 0x06, 0xC000003E
    allow, trace, withhold = 0x7FFF0000, 0x7FF00000, 0x00050000 | errno.ENOSYS
    verdicts = dict.fromkeys([*OPERANDS, CONNECT, BIND, UNAME, GETCWD, FCHDIR, PRCTL], trace)
    verdicts |= dict.fromkeys(_WITHHELD, withhold)
    program = [(load, 0, 0, 4), (equal, 1, 0, x86_64), (answer, 0, 0, withhold), (load, 0, 0, 0)]
    for number, verdict in verdicts.items():
        program += [(equal, 0, 1, number), (answer, 0, 0, verdict)]
    program += [(greater, 0, 1, _LAST_KNOWN), (answer, 0, 0, withhold), (answer, 0, 0, allow)]
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)
