"""Finding the HyperNodes that list a node, without trying every member of every one."""

from collections import defaultdict
from functools import lru_cache
from typing import Any

from muster.api.errors import BadField, abridged
from muster.api.k8s.meta import Meta
from muster.api.k8s.selectors import LabelSelector
from muster.core.model.constraints import Operator, Selector
from muster.integrations.volcano.topology.hyper_node import MemberSelector

LARGEST_PATTERN = 4096  # in RE2's instructions, of which a plain character is one
_LARGEST_SET = 4 * LARGEST_PATTERN
MOST_SETS = 16  # each is a pass over every name, and together they hold thousands of usual patterns


class NodeMembers:
    def __init__(self) -> None:
        self.by_name = defaultdict[str, list[str]](list)
        # By a label that the selector needs, or under None if it needs no particular one.
        self._by_label = defaultdict[tuple[str, str] | None, list[tuple[Selector, str]]](list)
        self._patterns: list[_Patterns] = []

    def add(self, hyper_node: str, selector: MemberSelector) -> None:
        """Raises `BadField`. All members must be added before `listing` is called."""
        if selector.exact_match:
            self.by_name[selector.exact_match.name].append(hyper_node)
        elif selector.regex_match:
            self._add_pattern(hyper_node, selector.regex_match.pattern)
        else:
            self._add_labels(hyper_node, selector.label_match or LabelSelector())

    def listing(self, node: Meta) -> set[str]:
        """The names of the HyperNodes that have this node as a member."""
        found = set(self.by_name.get(node.name, ()))
        for label in (None, *node.labels.items()) if self._by_label else ():
            candidates = self._by_label.get(label, ())
            found.update(name for selector, name in candidates if selector.matches(node.labels))
        return found.union(*(each.matching(node.name) for each in self._patterns))

    def _add_labels(self, hyper_node: str, written: LabelSelector) -> None:
        selector = written.read()
        if not selector.requirements:  # as in Volcano, and unlike elsewhere in Kubernetes
            raise BadField("its labelMatch is empty, and so selects no node; name a label")
        needed = (each for each in selector.requirements if each.operator is Operator.IN)
        if first := next(needed, None):
            for value in first.values:
                self._by_label[first.key, value].append((selector, hyper_node))
        else:
            self._by_label[None].append((selector, hyper_node))

    def _add_pattern(self, hyper_node: str, pattern: str) -> None:
        size = _size_of(pattern)
        if not self._patterns or self._patterns[-1].size + size > _LARGEST_SET:
            if len(self._patterns) == MOST_SETS:
                raise BadField("the patterns of all HyperNodes are too large; use labelMatch")
            self._patterns.append(_Patterns())
        self._patterns[-1].add(hyper_node, pattern, size)


class _Patterns:
    """Several patterns that are matched in one pass over a name.

    RE2 has the syntax of Go, which Volcano uses, and takes linear time whatever the pattern.
    """

    def __init__(self) -> None:
        import re2

        self.size = 0
        self._set = re2.Set.SearchSet(_options())
        self._hyper_nodes: list[str] = []
        self._is_compiled = False

    def add(self, hyper_node: str, pattern: str, size: int) -> None:
        self._set.Add(pattern)
        self._hyper_nodes.append(hyper_node)
        self.size += size

    def matching(self, name: str) -> list[str]:
        if not self._is_compiled:
            self._set.Compile()
            self._is_compiled = True
        return [self._hyper_nodes[index] for index in self._set.Match(name) or ()]


def _size_of(pattern: str) -> int:
    size, problem = _compile(pattern)
    if problem:
        raise BadField(
            f"its pattern {abridged(pattern, 60)!r} {problem}; correct it, or use labelMatch"
        )
    return size


@lru_cache(maxsize=4096)
def _compile(pattern: str) -> tuple[int, str]:
    """Its size, or what is wrong with it."""
    import re2

    try:
        size = re2.compile(pattern, _options()).programsize
    except re2.error as error:
        return 0, f"is invalid ({abridged(error.args[0].decode(errors='replace'), 100)})"
    return size, "is too large" * (size > LARGEST_PATTERN)


def _options() -> Any:
    import re2

    options = re2.Options()
    options.log_errors, options.never_capture = False, True
    return options
