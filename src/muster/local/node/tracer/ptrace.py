"""The kernel's side of tracing: a stopped thread's registers and memory."""

import ctypes
import os
from collections.abc import Callable
from typing import Any

CONTINUE, UNTIL_RETURN, LISTEN = 7, 24, 0x4208
FORKED, EXECUTED, FILTERED, STOPPED = (1, 2, 3), 4, 7, 128  # events
RETURNED = 0x80 | 5  # the signal of the stop that UNTIL_RETURN asks for
RESULT, NUMBER, INSTRUCTION = 10, 15, 16  # among the registers of x86-64
ARGUMENTS = (14, 13, 12, 7, 9, 8)
SYSCALL_WIDTH = 2

_GET_REGISTERS, _SET_REGISTERS, _GET_MESSAGE, _SEIZE = 12, 13, 0x4201, 0x4206
# Mark returns; report fork, vfork, clone, exec and the filter; kill all if the tracer dies.
_OPTIONS = 0x1 | 0x2 | 0x4 | 0x8 | 0x10 | 0x80 | 0x100000
_SET_SECCOMP, _FILTER, _SET_NO_NEW_PRIVILEGES = 22, 2, 38

Registers = ctypes.Array[ctypes.c_long]
_REGISTERS = ctypes.c_long * 27
_libc = ctypes.CDLL(None, use_errno=True)


def _function(name: str, *parameters: type[Any]) -> Callable[..., None]:
    function = _libc[name]
    function.argtypes = parameters

    def checked(*arguments: object) -> None:
        if function(*arguments) == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    return checked


_ptrace = _function("ptrace", ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p)
_prctl = _function("prctl", ctypes.c_int, *[ctypes.c_void_p] * 4)


def seize(pid: int) -> None:
    _ptrace(_SEIZE, pid, None, _OPTIONS)


def install(program: bytes) -> None:
    """Put the calling process, and all that descend from it, under a seccomp filter."""
    instructions = ctypes.create_string_buffer(program)
    description = (ctypes.c_ulong * 2)(len(program) // 8, ctypes.addressof(instructions))
    _prctl(_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    _prctl(_SET_SECCOMP, _FILTER, description, 0, 0)


def resume(tid: int, how: int = CONTINUE, signum: int = 0) -> None:
    _ptrace(how, tid, None, signum)


def registers(tid: int) -> Registers:
    _ptrace(_GET_REGISTERS, tid, None, found := _REGISTERS())
    return found


def set_registers(tid: int, values: Registers, changes: dict[int, int]) -> None:
    changed = _REGISTERS.from_buffer_copy(values)
    for index, value in changes.items():
        changed[index] = value
    _ptrace(_SET_REGISTERS, tid, None, changed)


def message(tid: int) -> int:
    _ptrace(_GET_MESSAGE, tid, None, ctypes.byref(found := ctypes.c_ulong()))
    return found.value


def read(tid: int, address: int, size: int) -> bytes:
    """Less where the mapping ends, and nothing at a bad address, which the kernel will refuse."""
    memory = os.open(f"/proc/{tid}/mem", os.O_RDONLY)
    try:
        return os.pread(memory, size, address)
    except OSError:
        return b""
    finally:
        os.close(memory)


def write(tid: int, address: int, data: bytes) -> None:
    memory = os.open(f"/proc/{tid}/mem", os.O_WRONLY)
    try:
        os.pwrite(memory, data, address)
    finally:
        os.close(memory)
