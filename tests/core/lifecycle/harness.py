"""A job's life played out with no cluster, in the order that the controller keeps."""

import msgspec
from msgspec.structs import replace

from muster.core.lifecycle import desired_pods, transitions
from muster.core.lifecycle.policy import Patience, Policy, RoleRules, Rules
from muster.core.lifecycle.state import Blame, Life, Member, Seat, Stage, Trouble
from muster.core.lifecycle.sync import advance
from muster.integrations.managed.status import StoredLife, read_life, store_life

EVICTED = Trouble(Blame.MACHINE, "it was evicted")
REJECTED = Trouble(Blame.MACHINE, "OutOfnvidia.com/gpu", of_node=True)
NO_IMAGE = Trouble(Blame.MANIFEST, "no such image")


def on(trigger, action, delay=0):
    return Policy(action, frozenset({trigger}), delay=delay)


def rules(*policies, workers=4, role=None, **fields):
    """One `boss` and some `worker`s."""
    worker = RoleRules("worker", workers, **{"minimum": workers} | (role or {}))
    return Rules((RoleRules("boss", 1, 1), worker), policies, **fields)


def worker(rank):
    return Seat("worker", rank)


BOSS = Seat("boss", 0)


def round_trip(life):
    return read_life(msgspec.json.decode(msgspec.json.encode(store_life(life)), type=StoredLife))


class Play:
    def __init__(self, rules, **patience):
        self.rules, self.patience, self.now = rules, Patience(**patience), 1_000_000.0
        self.life, self.pods = Life(), {}
        self.look()
        self.start()

    def start(self):
        self.life = transitions.start(self.life, self.now)

    def stop(self):
        self.life = transitions.stop(self.life)

    def look(self, order=None):
        """Until nothing changes, as if the controller were restarted after every write."""
        for _ in range(4):
            before = self.life
            after = advance(before, self.rules, self.pods, order, self.patience, self.now)
            if after == before:
                return after
            self.life = round_trip(after)
        raise AssertionError(f"no fixed point: {before} became {after}")

    def hire(self):
        paid = desired_pods.needs(self.look(), self.rules)
        seats = desired_pods.vacant(self.life, self.rules, self.pods, paid, self.now)
        for seat in seats:
            assert seat not in self.pods
            name = f"{seat.role}-{seat.rank}"
            self.pods[seat] = Member(name, self.life.attempt, Stage.PENDING, self.now, f"n-{name}")
        self.look()
        return seats

    def bury(self):
        """The doomed pods end as deleted ones do, and go."""
        doomed = self.look().doomed
        for seat in doomed:
            self.exit(seat, 143)
            self.set(seat, deleting=True)
        self.look()
        self.pods = {seat: pod for seat, pod in self.pods.items() if seat not in doomed}
        return self.look()

    def run(self):
        """Replace what has to be, and start it. Returns the seats that got new pods."""
        self.bury()
        self.now = max(self.now, self.life.not_before)
        seats = self.hire()
        for seat in seats:
            self.set(seat, stage=Stage.RUNNING, ready=True)
        self.look()
        return set(seats)

    def set(self, seat, **fields):
        self.pods[seat] = replace(self.pods[seat], **fields)

    def exit(self, seat, code=0, trouble=None):
        own = Trouble(Blame.PROGRAM, f"it exited with code {code}") if code else None
        stage = Stage.FAILED if code else Stage.SUCCEEDED
        self.set(seat, stage=stage, live=False, ready=False, exit_code=code or None)
        self.set(seat, trouble=trouble or own)

    def due(self):
        return desired_pods.due_at(self.look(), self.rules, self.pods, self.patience, self.now)

    def wait(self, seconds):
        self.now += seconds
        return self.look()


def running(*policies, patience=None, **fields):
    play = Play(rules(*policies, **fields), **patience or {})
    play.run()
    return play
