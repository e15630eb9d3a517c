"""The ways in which talking to a cluster fails. Each one's text is fit to show to a person."""

import msgspec


class KubeError(Exception):
    """Anything that goes wrong between us and the API server."""


class BadConfig(KubeError):
    """There is no kubeconfig, or it cannot be used."""


class Unreachable(KubeError):
    """The server did not answer."""


class LostReply(Unreachable):
    """The request went out and no reply came back, so a write may or may not have happened."""


class Deposed(KubeError):
    """A write was not sent, because this process no longer holds the Lease."""


class MissingCrds(KubeError):
    def __init__(self, names: list[str]) -> None:
        super().__init__(
            f"the cluster does not serve {', '.join(names)}; run `muster install --crds-only`"
        )


class LeftAlone(MissingCrds):
    def __init__(self, name: str) -> None:
        KubeError.__init__(
            self,
            f"{name} is not muster's in this cluster; use kubectl, or see `muster install --help`",
        )


class ApiError(KubeError):
    """The server answered with a failure."""

    def __init__(self, code: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason


class Unauthorized(ApiError):
    """The credentials are wrong or have expired."""


class Forbidden(ApiError):
    """Permissions, a ResourceQuota or an admission plugin stand in the way."""


class NotFound(ApiError):
    """The object, its namespace or its whole resource does not exist."""


class Conflict(ApiError):
    """The object exists already, or is no longer the version that the write was made for."""


class Expired(ApiError):
    """The server no longer has the version that a watch or a paged list was reading from."""


class Invalid(ApiError):
    """The object breaks a rule of its schema."""


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""


_BY_CODE = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
    422: Invalid,
}


def api_error(body: bytes, code: int = 0) -> ApiError:
    """Read a failure: a Status object, or whatever text a proxy on the way put in its place."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        status = _Status(message=body[:200].decode(errors="replace").strip())
    code = code or status.code
    if status.message.startswith("Timeout: Too large resource version"):
        # The server's history went backwards (etcd was restored). The cure is the same: list again.
        return Expired(code, status.reason, status.message)
    return _BY_CODE.get(code, ApiError)(code, status.reason, status.message or f"HTTP {code}")
