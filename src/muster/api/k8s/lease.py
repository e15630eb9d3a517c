"""A Lease, as far as it shows whether a controller is running."""

from datetime import datetime

from msgspec import field

from muster.api.k8s.meta import Model, Object, seconds


class _LeaseSpec(Model):
    holder_identity: str = ""
    renew_time: datetime | None = None
    lease_duration_seconds: int = 0


class Lease(Object):
    API_VERSION = "coordination.k8s.io/v1"
    KIND = "Lease"
    PLURAL = "leases"

    spec: _LeaseSpec = field(default_factory=_LeaseSpec)

    def is_held(self, now: float) -> bool:
        until = seconds(self.spec.renew_time) + self.spec.lease_duration_seconds
        return bool(self.spec.holder_identity) and now < until
