"""Rewording the API server's validation errors, without their preambles and Go types."""

import re

_PREAMBLE = re.compile(r"^.*?(is invalid|cannot be handled as a \w+): (strict decoding error: )?")
_WRONG_TYPE = re.compile(r"cannot unmarshal (\w+).* into Go struct field \w*\.(\S+) of type (\S+)")
_UNCHECKED = re.compile(r", <nil>: Invalid value: \S+ some validation rules [^]]*")
_OWN_RULE = re.compile(r'(\S+): Invalid value: "\w+": ([^;]+; [^;]+)')  # a CRD rule with a remedy
_FOUND = {"array": "a list", "object": "a mapping", "string": "text", "bool": "true or false"}
_WANTED = {"int32": "a whole number", "int64": "a whole number", "bool": "true or false"}


def reworded(message: str) -> str:
    detail = _PREAMBLE.sub("", message, count=1)
    if _UNCHECKED.search(detail):
        detail = _UNCHECKED.sub("", detail)[1:-1]
    if wrong := _WRONG_TYPE.search(detail):
        found, field, go_type = wrong.groups()
        wanted = "a list" if go_type.startswith("[]") else _WANTED.get(go_type, "a mapping")
        remedy = "put it in quotes" if go_type == "string" else f"write {wanted}"
        return f"{field} cannot be {_FOUND.get(found, f'a {found}')}; {remedy}"
    if detail.startswith(("quantities must match", "unable to parse quantity")):
        return "a value under `resources` is not a quantity; write one such as 2, 500m or 4Gi"
    if rule := _OWN_RULE.fullmatch(detail):
        return f"{rule[1]}: {rule[2]}"
    remedy = "check its spelling and indentation" if "unknown field" in detail else "correct that"
    return f"{detail.rstrip('.')}; {remedy}"
