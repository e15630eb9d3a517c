"""An interpreter for the part of CEL that muster's CRD rules and most device selectors use.

It lets `muster check` run those rules with no API server. The dialect here trusts its text, and is
only for muster's own rules.

Three libraries were tried on the 51 rules that it runs. cel-python 0.5 and
common-expression-language 0.10 cannot parse the 28 that use optionals (`.?field`). cel-expr-python
0.1 agrees with this module once it is given `sum` and `quantity`, but it installs 60 MiB of C++
extensions, in the controller's image too.
"""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from muster.api.k8s import quantity

Scope = Mapping[str, Any]
Evaluator = Callable[[Scope], Any]

_TOKEN = re.compile(r"""//.*|r?'(?:[^'\\]|\\.)*'|r?"(?:[^"\\]|\\.)*"|\w+|\.\?|&&|\|\||[=!<>]=|\S""")
_PRECEDENCE = (("||",), ("&&",), ("==", "!=", "<", "<=", ">", ">=", "in"), ("+", "-"), ("*", "%"))
_CONSTANTS = {"true": True, "false": False}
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


class Dialect(NamedTuple):
    operators: Mapping[str, Callable[[Any, Any], Any]]
    functions: Mapping[str, Callable[..., Any]]
    macros: Mapping[str, Callable[[Any, Iterator[Any]], Any]]
    truth: Callable[[Any], bool] = bool
    errors: tuple[type[Exception], ...] = ()  # those that the other side of && or || may overrule


RULES = Dialect(_OPERATORS, _FUNCTIONS, _MACROS)


def tokens(text: str) -> list[str]:
    return [token for token in _TOKEN.findall(text) if not token.startswith("//")]


def parse(text: str, dialect: Dialect) -> Evaluator:
    return _Parser(text, dialect).whole()


def holds(rule: str, value: object) -> bool:
    """Whether a rule is true of a value that already has its schema's types and defaults."""
    try:
        return bool(_compiled(rule)({"self": value}))
    except TypeError:  # the rule read an absent field; the API server refuses that too
        return False


@cache
def _compiled(rule: str) -> Evaluator:
    return parse(rule, RULES)


class _Parser:
    """A recursive descent parser that turns a rule into a Python function of its variables."""

    def __init__(self, text: str, dialect: Dialect) -> None:
        self._tokens = ["", *reversed(tokens(text))]
        self._dialect = dialect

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
        return lambda scope: (then if self._dialect.truth(condition(scope)) else otherwise)(scope)

    def _binary(self, level: int) -> Evaluator:
        if level == len(_PRECEDENCE):
            return self._unary()
        evaluator = self._binary(level + 1)
        while self._tokens[-1] in _PRECEDENCE[level]:
            evaluator = self._operation(self._tokens.pop(), evaluator, self._binary(level + 1))
        return evaluator

    def _operation(self, symbol: str, left: Evaluator, right: Evaluator) -> Evaluator:
        if symbol not in ("&&", "||"):
            return _call(self._dialect.operators[symbol], left, right)
        decisive, truth, errors = symbol == "||", self._dialect.truth, self._dialect.errors

        def logical(scope: Scope) -> bool:
            try:
                first = truth(left(scope))
            except errors:
                if truth(right(scope)) is decisive:
                    return decisive
                raise
            return first if first is decisive else truth(right(scope))

        return logical

    def _unary(self) -> Evaluator:
        if self._accept("!"):
            return _call(lambda value: not self._dialect.truth(value), self._unary())
        if self._accept("-"):
            return self._operation("-", lambda _: 0, self._unary())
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
        if name not in self._dialect.macros and name != "bind":
            return _call(self._dialect.functions[name], owner, *self._list(")"))
        variable = self._tokens.pop()
        self._expect(",")
        if name == "bind":
            value, rest = self._list(")")
            return lambda scope: rest({**scope, variable: value(scope)})
        macro, (body,) = self._dialect.macros[name], self._list(")")
        if name != "map":
            body = _call(self._dialect.truth, body)

        def over_items(scope: Scope) -> Any:
            items = owner(scope)
            return macro(items, (body({**scope, variable: item}) for item in items))

        return over_items

    def _primary(self) -> Evaluator:
        token = self._tokens.pop()
        if token == "(":
            (evaluator,) = self._list(")")
            return evaluator
        if token == "[":
            return _call(lambda *items: list(items), *self._list("]"))
        if token.isdigit() or token.endswith(("'", '"')) or token in _CONSTANTS:
            constant = _CONSTANTS[token] if token in _CONSTANTS else ast.literal_eval(token)
            return lambda _: constant
        if self._accept("("):
            return _call(self._dialect.functions[token], *self._list(")"))

        def variable(scope: Scope) -> Any:
            if token not in scope:
                raise NameError(token)
            return scope[token]

        return variable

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
            raise SyntaxError(f"an expression has {self._tokens[-1]!r} where {token!r} belongs")


def _call(function: Callable[..., Any], *arguments: Evaluator) -> Evaluator:
    return lambda scope: function(*(argument(scope) for argument in arguments))
