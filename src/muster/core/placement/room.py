"""Arithmetic on the free resources of nodes."""

from functools import lru_cache

from muster.core.model.resources import Resources


@lru_cache(maxsize=2**14)
def plus(free: Resources, room: Resources) -> Resources:
    """Cached, because simulations meet the same few sums again and again, and hash each one."""
    return free + room


@lru_cache(maxsize=2**14)
def minus(amounts: Resources, others: Resources) -> Resources:
    """Without the resources of which both have the same."""
    return Resources({name: n for name, n in (amounts + others * -1).items() if n})


@lru_cache(maxsize=2**14)
def room_for(free: Resources, each: Resources) -> int:
    """How many such pods fit."""
    return max(min(free[name] // amount for name, amount in each.items() if amount), 0)


@lru_cache(maxsize=2**14)
def devices_in(amounts: Resources) -> int:
    return sum(amount for name, amount in amounts.items() if "/" in name)
