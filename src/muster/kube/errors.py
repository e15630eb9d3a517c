"""The ways in which talking to a cluster fails. Each one's text is fit to show to a person."""

import re

import msgspec


class KubeError(Exception):
    """Anything that goes wrong between us and the API server."""


class BadConfig(KubeError):
    """There is no kubeconfig, or it cannot be used."""


class Unreachable(KubeError):
    """The server did not answer."""


class LostReply(Unreachable):
    """The request went out and no reply came back, so a write may or may not have happened."""


class NotLeader(KubeError):
    """A write was not sent, because this process no longer holds the Lease."""


class MissingCrds(KubeError):
    def __init__(self, names: list[str]) -> None:
        super().__init__(
            f"the cluster does not serve {', '.join(names)}; run `muster install --crds-only`"
        )


class UnmanagedKind(MissingCrds):
    """The kind's CRD exists, but belongs to another controller."""

    def __init__(self, name: str) -> None:
        KubeError.__init__(
            self,
            f"{name} is not muster's in this cluster; use kubectl, or see `muster install --help`",
        )


class ApiError(KubeError):
    """The server answered with a failure."""

    def __init__(self, code: int, reason: str, message: str, name: str = "") -> None:
        super().__init__(message)
        self.code = code
        self.reason = reason
        self.name = name  # of the object that it is about, if the server says


class Unauthorized(ApiError):
    """The credentials are wrong or have expired."""


class Forbidden(ApiError):
    """Permissions, a ResourceQuota, an admission plugin or a webhook stand in the way."""


class NotFound(ApiError):
    """The object, its namespace or its whole resource does not exist."""


class Conflict(ApiError):
    """The object exists already, or is no longer the version that the write was made for."""


class Expired(ApiError):
    """The server no longer has the version that a watch or a paged list was reading from."""


class Invalid(ApiError):
    """The object breaks a rule of its schema, or of an admission policy."""


class Malformed(Invalid):
    """The object breaks its schema, so it would never be accepted."""


class _Cause(msgspec.Struct):
    reason: str = ""
    field: str = ""


class _Details(msgspec.Struct):
    name: str = ""
    causes: tuple[_Cause, ...] = ()


class _Status(msgspec.Struct):
    code: int = 0
    reason: str = ""
    message: str = ""
    details: _Details | None = None


_BY_CODE = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
    422: Invalid,
}
# A webhook chooses its own code, reason and causes. The API server marks it only by beginning the
# message with this, before anything that the webhook or a user wrote.
_BY_A_WEBHOOK = 'admission webhook "'
# The same goes for a ResourceQuota and an admission policy, whose words follow the object's name.
_SUBJECT = re.compile(r'\S+ "[^"]*" is (forbidden|invalid): ')


def api_error(body: bytes, code: int = 0) -> ApiError:
    """Read a failure: a Status object, or whatever text a proxy on the way put in its place."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except (msgspec.DecodeError, UnicodeDecodeError):
        status = _Status(message=body[:200].decode(errors="replace").strip())
    code, details = code or status.code, status.details or _Details()
    kind = _kind_of(code, status, details)
    return kind(code, status.reason, status.message or f"HTTP {code}", details.name)


def is_refusal(error: Exception) -> bool:
    """Whether the write did not happen, and would fail again if it were retried at once.

    That includes 500, which the API server gives when a webhook is down.
    """
    return isinstance(error, Forbidden | Invalid) or (
        isinstance(error, ApiError) and error.code in (413, 500)
    )


def without_subject(error: ApiError) -> str:
    """The message, without the name of the object that was refused."""
    subject = _SUBJECT.match(str(error))
    return str(error)[subject.end() if subject else 0 :]


def over_quota(error: ApiError) -> dict[str, str] | None:
    """What the object requests of each resource that a ResourceQuota lacks, if one refused it."""
    if found := re.match(r"exceeded quota: \S+(?: requested: (\S+))?", without_subject(error)):
        return dict(re.findall(r"([^=,]+)=([^,]+)", found[1] or ""))
    return None


def is_by_site_policy(error: ApiError) -> bool:
    """Whether a webhook or an admission policy refused it. Those may go by who is asking."""
    return without_subject(error).startswith((_BY_A_WEBHOOK, "ValidatingAdmissionPolicy "))


def _kind_of(code: int, status: _Status, details: _Details) -> type[ApiError]:
    if status.message.startswith(_BY_A_WEBHOOK):
        return Forbidden
    if any(cause.reason == "ResourceVersionTooLarge" for cause in details.causes):
        # The server's history went backwards (etcd was restored). The cure is the same: list again.
        return Expired
    # An admission policy's refusal is `Invalid` too, and names no field.
    names_a_field = any(cause.field for cause in details.causes)
    if (code, status.reason) == (400, "BadRequest") or (code == 422 and names_a_field):
        return Malformed
    return _BY_CODE.get(code, ApiError)
