"""The level that a word such as "rack" means, among topologies that spell it in their own ways."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from msgspec.structs import replace

from muster.core.model.constraints import HOSTNAME
from muster.core.model.topology import Topology

# In a request, in place of a topology's name: its level is a word, and any topology may have it.
ANY_TOPOLOGY = "(any)"


def levels_called(word: str, topologies: Iterable[Topology]) -> list[tuple[Topology, str]]:
    """The levels that the word fits best. It is ambiguous if they are not all one label."""
    fits = [(_fit(word, t, level), t, level) for t in topologies for level in t.levels]
    best = max((fit for fit, _, _ in fits), default=0)
    return [(topology, level) for fit, topology, level in fits if fit and fit == best]


@lru_cache(maxsize=256)
def topology_with(word: str, topologies: tuple[Topology, ...]) -> Topology | None:
    """The first that has the level, with the word as one more name for it. None if in doubt."""
    found = levels_called(word, topologies)
    if len({level for _, level in found}) != 1:
        return None
    topology, level = found[0]
    return replace(topology, aliases=(*topology.aliases, (word, level)))


def why_unknown(word: str, topologies: Collection[Topology]) -> str:
    """Empty if the word means one level."""
    meant = {level: topology for topology, level in levels_called(word, topologies)}
    if len(meant) == 1:
        return ""
    if meant:
        choices = ", ".join(level.strip("()") for level in meant)
        return f"{word!r} could be several levels; write one of {choices}"
    return no_such_level(word, topologies)


def no_such_level(word: str, topologies: Iterable[Topology]) -> str:
    known = dict.fromkeys(_name(t, level) for t in topologies for level in t.levels)
    remedy = f"write one of {', '.join(known)}" if known else "ask an admin to set up a topology"
    return f"there is no level {word.strip('()')!r}; {remedy}"


def _name(topology: Topology, level: str) -> str:
    return next((name for name, its in topology.aliases if its == level), level.strip("()"))


def _fit(word: str, topology: Topology, level: str) -> int:
    """Higher is better: its label, another name, either in any case, and then the end of one."""
    names = [level, *(name for name, its in topology.aliases if its == level)]
    names += ["node"] * (level == HOSTNAME)
    if word in names:
        return 4 if word == level else 3
    wanted, spellings = _parts(word), [_parts(name) for name in names]
    if not wanted:
        return 0
    if wanted in spellings:
        return 2
    return int(any(parts[-len(wanted) :] == wanted for parts in spellings))


def _parts(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())
