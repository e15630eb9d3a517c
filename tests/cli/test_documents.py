"""Reading files as people save them."""

import pytest

from muster.api.documents import MOST_BYTES, read_documents
from muster.api.errors import BadField
from muster.cli.errors import CommandError
from muster.cli.submit.manifest import read_items

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


def read(data):
    return read_documents(data.encode() if isinstance(data, str) else data, "f.yaml")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[("yes", True), ("Off", False), ("n", False), ("~", None), ("", None), ("'no'", "no")],
        *[("0", 0), ("-7", -7), ("0644", 420), ("0o17", 15), ("0x1F", 31), ("1_000", 1000)],
        *[("08", 8), ("1e3", 1000), ("0.5", 0.5), ("500m", "500m"), ("1e999", "1e999")],
        *[("2024-01-02", "2024-01-02"), ("12:30", "12:30"), ("=", "="), ("!!str 1", "1")],
        ("{1: a, true: b}", {"1": "a", "true": "b"}),
        ("[&x {a: 1, b: 1}, {b: 2, <<: *x}]", [{"a": 1, "b": 1}, {"a": 1, "b": 2}]),
    ],
)
def test_values_mean_what_they_do_to_kubectl(text, value):
    found = read(f"key: {text}")[0].body["key"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_however_it_was_saved(encoding, newline):
    text = "---\n# nothing\n---\na: |\n  é\n---\nb: 2\n".replace("\n", newline)
    assert read(text.encode(encoding)) == [({"a": "é\n"}, 4), ({"b": 2}, 7)]


@pytest.mark.parametrize(
    ("text", "documents"),
    [
        ("", []),
        ('{\n\t"a": "\\ud83d\\ude00"\n}\n{"b": 1}', [({"a": "😀"}, 1), ({"b": 1}, 4)]),
        ("kind: List\nitems:\n- a: 1\n- b: 2", [({"a": 1}, 3), ({"b": 2}, 4)]),
        ("a: 1\n\ufeff---\nb: 2", [({"a": 1}, 1), ({"b": 2}, 3)]),
    ],
)
def test_several_documents(text, documents):
    assert read(text) == documents


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is given twice"),
        ('{"a": 1,\n"a": 2}', "line 2: 'a' is given twice"),
        ("a:\n\tb: 1", "line 2: .*not tabs"),
        ("a:\n\xa0 b: 1", "line 2: .*no-break space"),
        ("a:\xa01\nb: 2", "no-break space"),
        ("```yaml\na: 1\n```", "line 1: .*Markdown fence"),
        ("a: 'open\n", "not valid YAML"),
        ("a: 1\nb: {{ name }}", "line 2: .*template"),
        ("a: *b", "no anchor"),
        ("a: &a [*a]", "no anchor"),
        ("a: !!python/name:os.system x", "the tag"),
        ("- a: 1", "line 1: this is a list"),
        (b"a: 1\nb: \xe9", "line 2: .*save the file as UTF-8"),
        (b"\xef\xbb\xbfa: 1\n\xe9", "line 2: this is not UTF-8 text"),
        ("a: \x07", "U\\+0007"),
        ("a: \uffff", "U\\+FFFF"),
        pytest.param(BOMB, "aliases expand too far", id="bomb"),
        pytest.param("a: " + "[" * 10**6, "(nested more than|nesting depth)", id="deep YAML"),
        pytest.param('{"a":' * 10**4 + "1" + "}" * 10**4, "nested more than", id="deep JSON"),
        pytest.param(b"#" * (MOST_BYTES + 1), "larger than 4 MiB", id="large"),
    ],
)
def test_flaws_are_named(data, message):
    with pytest.raises(BadField, match=f"f.yaml.*{message}"):
        read(data)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "holds no object"),
        ("kind: Job", "has no apiVersion"),
        ("{apiVersion: ../v1, kind: Job}", "apiVersion is '../v1'"),
        ("{apiVersion: v1, kind: Pod, metadata: []}", "has no metadata.name"),
        ("{apiVersion: v1, kind: Pod, metadata: {name: 1}}", "metadata.name is not text"),
        ("{apiVersion: v1, kind: Pod, metadata: {name: a, labels: [b]}}", "not a mapping"),
        ("{apiVersion: v1, kind: Pod, metadata: {name: a, labels: {b: no}}}", r"labels\[b\]"),
    ],
)
def test_what_is_not_an_object(text, message):
    with pytest.raises(CommandError, match=message):
        read_items(read(text), "f.yaml", "default")


def test_a_job_is_suspended_and_queued_without_touching_what_it_shares():
    text = "{apiVersion: batch/v1, kind: Job, metadata: {name: a, labels: &l {}}, spec: {x: *l}}"
    (item,) = read_items(read(text), "f.yaml", "fast")
    assert (item.queue, item.body["spec"]) == ("fast", {"x": {}, "suspend": True})
