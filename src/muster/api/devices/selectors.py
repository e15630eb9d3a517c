"""The CEL of a device selector.

Tenants write these. So only a part of the language is run, whose cost can be told from the text.
Anything else is `NotModelled`, and is left to kube-scheduler.
"""

import operator
import re
from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from muster.api.errors import BadField
from muster.api.k8s import quantity
from muster.api.schema import cel
from muster.core.model.device_selector import DeviceProperties, NotModelled, SelectorError, Version

MOST_COST = 50_000
MOST_ATTRIBUTES = 32  # of one device, so also the most that a macro goes through
COST_OF_PATTERN = 200
PATTERN_MEMORY = 2**16  # bytes; a pattern that needs more is not run
_LOOPS = ("all", "exists", "exists_one")
_SEMVER = re.compile(r"(\d+)\.(\d+)\.(\d+)(?:-([-.\w]+))?(?:\+[-.\w]+)?", re.ASCII)


class CelSelector(Struct, frozen=True, cache_hash=True):
    expression: str

    def check(self) -> None:
        """Raises `NotModelled` if the text shows that it cannot be run."""
        _compiled(self.expression)

    @property
    def cost(self) -> int:
        return _compiled(self.expression).cost

    def may_read(self, name: str) -> bool:
        words = _compiled(self.expression).words
        return words is None or name.partition("/")[2] in words

    def inputs(self, device: DeviceProperties) -> Hashable:
        read = (
            (name, type(value), value)
            for values in (device.attributes, device.capacity)
            for name, value in values.items()
            if self.may_read(name)
        )
        return device.id.driver, *read

    def matches(self, device: DeviceProperties) -> bool:
        evaluate = _compiled(self.expression).evaluate
        try:
            return _truth(evaluate({"device": _as_value(device)}))
        except KeyError as error:
            raise SelectorError(f"it has no {error}") from error
        except _Absent as error:
            names = (name.partition("/")[2] for name in (*device.attributes, *device.capacity))
            raise SelectorError(f"{error}, and has {', '.join(sorted(names)) or 'none'}") from error
        except (AttributeError, NameError, RecursionError, TypeError) as error:
            raise NotModelled from error


class _Compiled(NamedTuple):
    evaluate: cel.Evaluator
    cost: int
    words: frozenset[str] | None  # the only names of attributes that it can read, if that is known


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> _Compiled:
    tokens = cel.tokens(expression)
    loops = sum(token in _LOOPS for token in tokens)
    cost = len(tokens) + COST_OF_PATTERN * tokens.count("matches")
    cost *= max(MOST_ATTRIBUTES, tokens.count(",") + 1) ** loops
    if cost > MOST_COST:
        raise NotModelled
    try:
        evaluate = cel.parse(expression, _DIALECT)
    except (IndexError, KeyError, RecursionError, SyntaxError, ValueError) as error:
        raise NotModelled from error
    words = frozenset(re.findall(r"\w+", expression))
    # Otherwise it may read what it does not name.
    is_plain = not (loops or "\\" in expression or "size" in words or _has_computed_name(tokens))
    return _Compiled(evaluate, cost, words if is_plain else None)


def _has_computed_name(tokens: list[str]) -> bool:
    """Whether it indexes by anything but a string, or uses `in` on anything but a list."""
    padded = ["", *tokens, "", ""]
    for n, token in enumerate(tokens):
        before, _, first, second = padded[n : n + 4]
        is_named = first.startswith(("'", '"')) and second == "]"
        if (token == "[" and before != "in" and not is_named) or (token == "in" and first != "["):
            return True
    return False


class _Absent(SelectorError):
    pass


class _Quantity(Struct, frozen=True, order=True):
    thousandths: int


class _Semver(Struct, frozen=True, order=True):
    release: tuple[int, ...]
    is_final: bool
    prerelease: tuple[tuple[bool, int, str], ...]


class _Domains(dict[str, dict[str, Any]]):
    """A domain that the device lacks is empty."""

    def __missing__(self, domain: str) -> dict[str, Any]:
        return {}


def _as_value(device: DeviceProperties) -> dict[str, Any]:
    def by_domain(values: Mapping[str, Any]) -> _Domains:
        found = _Domains()
        for qualified, value in values.items():
            domain, _, name = qualified.partition("/")
            found.setdefault(domain, {})[name] = value
        return found

    attributes = {
        name: _semver(value.text) if isinstance(value, Version) else value
        for name, value in device.attributes.items()
    }
    return {
        "driver": device.id.driver,
        "attributes": by_domain(attributes),
        "capacity": by_domain({name: _Quantity(n) for name, n in device.capacity.items()}),
        "allowMultipleAllocations": device.allows_multiple_allocations,
    }


def _semver(text: str) -> _Semver:
    if not (match := _SEMVER.fullmatch(text[:256])):
        raise SelectorError("a version is not of the form 1.2.3")
    parts = match[4].split(".") if match[4] else []
    prerelease = tuple((False, int(p), "") if p.isdigit() else (True, 0, p) for p in parts)
    return _Semver(tuple(map(int, match.groups()[:3])), not parts, prerelease)


def _quantity(text: str) -> _Quantity:
    try:
        return _Quantity(quantity.parse(text, "a quantity"))
    except BadField as error:
        raise NotModelled from error


def _present(value: Any) -> Any:
    if value is None:
        raise _Absent("it lacks an attribute or a capacity that the selector reads")
    return value


def _truth(value: Any) -> bool:
    if not isinstance(_present(value), bool):
        raise SelectorError("a value is not true or false")
    return bool(value)


def _equal(a: Any, b: Any) -> bool:
    if any(isinstance(_present(each), list | dict) for each in (a, b)):
        raise NotModelled
    return type(a) is type(b) and bool(a == b)


def _contains(item: Any, items: Any) -> bool:
    return any(_equal(item, each) for each in _present(items))


def _on(kinds: tuple[type, ...], function: Callable[..., Any]) -> Callable[..., Any]:
    """The function, for arguments that are all of one of these types."""

    def checked(*arguments: Any) -> Any:
        found = {type(_present(each)) for each in arguments}
        if len(found) > 1:
            raise SelectorError("it has a value of another type than the selector expects")
        if not found <= set(kinds):
            raise NotModelled
        result = function(*arguments)
        if type(result) is int and abs(result) >= 2**63:
            raise NotModelled
        return result

    return checked


def _remainder(a: int, b: int) -> int:
    if a < 0 or b <= 0:
        raise NotModelled
    return a % b


def _matches(text: str, pattern: str) -> bool:
    import re2

    options = re2.Options()
    options.log_errors, options.max_mem = False, PATTERN_MEMORY
    try:
        return re2.search(pattern, text, options) is not None
    except re2.error as error:
        raise NotModelled from error


_TEXT, _NUMBER, _ORDERED = (str,), (int,), (_Quantity, _Semver)
_DIALECT = cel.Dialect(
    operators={
        "==": _equal,
        "!=": lambda a, b: not _equal(a, b),
        "in": _contains,
        **{s: _on((int, str), cel.RULES.operators[s]) for s in ("<", "<=", ">", ">=")},
        **{s: _on(_NUMBER, cel.RULES.operators[s]) for s in ("+", "-", "*")},
        "%": _on(_NUMBER, _remainder),
    },
    functions={
        **{name: cel.RULES.functions[name] for name in ("has", "hasValue", "orValue")},
        "size": _on((str, list, dict), len),
        "contains": _on(_TEXT, operator.contains),
        "startsWith": _on(_TEXT, str.startswith),
        "endsWith": _on(_TEXT, str.endswith),
        "lowerAscii": _on(_TEXT, lambda text: text.encode().lower().decode()),
        "upperAscii": _on(_TEXT, lambda text: text.encode().upper().decode()),
        "matches": _on(_TEXT, _matches),
        "quantity": _on(_TEXT, _quantity),
        "semver": _on(_TEXT, _semver),
        "compareTo": _on(_ORDERED, lambda a, b: (a > b) - (a < b)),
        "isGreaterThan": _on(_ORDERED, operator.gt),
        "isLessThan": _on(_ORDERED, operator.lt),
        "major": _on((_Semver,), lambda version: version.release[0]),
        "minor": _on((_Semver,), lambda version: version.release[1]),
        "patch": _on((_Semver,), lambda version: version.release[2]),
    },
    macros={name: cel.RULES.macros[name] for name in _LOOPS},
    truth=_truth,
    errors=(SelectorError, KeyError),
)
