"""docs/reference.md is generated from the code, and leaves nothing out."""

import ast
import re

from docs import generate
from muster.api.kueue import constants as kueue
from tests.cli.shell import ROOT

SOURCE = ROOT / "src/muster"
# These start as a key does, and are never on an object.
NOT_KEYS = {
    "muster/unreadable",  # fields that muster adds as it decodes an object
    "muster/ignored",
    "muster/flaw",
    "muster/membership",
}
USER_AGENT = ("kube/transport.py", "muster/")


def test_the_page_is_up_to_date():
    assert generate.PAGE.read_text() == generate.page(), "run `python docs/generate.py`"


def test_it_has_every_key_of_kueues_that_muster_acts_on():
    # A pod that Kueue started has `WORKLOAD`. Muster only refrains from warning about it.
    assert kueue.UNDERSTOOD - {each.key for each in generate.ADOPTED_KEYS} == {kueue.WORKLOAD}


def test_musters_keys_are_spelled_only_where_they_are_defined():
    spelled = {
        (str(path.relative_to(SOURCE)), key)
        for path in SOURCE.rglob("*.py")
        if path != SOURCE / "keys.py" and "muster/" in (text := path.read_text())
        for key in keys_in_strings(text)
    }
    assert {(path, key) for path, key in spelled if key not in NOT_KEYS} == {USER_AGENT}


def keys_in_strings(source):
    """Docstrings and comments may name a key. A path such as `.cache/muster/x` is not one."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.Constant) and node not in docstrings:
            yield from re.findall(r"(?<![\w/.-])muster/[a-z-]*", str(node.value))
