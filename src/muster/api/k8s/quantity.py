"""Kubernetes' quantities, in every spelling, as exact thousandths."""

import contextlib
import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache

from muster.api.errors import BadField
from muster.core.model.resources import ONE, Resources, format_quantity

Quantity = str | int | float
Quantities = Mapping[str, Quantity]

LARGEST = 10**30  # the API server takes any size; larger ones are read as this
_NUMBER = r"[0-9]{1,400}(?:\.[0-9]{0,400})?|\.[0-9]{1,400}"
_SUFFIX = r"[KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,19}"
UNSIGNED_PATTERN = rf"^\+?({_NUMBER})({_SUFFIX})?$"
_LONGEST = 1000  # characters; nothing longer matches, so it is kept out of the cache
_SCALES = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num_kMGTPE", -3)},
    **{f"{suffix}i": Fraction(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}


@lru_cache(maxsize=4096)
def _exact(text: str) -> Fraction | None:
    if not (match := re.fullmatch(UNSIGNED_PATTERN, text)):
        return None
    number, suffix = match[1], match[2] or "_"
    scale = _SCALES.get(suffix) or Fraction(10) ** max(min(int(suffix[1:]), 500), -500)
    return min(Fraction(number) * scale, Fraction(LARGEST)) * ONE


def parse(quantity: Quantity, field: str, *, round_down: bool = False) -> int:
    """A quantity in thousandths. `field` names it in the message of a `BadField`.

    Anything finer is rounded up, as the API server does for a pod. Quotas use `round_down`.
    """
    text = str(quantity).strip()
    if (exact := _exact(text) if len(text) <= _LONGEST else None) is None:
        raise BadField(
            f"{field} is {str(quantity)[:40]!r}; write a quantity that is not negative,"
            " such as 2, 500m or 4Gi"
        )
    return math.floor(exact) if round_down else math.ceil(exact)


def is_valid(quantity: object) -> bool:
    text = str(quantity).strip()
    return len(text) <= _LONGEST and _exact(text) is not None


def meant_size(text: str) -> str | None:
    """For a size as Slurm and Docker spell it, such as `16GB` or `512m`, the quantity meant.

    None for any other text, and for one such as `16G` that Kubernetes takes for a size too.
    """
    found = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?([KMGTP])i?B?", text.strip(), re.I)
    if not found or (is_valid(text) and found[2] != "m"):
        return None
    return f"{found[1]}{found[2].upper()}i"


def parse_all(quantities: Quantities | None, field: str) -> Resources:
    return Resources({name: parse(q, f"{field}[{name}]") for name, q in (quantities or {}).items()})


def parse_valid(quantities: Quantities | None) -> Resources:
    """Parse the valid quantities and skip the rest.

    This is for resources that are already in use and must be counted, such as a running pod's.
    """
    amounts = Resources()
    for name, quantity in (quantities or {}).items():
        with contextlib.suppress(BadField):
            amounts[name] = parse(quantity, name)
    return amounts


def parse_units(quantities: Quantities) -> dict[str, float]:
    """The valid quantities in whole units, for amounts that are finer than a thousandth."""
    valid = {name: _exact(str(each).strip()) for name, each in quantities.items() if is_valid(each)}
    return {name: float(amount / ONE) for name, amount in valid.items() if amount}


def format_all(amounts: Resources) -> dict[str, Quantity]:
    return {resource: format_quantity(resource, amount) for resource, amount in amounts.items()}
