"""Loopback ports for the local cluster's servers."""

import socket

LOOPBACK = "127.0.0.1"


class Port:
    """A free loopback port that stays ours, even while its server is down.

    A socket that is bound and does not listen keeps the kernel from handing the port to anyone
    else, yet lets a server that names the port and sets SO_REUSEADDR, as Go and asyncio do, bind.
    """

    def __init__(self) -> None:
        self._socket = socket.socket()
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind((LOOPBACK, 0))
        self.number: int = self._socket.getsockname()[1]

    def __str__(self) -> str:
        return f"{LOOPBACK}:{self.number}"

    def release(self) -> None:
        self._socket.close()
