"""A job's life played out with no cluster, in the order that the controller keeps."""

import msgspec
from msgspec.structs import replace

from muster.core.lifecycle import desired_pods, transitions
from muster.core.lifecycle.policy import JobPolicy, RecoveryConfig, RolePolicy, Rule
from muster.core.lifecycle.state import Fault, FaultKind, JobState, PodPhase, PodState, ReplicaId
from muster.core.lifecycle.sync import next_state
from muster.integrations.managed.status import MusterStatus, read_state, store_state

EVICTED = Fault(FaultKind.MACHINE, "it was evicted")
REJECTED = Fault(FaultKind.MACHINE, "OutOfnvidia.com/gpu", of_node=True)
NO_IMAGE = Fault(FaultKind.MANIFEST, "no such image")


def on(trigger, action, delay=0):
    return Rule(action, frozenset({trigger}), delay=delay)


def rules(*policies, workers=4, role=None, **fields):
    """One `boss` and some `worker`s."""
    worker = RolePolicy("worker", workers, **{"minimum": workers} | (role or {}))
    return JobPolicy((RolePolicy("boss", 1, 1), worker), policies, **fields)


def worker(rank):
    return ReplicaId("worker", rank)


BOSS = ReplicaId("boss", 0)


def round_trip(life):
    return read_state(
        msgspec.json.decode(msgspec.json.encode(store_state(life)), type=MusterStatus)
    )


class Play:
    def __init__(self, rules, **patience):
        self.policy, self.recovery_config, self.now = rules, RecoveryConfig(**patience), 1_000_000.0
        self.state, self.pods = JobState(), {}
        self.look()
        self.start()

    def start(self):
        self.state = transitions.start(self.state, self.now)

    def stop(self):
        self.state = transitions.stop(self.state)

    def look(self, order=None):
        """Until nothing changes, as if the controller were restarted after every write."""
        for _ in range(4):
            before = self.state
            after = next_state(
                before, self.policy, self.pods, order, self.recovery_config, self.now
            )
            if after == before:
                return after
            self.state = round_trip(after)
        raise AssertionError(f"no fixed point: {before} became {after}")

    def create_pods(self):
        paid = desired_pods.needs(self.look(), self.policy)
        replicas = desired_pods.missing(self.state, self.policy, self.pods, paid, self.now)
        for replica in replicas:
            assert replica not in self.pods
            name = f"{replica.role}-{replica.rank}"
            self.pods[replica] = PodState(
                name, self.state.attempt, PodPhase.PENDING, self.now, f"n-{name}"
            )
        self.look()
        return replicas

    def bury(self):
        """The doomed pods end as deleted ones do, and go."""
        doomed = self.look().to_delete
        for seat in doomed:
            self.exit(seat, 143)
            self.set(seat, deleting=True)
        self.look()
        self.pods = {seat: pod for seat, pod in self.pods.items() if seat not in doomed}
        return self.look()

    def run(self):
        """Replace what has to be, and start it. Returns the seats that got new pods."""
        self.bury()
        self.now = max(self.now, self.state.not_before)
        seats = self.create_pods()
        for seat in seats:
            self.set(seat, phase=PodPhase.RUNNING, ready=True)
        self.look()
        return set(seats)

    def set(self, seat, **fields):
        self.pods[seat] = replace(self.pods[seat], **fields)

    def exit(self, seat, code=0, fault=None):
        own = Fault(FaultKind.PROGRAM, f"it exited with code {code}") if code else None
        stage = PodPhase.FAILED if code else PodPhase.SUCCEEDED
        self.set(seat, phase=stage, live=False, ready=False, exit_code=code or None)
        self.set(seat, fault=fault or own)

    def due(self):
        return desired_pods.due_at(
            self.look(), self.policy, self.pods, self.recovery_config, self.now
        )

    def wait(self, seconds):
        self.now += seconds
        return self.look()


def running(*policies, patience=None, **fields):
    play = Play(rules(*policies, **fields), **patience or {})
    play.run()
    return play
