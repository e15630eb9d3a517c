"""Who may read the dashboard: whoever has its address, on a page of the dashboard's own.

The secret is the first part of the path. A cookie would be sent to every other port of this machine
too, where any user may listen.
"""

import hmac
from collections.abc import Mapping

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "[::1]")
PROOF = "/proof"  # what a page asks before it knows the token; the reply has no secret

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def denial_reason(path: str, headers: Mapping[str, str], token: str) -> str | None:
    """Why the request is refused, or None. Any port is accepted, as a tunnel may change it."""
    host = headers.get("Host", "")
    if not is_loopback(host):
        return "The dashboard answers only at 127.0.0.1 and localhost."
    given, _, rest = path.removeprefix("/").partition("/")
    # A link may lead to the page itself, which then is out of the linking page's reach.
    is_visit = not rest and headers.get("Sec-Fetch-Dest") == "document"
    is_foreign = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if (is_foreign and not is_visit) or headers.get("Origin") not in (None, f"http://{host}"):
        return "Other pages may not read the dashboard."
    if path == PROOF:
        return None
    if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        return "Open the whole address that `muster ui` printed when it last started."
    return None


def is_loopback(host: str) -> bool:
    name, _, port = host.rpartition(":")
    name = (name if port.isdecimal() else host).lower()
    return name in LOOPBACK_NAMES or name.endswith(".localhost")
