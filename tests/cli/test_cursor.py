"""The log's cursor and the shared output, without a cluster."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from muster.cli.follow.cursor import Cursor
from muster.cli.follow.output import Output

# Lines may share a stamp, and a second has several.
LINES = st.lists(
    st.tuples(st.sampled_from([0, 0, 1, 4]), st.text("ab \r", max_size=5)), max_size=12
)


def stamp(tick: int, zone: str = "Z") -> str:
    return f"2030-01-01T00:00:{tick // 4:02}.{tick % 4:09}{zone} "


@given(LINES, st.lists(st.integers(0, 500)), st.integers(1, 50), st.sampled_from(["Z", "+08:00"]))
def test_each_byte_comes_once_wherever_connections_break(lines, breaks, chunk_size, zone):
    log, tick = [], 0
    for step, text in lines:
        log.append(f"{stamp(tick := tick + step, zone)}{text}\n")
    cursor, copied = Cursor(), b""
    for limit in [*breaks, None]:
        sent = "".join(line for line in log if line >= cursor.since[:19]).encode()[:limit]
        cursor.rewind()
        for start in range(0, len(sent), chunk_size):
            copied += cursor.feed(sent[start : start + chunk_size])
    assert copied.decode() == "".join(f"{text}\n" for _, text in lines)


@pytest.mark.parametrize(
    ("connections", "expected"),
    [
        pytest.param([[(1, "a\n")], [(2, "b\n")]], "a\nb\n", id="a new run in the same second"),
        pytest.param([[(1, "a")], [(1, "a")], [(9, "b\n")]], "a\nb\n", id="a run ends mid-line"),
        pytest.param([[(1, "a\n"), (9, "b\n")]] * 2, "a\nb\n", id="sinceTime is ignored"),
        pytest.param([[(2, "a\n"), (1, "b\n")]] * 2, "a\nb\n", id="stderr overtakes stdout"),
        pytest.param([[(9, "a\n"), (1, "b\n")]], "a\nb\n", id="the clock steps back"),
    ],
)
def test_odd_logs(connections, expected):
    cursor, copied = Cursor(), b""
    for lines in connections:
        cursor.rewind()
        copied += cursor.feed("".join(stamp(tick) + text for tick, text in lines).encode())
    assert copied.decode() == expected


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ([("", b"a"), ("", b"\xff\x1b[1m")], b"a\xff\x1b[1m"),
        ([("0", b"a"), ("1", b"b\n"), ("0", b"c\nd")], b"[1] b\n[0] ac\n[0] d\n"),
        ([("0", b"a\r"), ("0", b"\n\n")], b"[0] a\r\n[0] \n"),
        ([("0", b"1%\r2%\r"), ("0", b"3%\n")], b"[0] 1%\r[0] 2%\r[0] 3%\n"),
        ([("", b"a"), ("init", b"b\n")], b"a\n[init] b\n"),
    ],
)
def test_ranks_share_the_output_by_whole_lines(capsysbinary, writes, expected):
    output = Output()
    pens = {label: output.writer(label) for label, _ in writes}
    for label, data in writes:
        pens[label].write(data)
    for pen in pens.values():
        pen.close()
    assert capsysbinary.readouterr().out == expected
