"""An interpreter for the part of CEL that muster's CRD rules use.

It lets `muster check` run those rules with no API server. It only ever parses muster's own rules.

Three libraries were tried on the 51 rules that it runs. cel-python 0.5 and
common-expression-language 0.10 cannot parse the 28 that use optionals (`.?field`). cel-expr-python
0.1 agrees with this module once it is given `sum` and `quantity`, but it installs 60 MiB of C++
extensions, in the controller's image too.
"""

import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from muster.api.k8s import quantity

Scope = Mapping[str, Any]
Evaluator = Callable[[Scope], Any]

_TOKEN = re.compile(r"'[^']*'|\w+|\.\?|&&|\|\||[=!<>]=|\S")
_PRECEDENCE = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*",))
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
    """Whether a rule is true of a value that already has its schema's types and defaults."""
    try:
        return bool(_compiled(rule)({"self": value}))
    except TypeError:  # the rule read an absent field; the API server refuses that too
        return False


@cache
def _compiled(rule: str) -> Evaluator:
    return _Parser(rule).whole()


class _Parser:
    """A recursive descent parser that turns a rule into a Python function of its variables."""

    def __init__(self, rule: str) -> None:
        self._tokens = ["", *reversed(_TOKEN.findall(rule))]

    def whole(self) -> Evaluator:
        evaluator = self._expression()
        self._expect("")
        return evaluator

    def _expression(self) -> Evaluator:
        condition = self._binary(0)
        if not self._accept("?"):
            return condition
        then = self._expression()
        self._expect(":")
        otherwise = self._expression()
        return lambda scope: (then if condition(scope) else otherwise)(scope)

    def _binary(self, level: int) -> Evaluator:
        if level == len(_PRECEDENCE):
            return self._unary()
        evaluator = self._binary(level + 1)
        while self._tokens[-1] in _PRECEDENCE[level]:
            evaluator = _operation(self._tokens.pop(), evaluator, self._binary(level + 1))
        return evaluator

    def _unary(self) -> Evaluator:
        if self._accept("!"):
            return _call(operator.not_, self._unary())
        evaluator = self._primary()
        while self._tokens[-1] in (".", ".?", "["):
            if self._tokens.pop() == "[":
                evaluator = _call(operator.getitem, evaluator, *self._list("]"))
            else:
                evaluator = self._member(evaluator, self._tokens.pop())
        return evaluator

    def _member(self, owner: Evaluator, name: str) -> Evaluator:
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

    def _primary(self) -> Evaluator:
        token = self._tokens.pop()
        if token == "(":
            (evaluator,) = self._list(")")
            return evaluator
        if token == "[":
            return _call(lambda *items: list(items), *self._list("]"))
        if token.isdigit() or token.startswith("'"):
            constant = int(token) if token.isdigit() else token[1:-1]
            return lambda _: constant
        if self._accept("("):
            return _call(_FUNCTIONS[token], *self._list(")"))
        return operator.itemgetter(token)

    def _list(self, end: str) -> list[Evaluator]:
        evaluators = []
        while not self._accept(end):
            evaluators.append(self._expression())
            self._accept(",")
        return evaluators

    def _accept(self, token: str) -> bool:
        if found := self._tokens[-1] == token:
            self._tokens.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            raise SyntaxError(f"a CRD rule has {self._tokens[-1]!r} where {token!r} belongs")


def _call(function: Callable[..., Any], *arguments: Evaluator) -> Evaluator:
    return lambda scope: function(*(argument(scope) for argument in arguments))


def _operation(symbol: str, left: Evaluator, right: Evaluator) -> Evaluator:
    if symbol == "&&":
        return lambda scope: left(scope) and right(scope)
    if symbol == "||":
        return lambda scope: left(scope) or right(scope)
    return _call(_OPERATORS[symbol], left, right)
