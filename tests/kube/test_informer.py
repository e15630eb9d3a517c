import json
from typing import NamedTuple

from hypothesis import given, settings
from hypothesis import strategies as st

from muster.kube.informer import key_of, version_of
from muster.kube.resource import Key
from tests.kube.harness import Recording, read_map

STEPS = st.tuples(
    st.sampled_from(["write", "write", "delete", "reply", "bury", "event", "list", "listed"]),
    st.integers(0, 5),
)


class Change(NamedTuple):
    version: int
    name: str
    uid: str
    event: str = "ADDED"

    @property
    def body(self):
        metadata = {"name": self.name, "uid": self.uid, "resourceVersion": str(self.version)}
        return json.dumps({"metadata": metadata, "data": {"n": self.version}}).encode()


def relist(informer, version, *changes):
    informer.begin_list()
    informer.replace([read_map(change.body) for change in changes], version)


class Interleaving:
    """A history of changes, and the ways in which they reach an informer."""

    def __init__(self):
        self.informer = Recording()
        self.by_parity = self.informer.index(lambda stored: stored.data.n % 2 or None)
        self.history, self.present, self.told = [], {}, []
        self.delivered = 0
        self.listing = None
        self.at_least = {}  # for each name, the newest version that the informer has been told of
        self.informer.listen(lambda old, new: self.told.append((old, new)))

    def write(self, choice):
        name, version = "ab"[choice % 2], len(self.history) + 1
        old = self.present.get(name)
        uid, event = (old.uid, "MODIFIED") if old else (f"uid-{version}", "ADDED")
        self.present[name] = Change(version, name, uid, event)
        self.history.append(self.present[name])

    def delete(self, choice):
        if old := self.present.pop("ab"[choice % 2], None):
            self.history.append(old._replace(version=len(self.history) + 1, event="DELETED"))

    def reply(self, age):
        if replies := [change for change in self.history if change.event != "DELETED"]:
            change = replies[-1 - age % len(replies)]
            self.informer.upsert(change.body)
            self._learn(change.name, change.version)

    def bury(self, age):
        if deletions := [change for change in self.history if change.event == "DELETED"]:
            change = deletions[-1 - age % len(deletions)]
            held = self.informer.get("", change.name)
            self.informer.tombstone(Key("", change.name), change.uid)
            if held and held.metadata.uid == change.uid:
                self._learn(change.name, change.version)

    def event(self, choice):
        if self.delivered < len(self.history):
            change = self.history[self.delivered]
            self.delivered += 1
            self.informer.observe(change.event, change.body)
            self._learn(change.name, change.version)

    def list(self, choice):
        """Starting again stands for a list that failed."""
        if self.listing is None or choice == 0:
            self.informer.begin_list()
            self.listing = ()
        elif not self.listing:
            self.listing = (len(self.history), dict(self.present))

    def listed(self, choice):
        if self.listing is not None:
            version, snapshot = self.listing or (len(self.history), self.present)
            self.informer.replace([read_map(change.body) for change in snapshot.values()], version)
            self.listing = None
            if choice:  # otherwise the old watch goes on from where it was
                self.delivered = max(self.delivered, version)
            for name in "ab":
                self._learn(name, version)

    def _learn(self, name, version):
        self.at_least[name] = max(self.at_least.get(name, 0), version)

    def check_no_older_than_its_events(self):
        for name, version in self.at_least.items():
            changes = [change for change in self.history if change.name == name]
            since = [c for c in changes if c.version <= version][-1:] or [None]
            since += [c for c in changes if c.version > version]
            states = [c.version if c and c.event != "DELETED" else None for c in since]
            assert self.informer.contents().get(name) in states

    def check_listeners_saw_one_history(self):
        state, newest, gone = {}, {}, set()
        for old, new in self.told:
            key = key_of(old or new)
            assert old == state.pop(key, None)
            if new is None:
                gone.add(old.metadata.uid)
                continue
            assert old is None or old.metadata.uid == new.metadata.uid
            assert new.metadata.uid not in gone
            assert version_of(new) > newest.get(key, 0)
            state[key], newest[key] = new, version_of(new)
        assert state == {key_of(stored): stored for stored in self.informer.values()}


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(STEPS, min_size=40, max_size=80))
def test_it_never_goes_back_and_ends_equal_to_the_server(steps):
    model = Interleaving()
    informer = model.informer
    for step, choice in steps:
        getattr(model, step)(choice)
        model.check_no_older_than_its_events()
    for _ in model.history:
        model.event(0)
    model.check_listeners_saw_one_history()
    assert informer.contents() == {name: change.version for name, change in model.present.items()}
    odd = {stored.metadata.name for stored in model.by_parity[1]}
    assert odd == {name for name, change in model.present.items() if change.version % 2}
    assert not informer._ahead
    assert not informer._tombstones


def test_a_list_from_a_restored_etcd_is_believed():
    informer = Recording()
    relist(informer, 10, Change(9, "a", "A"), Change(10, "b", "B"))
    informer.tombstone(Key("", "b"), "B")
    informer.upsert(Change(11, "c", "C").body)
    relist(informer, 5, Change(3, "a", "A"), Change(4, "b", "B"))
    informer.observe("MODIFIED", Change(6, "a", "A").body)
    assert informer.contents() == {"a": 6, "b": 4}


def test_a_reply_without_a_version_is_passed_over():
    informer = Recording()
    informer.upsert(Change("", "dry-run", "A").body.replace(b'"n": ""', b'"n": 1'))
    assert not informer.changes


def test_a_bug_that_one_object_sets_off_holds_up_no_other(caplog):
    def read(body):
        stored = read_map(body)
        return 1 / (stored.data.n - 1) and stored

    informer = Recording(read)
    index = informer.index(lambda stored: 1 / (stored.data.n - 2))
    informer.listen(lambda old, new: 1 / (new.data.n - 3))
    for version, name in enumerate("abcd", 1):
        informer.observe("ADDED", Change(version, name, name).body)
    assert informer.contents() == {"b": 2, "c": 3, "d": 4}
    assert index.first(0.5).metadata.name == "d"
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError] * 3


def test_no_depth_is_too_much_for_an_event():
    """Near Python's own limit, it depends on the caller which decoder fails first."""
    informer = Recording()
    for depth in range(800, 1100):
        body = (
            b'{"metadata":{"name":"a","uid":"a","resourceVersion":"%d"},"data":{"n":"%d"},"b":%s}'
        )
        informer.observe("MODIFIED", body % (depth, depth, b"[" * depth + b"]" * depth))
        assert informer.contents() == {"a": depth}
