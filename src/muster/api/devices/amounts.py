"""How many devices a claim comes to: for a queue's quota, and for a ResourceQuota."""

from collections.abc import Callable, Iterable
from functools import reduce

from muster.api.devices.claims import Claim, Claims
from muster.api.k8s.devices import GROUP, ExactRequest, Request, ResourceClaim
from muster.core.model.resources import ONE, Resources, total

MOST_IN_A_CLAIM = 32  # Kubernetes allocates no more, and a ResourceQuota counts `All` as this many
_CLAIMS = f"count/{ResourceClaim.PLURAL}.{GROUP}"
_DEVICES = f".deviceclass.{GROUP}/devices"


def most_of(amounts: Iterable[Resources]) -> Resources:
    return reduce(Resources.at_least, amounts, Resources())


def charge_for(
    claim: Claim, resource_of: Callable[[str], str], size_of_all: Callable[[str], int]
) -> Resources:
    """The worst case, since it is kube-scheduler that chooses. Admin access costs as any other.

    Both functions take the name of a class.
    """

    def count(request: Request, choice: ExactRequest) -> int:
        if not choice.wants_all:
            return max(choice.count, 1)
        if claim.allocation is None:
            return size_of_all(choice.device_class_name)
        name = f"{request.name}/{choice.name}" if choice.name else request.name
        return sum(each.request == name for each in claim.allocation.devices.results)

    return total(
        most_of(
            Resources({resource_of(choice.device_class_name): n * ONE})
            for choice in request.choices
            if (n := count(request, choice))
        )
        for request in claim.spec.devices.requests
    )


def with_claim_usage(
    amounts: Resources, own: Iterable[Claim], requests: Resources, claims: Claims
) -> Resources:
    """A pod's `amounts` in ResourceQuotas, with those of the claims that are created for it.

    kube-scheduler creates one more, for all the extended resources that come from classes.
    """
    made = [
        charge_for(Claim(each.spec), lambda name: name + _DEVICES, lambda _: MOST_IN_A_CLAIM)
        for each in own
        if not each.shared
    ]
    behind = ((claims.class_behind(resource), amount) for resource, amount in requests.items())
    if extended := [Resources({name + _DEVICES: amount}) for name, amount in behind if name]:
        made.append(total(extended))
    if not (made or _CLAIMS in amounts):
        return amounts
    others = {r: n for r, n in amounts.items() if r != _CLAIMS and not r.endswith(_DEVICES)}
    return Resources(others) + total(each + {_CLAIMS: ONE} for each in made)
