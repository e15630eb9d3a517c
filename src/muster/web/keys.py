"""The dashboard's secrets. Those in its address are good for one start of `muster ui` only.

While `muster ui` is down, any program can take its port, and a reload or a bookmark gives that
program the whole address. What outlasts a start is a key, which an open page holds only in memory
and never sends. With it the page checks who answers, and works out the next start's address.
`static/js/keys.js` is the page's half.
"""

import hmac
import secrets
import socket
from dataclasses import dataclass, field
from typing import Self


@dataclass(frozen=True)
class Keys:
    key: str = field(default_factory=secrets.token_hex, repr=False)
    start: str = field(default_factory=secrets.token_hex)  # no secret
    is_lasting: bool = False

    @classmethod
    def lasting(cls, secret: str, token: str, port: int) -> Self:
        """A key that is the same at every start on this machine and port, and differs elsewhere.

        It depends on `secret` too, since the user's token may be in a bookmark or a shell's
        history.
        """
        return cls(_sign(secret, f"{token} {socket.gethostname()} {port}"), is_lasting=True)

    @property
    def token(self) -> str:
        return _sign(self.key, f"token {self.start}")[:32]

    @property
    def host(self) -> str:
        """A new origin, which no script or service worker left by the port's last holder shares."""
        name = _sign(self.key, f"host {self.start}")[:16]
        return f"{name}.localhost" if self.is_lasting else "127.0.0.1"

    def proof(self, challenge: str) -> str:
        return _sign(self.key, f"proof {self.start} {challenge}")


def _sign(key: str, text: str) -> str:
    return hmac.new(key.encode(), text.encode(errors="replace"), "sha256").hexdigest()
