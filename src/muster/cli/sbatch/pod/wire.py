"""Connections between a job's nodes. Each end proves that it has the job's key before all else."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from pathlib import Path
from typing import NoReturn

ADDRESSES = "MUSTER_SLURM_ADDRESSES"  # a variable with each node's `HOST:PORT`
SUPERVISOR = "MUSTER_SLURM_PID"  # a variable with the process that runs the script
FORWARDED = ("HUP", "INT", "QUIT", "USR1", "USR2", "ALRM", "URG", "XCPU", "CONT")


def _key() -> bytes:
    return Path(__file__).with_name("key").read_bytes()


def listen(port: int, *, loopback: bool) -> socket.socket:
    if loopback or not socket.has_dualstack_ipv6():
        return socket.create_server(("127.0.0.1" if loopback else "", port), backlog=4096)
    family = socket.AF_INET6
    return socket.create_server(("", port), family=family, dualstack_ipv6=True, backlog=4096)


def serve(listener: socket.socket, handle: Callable[[Connection, str], None]) -> None:
    """In the background, until the listener is shut down. `handle` also gets the peer's address."""

    def greet(accepted: socket.socket, host: str) -> None:
        ended = contextlib.suppress(OSError, EOFError, AuthenticationError)
        with ended, Connection(accepted.detach()) as connection:
            deliver_challenge(connection, _key())
            answer_challenge(connection, _key())
            handle(connection, host.replace("::ffff:", ""))

    def accept() -> None:
        with contextlib.suppress(OSError):
            while True:
                accepted, address = listener.accept()
                in_background(greet, accepted, address[0])

    in_background(accept)


def connect(address: str) -> Connection:
    host, _, port = address.rpartition(":")
    connection = Connection(socket.create_connection((host, int(port))).detach())
    answer_challenge(connection, _key())
    deliver_challenge(connection, _key())
    return connection


def in_background(work: Callable[..., None], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def on_signals(names: tuple[str, ...], handle: Callable[[int], None]) -> None:
    for name in names:
        signal.signal(signal.Signals[f"SIG{name}"], lambda number, _: handle(number))


def fail_job(text: str) -> NoReturn:
    """A script goes on after a command that fails, and might then seem to have succeeded."""
    print(f"muster: {text}", file=sys.stderr, flush=True)
    os.kill(int(os.environ[SUPERVISOR]), signal.SIGABRT)
    signal.pause()  # until the supervisor ends the script's processes
    raise SystemExit(1)
