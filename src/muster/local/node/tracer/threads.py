"""Following a container's threads from stop to stop, and applying what `calls.py` decides."""

import contextlib
import errno
import mmap
import os
import signal
import struct
from typing import NamedTuple

from muster.local.node.tracer import ptrace
from muster.local.node.tracer.calls import Call, Changes, Folders, Translator
from muster.local.node.tracer.ptrace import ARGUMENTS, INSTRUCTION, NUMBER, RESULT, Registers
from muster.local.node.tracer.syscalls import MMAP

_ALL_THREADS = 0x40000000
_LEAST_BUFFER = 2**13


class Buffer(NamedTuple):
    """Memory that we mapped in a process, for new arguments. Go's stacks have none to spare."""

    address: int
    size: int


class Process:
    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self.buffers: list[Buffer] = []  # those that no call is using


class PendingCall(NamedTuple):
    """A call that was changed, with the registers that its thread must find again after it."""

    registers: Registers
    buffer: Buffer  # with no address if the call was replaced by the mapping of it


class Threads:
    def __init__(self, translator: Translator, first: int, folders: Folders) -> None:
        self.executed = False  # the command has begun
        self._translator = translator
        self._first = first
        self._processes = {first: Process(folders)}  # by thread
        self._pending: dict[int, PendingCall] = {}

    def run(self) -> int:
        """The exit code of the first process, once it has ended."""
        while True:
            tid, status = os.waitpid(-1, _ALL_THREADS)
            if os.WIFSTOPPED(status):
                with contextlib.suppress(ProcessLookupError, FileNotFoundError):  # it was killed
                    self._on_stop(tid, os.WSTOPSIG(status), status >> 16)
            elif tid == self._first:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
            else:
                self._forget(tid)

    def _on_stop(self, tid: int, signum: int, event: int) -> None:
        process = self._process(tid)
        if event == ptrace.FILTERED:
            self._on_call(tid, process)
        elif signum == ptrace.RETURNED:
            self._on_return(tid, process)
        elif event == ptrace.STOPPED and signum != signal.SIGTRAP:
            ptrace.resume(tid, ptrace.LISTEN)  # it stays stopped until a SIGCONT
        elif event == ptrace.EXECUTED:
            self._forget(ptrace.message(tid))  # any thread may execute, and takes the first's id
            self._forget(tid)
            self._processes[tid], self.executed = Process(process.folders), True
            ptrace.resume(tid)
        else:
            if event in ptrace.FORKED:
                with contextlib.suppress(OSError):  # the child has ended already
                    self._process(ptrace.message(tid))
            ptrace.resume(tid, signum=0 if event else signum)

    def _on_call(self, tid: int, process: Process) -> None:
        registers = ptrace.registers(tid)
        call = Call(tid, process.folders, registers[NUMBER], [registers[i] for i in ARGUMENTS])
        try:
            outcome = self._translator.translate(call)
            if isinstance(outcome, dict) and outcome:
                self._change(tid, process, registers, outcome)
                return
        except OSError as error:
            outcome = -(error.errno or errno.EIO)
        if isinstance(outcome, int):
            ptrace.set_registers(tid, registers, {NUMBER: -1, RESULT: outcome})
        ptrace.resume(tid)

    def _change(self, tid: int, process: Process, registers: Registers, changes: Changes) -> None:
        size = len(_lay_out(changes, 0)[0])
        if buffer := next((each for each in process.buffers if each.size >= size), None):
            data, values = _lay_out(changes, buffer.address)
            ptrace.write(tid, buffer.address, data)
            process.buffers.remove(buffer)
        else:
            buffer = Buffer(0, max(size, _LEAST_BUFFER))
            access, kind = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
            values = dict(zip(ARGUMENTS, (0, buffer.size, access, kind, -1, 0), strict=True))
            values[NUMBER] = MMAP
        self._pending[tid] = PendingCall(registers, buffer)
        ptrace.set_registers(tid, registers, values)
        ptrace.resume(tid, ptrace.UNTIL_RETURN)

    def _on_return(self, tid: int, process: Process) -> None:
        registers, buffer = self._pending.pop(tid)
        values = {RESULT: (result := ptrace.registers(tid)[RESULT])}
        if buffer.address:
            process.buffers.append(buffer)
        elif result > 0:  # there is a buffer now, so the thread makes its own call again
            process.buffers.append(buffer._replace(address=result))
            again = registers[INSTRUCTION] - ptrace.SYSCALL_WIDTH
            values = {RESULT: registers[NUMBER], INSTRUCTION: again}
        ptrace.set_registers(tid, registers, values)
        ptrace.resume(tid)

    def _process(self, tid: int) -> Process:
        """A new thread is first heard of while the one that made it is still stopped."""
        if tid not in self._processes:
            with open(f"/proc/{tid}/status", "rb") as file:  # noqa: PTH123
                fields = dict(line.partition(b":")[::2] for line in file)
            if (leader := int(fields[b"Tgid"])) != tid:
                self._processes[tid] = self._process(leader)
            else:
                parent = self._processes.get(int(fields[b"PPid"]))
                self._processes[tid] = Process(Folders(parent.folders if parent else None))
        return self._processes[tid]

    def _forget(self, tid: int) -> None:
        self._processes.pop(tid, None)
        self._pending.pop(tid, None)


def _lay_out(changes: Changes, address: int) -> tuple[bytes, dict[int, int]]:
    """What to write at that address, and the registers that then hold the new arguments."""
    data = bytearray()

    def store(value: int | bytes | list[int | bytes]) -> int:
        if isinstance(value, int):
            return value
        if isinstance(value, list):
            value = struct.pack(f"{len(value) + 1}Q", *map(store, value), 0)
        start = len(data)
        data.extend(value + bytes(8 - len(value) % 8))
        return address + start

    values = {ARGUMENTS[position]: store(value) for position, value in changes.items()}
    return bytes(data), values
