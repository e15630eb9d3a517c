"""Running a command in a worker of the same job. It needs only Python 3.6, with no packages.

The worker sends a random challenge, and the caller signs that and its command with the job's key.
The worker then sends frames of the command's output, and last one with its exit code.
"""

import contextlib
import hmac
import os
import selectors
import signal
import socket
import socketserver
import struct
import subprocess
import sys
import time
import zlib
from pathlib import Path

FIRST_PORT, PORTS = 11000, 10000  # below those of node ports, and those that the kernel hands out
PATIENCE = 90  # seconds for a new worker's name to resolve
SILENCE = 30  # seconds that either side waits for the other's first words
LONGEST_COMMAND = 2**20
EXIT, STDOUT, STDERR = 0, 1, 2
UNREACHED = 255  # as ssh's exit code
_CHALLENGE = 32
_HEADER = struct.Struct("!BI")
_REQUEST = struct.Struct("!32sI")  # the signature, and the length of the command


def port_of(key: bytes, worker: str) -> int:
    """It differs by job and by worker, since pods may share their node's network."""
    rank = worker.rpartition("-")[2]
    return FIRST_PORT + (zlib.crc32(key) + (int(rank) if rank.isdigit() else 0)) % PORTS


def sign(key: bytes, challenge: bytes, command: bytes) -> bytes:
    return hmac.new(key, challenge + command, "sha256").digest()


def serve(key: bytes, name: str, address: str) -> None:
    """Returns once it listens, and goes on in the background."""

    class Handler(socketserver.StreamRequestHandler):
        timeout = SILENCE

        def handle(self) -> None:
            challenge = os.urandom(_CHALLENGE)
            with contextlib.suppress(OSError, struct.error):
                self.request.sendall(challenge)
                signature, size = _REQUEST.unpack(self.rfile.read(_REQUEST.size))
                command = self.rfile.read(min(size, LONGEST_COMMAND))
                if hmac.compare_digest(signature, sign(key, challenge, command)):
                    self.request.settimeout(None)
                    _execute(command, self.request)

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        allow_reuse_address = daemon_threads = True
        request_queue_size = socket.SOMAXCONN

    server = Server((address, port_of(key, name)), Handler)
    if os.fork() == 0:
        server.serve_forever()


def _execute(command: bytes, caller: socket.socket) -> None:
    """A command whose caller goes away is hung up on, so that a new launcher finds none."""
    process = subprocess.Popen(
        [b"/bin/sh", b"-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    with process:
        try:
            _relay(process, caller)
        except OSError:
            os.killpg(process.pid, signal.SIGHUP)
            raise
    code = process.returncode
    caller.sendall(_HEADER.pack(EXIT, code if code >= 0 else 128 - code))


def _relay(process: "subprocess.Popen[bytes]", caller: socket.socket) -> None:
    with selectors.DefaultSelector() as waiting:
        waiting.register(caller, selectors.EVENT_READ)
        for stream, pipe in enumerate(filter(None, (process.stdout, process.stderr)), STDOUT):
            waiting.register(pipe, selectors.EVENT_READ, stream)
        while len(waiting.get_map()) > 1:
            for ready, _ in waiting.select():
                if ready.fileobj is caller:
                    raise ConnectionResetError
                data = os.read(ready.fd, 2**16)
                if data:
                    caller.sendall(_HEADER.pack(ready.data, len(data)) + data)
                else:
                    waiting.unregister(ready.fileobj)


def run(key: bytes, host: str, port: int, command: bytes) -> int:
    with _connect(host, port) as worker, worker.makefile("rb") as replies:
        signature = sign(key, replies.read(_CHALLENGE), command)
        worker.sendall(_REQUEST.pack(signature, len(command)) + command)
        worker.settimeout(None)
        while True:
            header = replies.read(_HEADER.size)
            if len(header) < _HEADER.size:
                raise ConnectionError("it has ended, or belongs to another attempt")
            stream, number = _HEADER.unpack(header)
            if stream == EXIT:
                return int(number)
            output = (sys.stdout if stream == STDOUT else sys.stderr).buffer
            output.write(replies.read(number))
            output.flush()


def _connect(host: str, port: int) -> socket.socket:
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return socket.create_connection((host, port), SILENCE)
        except OSError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.25)


def main(mode: str, key_file: str, first: str, second: str, *words: str) -> int:
    key = Path(key_file).read_bytes()
    if mode == "serve":
        serve(key, name=first, address=second)
        return 0
    domain, worker = first, second
    try:
        command = os.fsencode(" ".join(words))
        return run(key, f"{worker}.{domain}", port_of(key, worker), command)
    except OSError as error:
        print(f"muster: cannot run a command in {worker}: {error}", file=sys.stderr)
        return UNREACHED


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
