"""Carrying out a job's policy.

Events that call for the same action are handled together, so that a sync takes time linear in the
size of the gang.
"""

import math
from collections.abc import Hashable, Iterable, Sequence

from msgspec.structs import replace

from muster.core.lifecycle import crash_loops, events, partitions, timers, transitions
from muster.core.lifecycle.events import Event
from muster.core.lifecycle.policy import (
    MOST_PODS,
    Action,
    Budget,
    JobPolicy,
    RecoveryConfig,
    Rule,
    Trigger,
)
from muster.core.lifecycle.state import (
    Ending,
    Fault,
    FaultKind,
    Incident,
    JobState,
    Phase,
    PodStates,
    ReplicaId,
    ReplicaIds,
    UnconfirmedFailure,
    UserCommand,
    usual_cause,
)
from muster.core.lifecycle.thresholds import finished_roles, work_that_stands
from muster.core.model.causes import Cause

NAMED_AT_ONCE = 5  # incidents recorded for one action, so that it does not fill the history
STEADY_RUN = 3600.0  # seconds without an incident
_ENDINGS = {
    Action.COMPLETE: Ending.COMPLETED,
    Action.FAIL: Ending.FAILED,
    Action.TERMINATE: Ending.TERMINATED,
    Action.ABORT: Ending.ABORTED,
}
_RESTARTS = {
    Action.RESTART_POD: "replaced the pod",
    Action.RESTART_PARTITION: "restarted its partition",
    Action.RESTART_ROLE: "restarted its role",
    Action.RESTART_JOB: "restarted the job",
}
_NOBODY = ReplicaId("", 0)
_UNNAMED = Rule(Action.NOTHING)


class PolicyExecutor:
    """One sync of a job. `state` is replaced as events are handled.

    However many events it finds, a sync begins at most one attempt and counts at most one
    disruption.
    """

    def __init__(
        self,
        state: JobState,
        policy: JobPolicy,
        pods: PodStates,
        recovery: RecoveryConfig,
        now: float,
    ) -> None:
        self.state = state
        self.policy = policy
        self.pods = pods
        self.recovery = recovery
        self.now = now
        self._roles = {role.name: role for role in policy.roles}
        self._next_attempt = state.attempt + 1
        self._next_disruption = state.disruptions + 1
        self._next_restart = state.restarts + 1

    def run_command(self, command: UserCommand) -> None:
        self.state = replace(self.state, last_command=command.uid)
        if command.action is Action.RESUME and self.state.ending is Ending.ABORTED:
            self.state = transitions.resume(self.state)
        elif command.action in (*_ENDINGS, Action.RESTART_JOB):
            asked = Fault(FaultKind.NOBODY, "a command asked for it")
            self.act(command.action, [Event(None, _NOBODY, asked)])

    def finish(self, ending: Ending, message: str, cause: Cause | None = None) -> None:
        """End the job at once. The pods that are left are cleaned up afterwards."""
        if self.state.ending is None:
            ended = transitions.end(self.state, ending, message, self.policy, self.pods, cause)
            self.state = replace(ended, phase=Phase.ENDED)

    def handle(self, found: Iterable[Event]) -> None:
        alike: dict[Hashable, tuple[Rule, list[Event]]] = {}
        for event, rule in self._with_rules(found):
            response = (rule.action, rule.delay, rule.budget, rule.name)
            key = (response, event.trigger, event.replica.role)
            alike.setdefault(key, (rule, []))[1].append(event)
        for rule, matched in sorted(alike.values(), key=lambda pair: _order(pair[0])):
            counted_on = self.state.active | self.state.succeeded
            if group := [event for event in matched if event.replica in counted_on]:
                self._apply_rule(rule, group)

    def fire_timers(self) -> None:
        while timer := next((t for t in self.state.timers if t.due <= self.now), None):
            rest = tuple(each for each in self.state.timers if each != timer)
            self.state = replace(self.state, timers=rest)
            replicas = sorted(timer.replicas)
            self.act(timer.action, [Event(None, r, timer.fault, counted=True) for r in replicas])

    def reconsider(self) -> None:
        """Stop blaming the program for a failure, if a peer's machine turns out to be dead."""
        state, unconfirmed = self.state, self.state.unconfirmed_failure
        if unconfirmed is None or not (dead := events.dead_peers(state, self.pods, self.now)):
            return
        if state.ending is None:
            self._next_attempt = state.attempt  # the job has already been restarted for this
            self._next_restart = state.restarts
        else:
            kept = work_that_stands(state, self.policy)
            state = transitions.mark_for_deletion(state, (state.created | self.pods.keys()) - kept)
            state = partitions.reset(state)
        dead = [event for event in dead if event.replica.role in self._roles]
        active = state.active | {event.replica for event in dead}
        self.state = replace(
            state,
            active=active,
            ending=None,
            cause=None,
            retries=unconfirmed.retries,
            unconfirmed_failure=None,
        )
        self.handle(dead)

    def act(self, action: Action, group: Sequence[Event], rule: Rule = _UNNAMED) -> None:
        """Apply an action for events of one role. The first event gives the reason."""
        before, first = self.state, group[0]
        if before.ending is not None:
            return
        message = ": ".join(filter(None, (self._name(first.replica), first.fault.text)))
        if action in _RESTARTS:
            if any(self._hosts_rendezvous(event.replica) for event in group):
                action = Action.RESTART_JOB
            targets, times = self._targets(action, group)
            if exhausted := self._count_restart(group, times, rule.budget):
                action, message = Action.FAIL, f"{message.rstrip('.')}; {exhausted}"
            else:
                self._restart(action, targets, message, group, rule)
        if action in _ENDINGS:
            ending, fault = _ENDINGS[action], first.fault
            is_fault = fault.kind is not FaultKind.NOBODY and action is not Action.COMPLETE
            cause = (fault.cause or usual_cause(fault.kind)) if is_fault else None
            if first.trigger is Trigger.PARTITION_TIMED_OUT:
                cause = fault.cause
            ended = transitions.end(self.state, ending, message, self.policy, self.pods, cause)
            self.state = replace(ended, rule=rule.name)
            self.remember(group, f"ended the job: {ending.value}")
        if first.fault.kind is FaultKind.PROGRAM and action is not Action.COMPLETE:
            self._mark_unconfirmed(first.replica, before)

    def remember(self, group: Sequence[Event], action: str) -> None:
        for event in group[:NAMED_AT_ONCE]:
            seen, fault = self.pods.get(event.replica), event.fault
            node, code = (seen.node, seen.exit_code) if seen else ("", None)
            pod, role = self._name(event.replica), event.replica.role
            incident = Incident(
                *(self.now, pod, node, fault.kind, fault.text, action, code, fault.of_node, role),
                rank=event.replica.rank,
                attempt=self._next_attempt - 1,
                attempt_cause=fault.cause,
                container=fault.container,
                run=fault.run,
            )
            self.state = transitions.remember(self.state, incident)

    def _with_rules(self, found: Iterable[Event]) -> list[tuple[Event, Rule]]:
        """A failure that takes its partition over the limit gets the rule for that."""
        matched = [(event, self._rule_for(event)) for event in found]
        counted = [event.replica for event, rule in matched if rule.budget is Budget.FAILURES]
        if not counted:
            return matched
        until = self.now + self.recovery.confirm_failure
        self.state = partitions.count_failures(self.state, self.policy, counted, until, self.now)
        over = {r for r in counted if partitions.has_failed(self.state, self._roles[r.role], r)}
        return [
            (event, self._rule_for(replace(event, trigger=Trigger.PARTITION_FAILED)))
            if event.replica in over
            else (event, rule)
            for event, rule in matched
        ]

    def _rule_for(self, event: Event) -> Rule:
        role, pod = self._roles[event.replica.role], self.pods.get(event.replica)
        return events.rule_for(event, role, self.policy, pod)

    def _apply_rule(self, rule: Rule, group: Sequence[Event]) -> None:
        state, trigger, action, delay = self.state, group[0].trigger, rule.action, rule.delay
        if state.ending is not None:
            return
        if trigger is Trigger.FAILED:
            replicas = {event.replica for event in group}
            self.state = replace(
                state, active=state.active - replicas, failed=state.failed | replicas
            )
        acts = action in _ENDINGS or action in _RESTARTS
        if acts and not delay:
            self.act(action, group, rule)
        elif trigger is Trigger.DISRUPTED:
            self.act(Action.RESTART_POD, group)
        elif trigger is Trigger.FAILED:
            self.remember(group, "left the pod as it is")
        if acts and delay and self.state.ending is None:
            self.state = timers.schedule(self.state, group, action, delay, self.pods, self.now)

    def _restart(
        self, action: Action, targets: ReplicaIds, message: str, group: Sequence[Event], rule: Rule
    ) -> None:
        state = transitions.restart(self.state, targets, message, self._next_attempt, self.now)
        first = group[0]
        is_over_limit = first.trigger in (Trigger.PARTITION_FAILED, Trigger.PARTITION_TIMED_OUT)
        if action is not Action.RESTART_JOB and (is_over_limit or action is not Action.RESTART_POD):
            is_retry = rule.budget is Budget.RETRIES and first.fault.kind is not FaultKind.MACHINE
            state = partitions.restart(state, self._roles[first.replica.role], targets, is_retry)
        if action is Action.RESTART_JOB:
            state = replace(partitions.reset(state), timers=(), disrupted_in=0)
            state = replace(state, restarts=self._next_restart, rule=rule.name)
        elif any(map(_is_new_disruption, group)) and state.active:
            state = transitions.lose_peer(state, state.attempt - 1, self.policy, self.now)
        self.state = state
        self.remember(group, _RESTARTS[action])

    def _mark_unconfirmed(self, replica: ReplicaId, before: JobState) -> None:
        """Record that a program's failure may yet prove to be the fault of a peer's machine.

        A peer that is being deleted shows that its machine is alive by going away. A peer that runs
        on shows nothing, so its node gets the whole of `confirm_failure` to become not ready.
        """
        own = self.pods[replica].node if replica in self.pods else ""
        until = self.now + self.recovery.confirm_failure

        def any_elsewhere(replicas: ReplicaIds) -> bool:
            peers = (self.pods[r] for r in replicas & self.pods.keys())
            return any(peer.live and peer.node not in ("", own) for peer in peers)

        if any_elsewhere(self.state.to_delete - before.to_delete):
            retries = (before.unconfirmed_failure or before).retries
            self.state = replace(self.state, unconfirmed_failure=UnconfirmedFailure(until, retries))
        pending = before.unconfirmed_retry and self.now < before.unconfirmed_retry.until
        if self.state.retries > before.retries and not pending and any_elsewhere(self.state.active):
            retry = UnconfirmedFailure(until, before.retries)
            self.state = replace(self.state, unconfirmed_retry=retry)

    def _return_retry(self, group: Sequence[Event]) -> None:
        """Give back the retry of a program that lost a peer, before the node was seen to fail."""
        unconfirmed = self.state.unconfirmed_retry
        pods = filter(None, (self.pods.get(event.replica) for event in group))
        not_ready = [p.node_not_ready_since for p in pods if p.node_not_ready_since is not None]
        # A deleted node counts as not ready since its pod was created, hence the `max`.
        since = max(min(not_ready, default=math.inf), self.now - self.recovery.lost_node)
        self.state = partitions.excuse_failures(self.state, since)
        if unconfirmed and since <= unconfirmed.until:
            retries = min(self.state.retries, unconfirmed.retries)
            self.state = replace(self.state, retries=retries, unconfirmed_retry=None)

    def _count_restart(self, group: Sequence[Event], times: int, budget: Budget) -> str:
        """Count a retry or a disruption. Returns why there can be no restart, or else nothing."""
        if group[0].fault.kind is FaultKind.MANIFEST:
            return "another pod would fare no better"
        if group[0].fault.kind is FaultKind.MACHINE:
            self._return_retry(group)
            if any(map(_is_new_disruption, group)):
                self._count_disruption()
            over = self.state.disruptions - self.state.past_disruptions > self.recovery.disruptions
            return f"it has been disrupted {self.state.disruptions} times" if over else ""
        if budget is Budget.FAILURES:
            return ""
        if budget is Budget.RETRIES:
            self.state = replace(self.state, retries=self.state.retries + times)
            if (limit := self.policy.retry_limit) is not None:
                return "it has no retries left" if self.state.retries >= limit else ""
        if group[0].fault.kind is FaultKind.PROGRAM:
            self.state = crash_loops.count_retry(self.state, group, self.pods, self.now)
        is_looping = self.state.quick_retries > self.recovery.crash_loop
        return crash_loops.explanation(self.recovery.crash_loop) if is_looping else ""

    def _count_disruption(self) -> None:
        """A steady run resets the limit, which is not meant for a long job on spot machines."""
        state = self.state
        last_incident = max((state.started_at or self.now, *(each.at for each in state.history)))
        was_steady = self.now - last_incident >= STEADY_RUN
        past = state.disruptions if was_steady else state.past_disruptions
        self.state = replace(state, disruptions=self._next_disruption, past_disruptions=past)

    def _targets(self, action: Action, group: Sequence[Event]) -> tuple[ReplicaIds, int]:
        """The replicas to restart, and how many retries that takes."""
        replicas, role = self.state.created, group[0].replica.role
        if action is Action.RESTART_JOB:
            keeps = self.policy.keeps_finished_roles and group[0].fault.kind is FaultKind.MACHINE
            kept = finished_roles(self.state, self.policy) if keeps else ()
            return frozenset(r for r in replicas if r.role not in kept), 1
        sizes = {
            Action.RESTART_ROLE: MOST_PODS,
            Action.RESTART_PARTITION: self._roles[role].partition,
        }
        size = sizes.get(action) or 1
        blocks = {event.replica.rank // size for event in group}
        targets = frozenset(r for r in replicas if r.role == role and r.rank // size in blocks)
        return targets, len(blocks)

    def _hosts_rendezvous(self, replica: ReplicaId) -> bool:
        return replica.rank == 0 and replica.role == self.policy.rendezvous_role

    def _name(self, replica: ReplicaId) -> str:
        if pod := self.pods.get(replica):
            return pod.name
        return "" if replica == _NOBODY else f"{replica.role}-{replica.rank}"


def _order(rule: Rule) -> tuple[int, bool]:
    """Restarts go first: when a rank is killed, its peers exit with errors of their own."""
    return rule.precedence, rule.action in _ENDINGS


def _is_new_disruption(event: Event) -> bool:
    return event.fault.kind is FaultKind.MACHINE and not event.counted
