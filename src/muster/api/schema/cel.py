"""As much of CEL as muster's own CRD rules use, so that they can be run with no API server.

It is never given anything that a user wrote. Python's CEL libraries bring a REPL or a C++ runtime
with them, for the sake of some thirty expressions.
"""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from muster.api.k8s import quantity

Scope = Mapping[str, Any]
Term = Callable[[Scope], Any]

_TOKEN = re.compile(r"'[^']*'|\w+|\.\?|&&|\|\||[=!<>]=|\S")
_LEVELS = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*",))
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, items: item in items,
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
}
# A field that is absent is None, which serves for `has` and for optionals alike.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("has", "hasValue"), lambda value: value is not None),
    "orValue": lambda value, default: default if value is None else value,
    "matches": lambda text, pattern: re.search(pattern, text) is not None,
    "quantity": lambda text: quantity.parse(text, "a quantity"),
    "isGreaterThan": operator.gt,
    "lowerAscii": str.lower,
    "size": len,
    "string": str,
    "sum": sum,
}
_MACROS: dict[str, Callable[[Any, Iterator[Any]], Any]] = {
    "all": lambda _, results: all(results),
    "exists": lambda _, results: any(results),
    "exists_one": lambda _, results: sum(results) == 1,
    "map": lambda _, results: list(results),
    "filter": lambda items, results: [i for i, kept in zip(items, results, strict=True) if kept],
}


def holds(rule: str, value: object) -> bool:
    """Of a value that has its schema's types and defaults."""
    try:
        return bool(_compiled(rule)({"self": value}))
    except TypeError:  # it needs a field that is absent, for which the API server refuses it too
        return False


@cache
def _compiled(rule: str) -> Term:
    return _Parser(rule).whole()


class _Parser:
    def __init__(self, rule: str) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(rule))]

    def whole(self) -> Term:
        term = self._expression()
        self._expect("")
        return term

    def _expression(self) -> Term:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        then = self._expression()
        self._expect(":")
        otherwise = self._expression()
        return lambda scope: (then if condition(scope) else otherwise)(scope)

    def _binary(self, level: int) -> Term:
        if level == len(_LEVELS):
            return self._unary()
        term = self._binary(level + 1)
        while self._tokens[-1] in _LEVELS[level]:
            term = _operation(self._tokens.pop(), term, self._binary(level + 1))
        return term

    def _unary(self) -> Term:
        if self._accept("!"):
            return _call(operator.not_, self._unary())
        term = self._primary()
        while self._tokens[-1] in (".", ".?", "["):
            if self._tokens.pop() == "[":
                term = _call(operator.getitem, term, *self._list("]"))
            else:
                term = self._member(term, self._tokens.pop())
        return term

    def _member(self, owner: Term, name: str) -> Term:
        if not self._accept("("):
            return lambda scope: (owner(scope) or {}).get(name)
        if name not in _MACROS:
            return _call(_FUNCTIONS[name], owner, *self._list(")"))
        variable = self._tokens.pop()
        self._expect(",")
        (body,) = self._list(")")

        def over_items(scope: Scope) -> Any:
            items = owner(scope)
            return _MACROS[name](items, (body({**scope, variable: item}) for item in items))

        return over_items

    def _primary(self) -> Term:
        token = self._tokens.pop()
        if token == "(":
            (term,) = self._list(")")
            return term
        if token == "[":
            return _call(lambda *items: list(items), *self._list("]"))
        if token.isdigit() or token.startswith("'"):
            constant = int(token) if token.isdigit() else token[1:-1]
            return lambda _: constant
        if self._accept("("):
            return _call(_FUNCTIONS[token], *self._list(")"))
        return operator.itemgetter(token)

    def _list(self, end: str) -> list[Term]:
        terms = []
        while not self._accept(end):
            terms.append(self._expression())
            self._accept(",")
        return terms

    def _accept(self, token: str) -> bool:
        if found := self._tokens[-1] == token:
            self._tokens.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise SyntaxError(f"a CRD rule has {self._tokens[-1]!r} where {token!r} belongs")


def _call(function: Callable[..., Any], *arguments: Term) -> Term:
    return lambda scope: function(*(argument(scope) for argument in arguments))


def _operation(symbol: str, left: Term, right: Term) -> Term:
    if symbol == "&&":
        return lambda scope: left(scope) and right(scope)
    if symbol == "||":
        return lambda scope: left(scope) or right(scope)
    return _call(_OPERATORS[symbol], left, right)
