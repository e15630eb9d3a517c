"""A managed job's state machine with no cluster, driven in the controller's order."""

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


def job_policy(*job_rules, workers=4, role=None, **fields):
    """One `boss` and some `worker`s."""
    worker = RolePolicy("worker", workers, **{"minimum": workers} | (role or {}))
    return JobPolicy((RolePolicy("boss", 1, 1), worker), job_rules, **fields)


def worker(rank):
    return ReplicaId("worker", rank)


BOSS = ReplicaId("boss", 0)


def round_trip(state):
    return read_state(
        msgspec.json.decode(msgspec.json.encode(store_state(state)), type=MusterStatus)
    )


class JobHarness:
    def __init__(self, policy, **recovery):
        self.policy, self.recovery_config, self.now = (
            policy,
            RecoveryConfig(**recovery),
            1_000_000.0,
        )
        self.state, self.pods = JobState(), {}
        self.sync()
        self.start()

    def start(self):
        self.state = transitions.start(self.state, self.now)

    def stop(self):
        self.state = transitions.stop(self.state)

    def sync(self, command=None):
        """Sync until nothing changes, as if the controller restarted after every write."""
        for _ in range(4):
            before = self.state
            after = next_state(
                before, self.policy, self.pods, command, self.recovery_config, self.now
            )
            if after == before:
                return after
            self.state = round_trip(after)
        raise AssertionError(f"no fixed point: {before} became {after}")

    def create_pods(self):
        charged = desired_pods.needs(self.sync(), self.policy)
        replicas = desired_pods.missing(self.state, self.policy, self.pods, charged, self.now)
        for replica in replicas:
            assert replica not in self.pods
            name = f"{replica.role}-{replica.rank}"
            self.pods[replica] = PodState(
                name, self.state.attempt, PodPhase.PENDING, self.now, f"n-{name}"
            )
        self.sync()
        return replicas

    def delete_pods(self):
        """The pods that are marked for deletion end as deleted pods do, and go."""
        to_delete = self.sync().to_delete
        for replica in to_delete:
            self.exit(replica, 143)
            self.set(replica, deleting=True)
        self.sync()
        self.pods = {replica: pod for replica, pod in self.pods.items() if replica not in to_delete}
        return self.sync()

    def run(self):
        """Replace the pods that have to be, and start them. Returns the replicas with new pods."""
        self.delete_pods()
        self.now = max(self.now, self.state.not_before)
        replicas = self.create_pods()
        for replica in replicas:
            self.set(replica, phase=PodPhase.RUNNING, ready=True)
        self.sync()
        return set(replicas)

    def set(self, replica, **fields):
        self.pods[replica] = replace(self.pods[replica], **fields)

    def exit(self, replica, code=0, fault=None):
        own = Fault(FaultKind.PROGRAM, f"it exited with code {code}") if code else None
        phase = PodPhase.FAILED if code else PodPhase.SUCCEEDED
        self.set(replica, phase=phase, live=False, ready=False, exit_code=code or None)
        self.set(replica, fault=fault or own)

    def due(self):
        return desired_pods.due_at(
            self.sync(), self.policy, self.pods, self.recovery_config, self.now
        )

    def wait(self, seconds):
        self.now += seconds
        return self.sync()


def running(*job_rules, recovery=None, **fields):
    job = JobHarness(job_policy(*job_rules, **fields), **recovery or {})
    job.run()
    return job
