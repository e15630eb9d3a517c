"""Parsing and formatting quantities and durations."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.quantity import parse
from muster.core.model.resources import format_quantity


@pytest.mark.parametrize(
    ("quantity", "thousandths"),
    [
        (2, 2000),
        (0.1, 100),
        (1e21, 10**24),
        ("500m", 500),
        ("+.5", 500),
        ("5.", 5000),
        ("10k", 10_000_000),
        ("1Ki", 1_024_000),
        ("0.1Gi", 107_374_182_400),
        ("1e3", 1_000_000),
        ("1E3", 1_000_000),
        ("1E", 10**21),
        ("12e-1", 1200),
        ("1500u", 2),
        ("1n", 1),
        ("1e102", 10**33),
        ("1e999999999", 10**33),
        ("9007199254740993", 9_007_199_254_740_993_000),
    ],
)
def test_every_spelling(quantity, thousandths):
    assert parse(quantity, "field") == thousandths


def test_a_quota_rounds_down():
    assert parse("1500u", "field", round_down=True) == 1


@pytest.mark.parametrize("junk", ["", "4GB", "1K", "-1", "1 Gi", "9" * 500, "٣", "nan", True])
def test_junk_is_named(junk):
    with pytest.raises(BadField, match=r"the field is .*such as"):
        parse(junk, "the field")


@pytest.mark.parametrize(
    ("resource", "text"),
    [
        ("cpu", "1500m"),
        ("cpu", "1024"),
        ("cpu", "0"),
        ("memory", "1536Mi"),
        ("memory", "1G"),
        ("a/b", "10k"),
    ],
)
def test_spelling_is_canonical(resource, text):
    assert format_quantity(resource, parse(text, "")) == text


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.sampled_from(["cpu", "memory"]), st.integers(0, 2**40), st.sampled_from([1, 1000, 1024000])
)
def test_what_is_spelled_reads_back(resource, amount, unit):
    assert parse(format_quantity(resource, amount * unit), "") == amount * unit


@pytest.mark.parametrize(
    ("text", "seconds"), [("0", 0), ("90s", 90), ("1h30m", 5400), ("1.5m", 90), ("250ms", 0.25)]
)
def test_durations(text, seconds):
    assert parse_duration(text, "field") == seconds


@pytest.mark.parametrize("junk", ["", "30", "-1s", "1 h", "soon"])
def test_a_bad_duration_is_named(junk):
    with pytest.raises(BadField, match=r"timeout is .*such as"):
        parse_duration(junk, "timeout")
