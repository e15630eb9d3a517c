"""Carrying out a job's policies.

Events that call for the same thing are dealt with together, so that a look at a big gang is linear.
"""

import math
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from muster.core.lifecycle import events, timers, transitions
from muster.core.lifecycle.events import Event
from muster.core.lifecycle.policy import MOST_PODS, Action, Patience, Rules, Trigger
from muster.core.lifecycle.state import (
    Blame,
    Doubt,
    Ending,
    Incident,
    Life,
    Members,
    Order,
    Phase,
    Seat,
    Seats,
    Trouble,
)

NAMED_AT_ONCE = 5  # of the pods that one action answers for, so that it leaves some history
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
_NOBODY = Seat("", 0)


class Reaction:
    """One look at a job. `life` is replaced as events are dealt with.

    However much it finds, a look begins at most one attempt, and counts at most one disruption.
    """

    def __init__(
        self, life: Life, rules: Rules, members: Members, patience: Patience, now: float
    ) -> None:
        self.life = life
        self.rules = rules
        self.members = members
        self.patience = patience
        self.now = now
        self._roles = {role.name: role for role in rules.roles}
        self._next_attempt = life.attempt + 1
        self._next_disruption = life.disruptions + 1

    def obey(self, order: Order) -> None:
        self.life = replace(self.life, last_order=order.uid)
        if order.action is Action.RESUME and self.life.ending is Ending.ABORTED:
            self.life = transitions.resume(self.life)
        elif order.action in (*_ENDINGS, Action.RESTART_JOB):
            asked = Trouble(Blame.NOBODY, "a command asked for it")
            self.act(order.action, [Event(None, _NOBODY, asked)])

    def conclude(self, ending: Ending, message: str) -> None:
        """End at once; the pods that are left are cleaned up afterwards."""
        if self.life.ending is None:
            ended = transitions.end(self.life, ending, message, self.rules, self.members)
            self.life = replace(ended, phase=Phase.ENDED)

    def react(self, found: Iterable[Event]) -> None:
        alike: dict[tuple[Action, float, Trigger | None, str], list[Event]] = {}
        for event in found:
            role, member = self._roles[event.seat.role], self.members.get(event.seat)
            policy = events.policy_for(event, role, self.rules, member)
            key = (policy.action, policy.delay, event.trigger, role.name)
            alike.setdefault(key, []).append(event)
        # Restarts go first: when a rank is killed, its peers exit with errors of their own.
        for key in sorted(alike, key=lambda key: key[0] in _ENDINGS):
            seated = self.life.taken | self.life.succeeded
            if group := [event for event in alike[key] if event.seat in seated]:
                self._answer(key[0], key[1], group)

    def ring_timers(self) -> None:
        while timer := next((t for t in self.life.timers if t.due <= self.now), None):
            self.life = replace(self.life, timers=tuple(t for t in self.life.timers if t != timer))
            rung = [Event(None, seat, timer.trouble, counted=True) for seat in sorted(timer.seats)]
            self.act(timer.action, rung)

    def reconsider(self) -> None:
        """Take back a verdict on a program, if one of its peers' machines has proved dead."""
        life, doubt = self.life, self.life.doubt
        if doubt is None or not (dead := events.dead_peers(life, self.members, self.now)):
            return
        if life.ending is None:
            self._next_attempt = life.attempt  # it has been restarted for this already
        else:
            kept = frozenset() if self.rules.coupled else life.succeeded
            life = transitions.vacate(life, (life.filled | self.members.keys()) - kept)
        dead = [event for event in dead if event.seat.role in self._roles]
        taken = life.taken | {event.seat for event in dead}
        self.life = replace(life, taken=taken, ending=None, retries=doubt.retries, doubt=None)
        self.react(dead)

    def act(self, action: Action, group: Sequence[Event]) -> None:
        """The events are of one role. The first of them gives the reason."""
        before, first = self.life, group[0]
        if before.ending is not None:
            return
        message = ": ".join(filter(None, (self._name(first.seat), first.trouble.text)))
        if action in _RESTARTS:
            targets, times = self._targets(action, group)
            if exhausted := self._pay_for_restart(group, times):
                action, message = Action.FAIL, f"{message.rstrip('.')}; {exhausted}"
            else:
                self._restart(action, targets, message, group)
        if action in _ENDINGS:
            self.life = transitions.end(
                self.life, _ENDINGS[action], message, self.rules, self.members
            )
            self.remember(group, f"ended the job: {_ENDINGS[action].value}")
        if first.trouble.blame is Blame.PROGRAM and action is not Action.COMPLETE:
            self._doubt(first.seat, before)

    def remember(self, group: Sequence[Event], action: str) -> None:
        for event in group[:NAMED_AT_ONCE]:
            member, trouble = self.members.get(event.seat), event.trouble
            node, code = (member.node, member.exit_code) if member else ("", None)
            pod, role = self._name(event.seat), event.seat.role
            incident = Incident(
                self.now,
                pod,
                node,
                trouble.blame,
                trouble.text,
                action,
                code,
                trouble.of_node,
                role,
            )
            self.life = transitions.remember(self.life, incident)

    def _answer(self, action: Action, delay: float, group: Sequence[Event]) -> None:
        life, trigger = self.life, group[0].trigger
        if life.ending is not None:
            return
        if trigger is Trigger.FAILED:
            seats = {event.seat for event in group}
            self.life = replace(life, taken=life.taken - seats, failed=life.failed | seats)
        acts = action in _ENDINGS or action in _RESTARTS
        if acts and not delay:
            self.act(action, group)
        elif trigger is Trigger.DISRUPTED:
            self.act(Action.RESTART_POD, group)
        elif trigger is Trigger.FAILED:
            self.remember(group, "left the pod as it is")
        if acts and delay and self.life.ending is None:
            self.life = timers.set_for(self.life, group, action, delay, self.members, self.now)

    def _restart(
        self, action: Action, targets: Seats, message: str, group: Sequence[Event]
    ) -> None:
        life = transitions.restart(self.life, targets, message, self._next_attempt, self.now)
        if action is Action.RESTART_JOB:
            life = replace(life, timers=(), broken_in=0)
        elif any(map(_is_new_disruption, group)) and life.taken:
            life = replace(life, broken_in=life.attempt - 1)
        self.life = life
        self.remember(group, _RESTARTS[action])

    def _doubt(self, seat: Seat, before: Life) -> None:
        """A peer that has just been told to go will show, by going, that its machine is alive.

        One that runs on shows nothing, so its machine has the whole time to fall silent.
        """
        own = self.members[seat].node if seat in self.members else ""
        until = self.now + self.patience.doubt

        def any_elsewhere(seats: Seats) -> bool:
            peers = (self.members[s] for s in seats & self.members.keys())
            return any(peer.live and peer.node not in ("", own) for peer in peers)

        if any_elsewhere(self.life.doomed - before.doomed):
            retries = before.doubt.retries if before.doubt else before.retries
            self.life = replace(self.life, doubt=Doubt(until, retries))
        pending = before.refund and self.now < before.refund.until
        if self.life.retries > before.retries and not pending and any_elsewhere(self.life.taken):
            self.life = replace(self.life, refund=Doubt(until, before.retries))

    def _refund(self, group: Sequence[Event]) -> None:
        """Programs fail for want of a peer well before its node is seen to be silent."""
        refund, pods = self.life.refund, (self.members.get(event.seat) for event in group)
        silences = [pod.silent_since for pod in pods if pod and pod.silent_since is not None]
        # A node that has been deleted counts as silent since its pod was made, hence the `max`.
        since = max(min(silences, default=math.inf), self.now - self.patience.lost_node)
        if refund and since <= refund.until:
            retries = min(self.life.retries, refund.retries)
            self.life = replace(self.life, retries=retries, refund=None)

    def _pay_for_restart(self, group: Sequence[Event], times: int) -> str:
        """Why there can be no restart, if there cannot."""
        if group[0].trouble.blame is Blame.MANIFEST:
            return "another pod would fare no better"
        if group[0].trouble.blame is Blame.MACHINE:
            self._refund(group)
            if any(map(_is_new_disruption, group)):
                self._count_disruption()
            over = self.life.disruptions - self.life.outlasted > self.patience.disruptions
            return f"it has been disrupted {self.life.disruptions} times" if over else ""
        self.life = replace(self.life, retries=self.life.retries + times)
        limit = self.rules.retry_limit
        return "it has no retries left" if limit is not None and self.life.retries >= limit else ""

    def _count_disruption(self) -> None:
        """The limit is for a job that gets nowhere, and not for a long one on spot machines."""
        life = self.life
        calm_since = max((life.started_at or self.now, *(each.at for each in life.history)))
        outlasted = life.disruptions if self.now - calm_since >= STEADY_RUN else life.outlasted
        self.life = replace(life, disruptions=self._next_disruption, outlasted=outlasted)

    def _targets(self, action: Action, group: Sequence[Event]) -> tuple[Seats, int]:
        """The seats to restart, and how many restarts that is."""
        seats, role = self.life.filled, group[0].seat.role
        if action is Action.RESTART_JOB:
            return seats, 1
        sizes = {
            Action.RESTART_ROLE: MOST_PODS,
            Action.RESTART_PARTITION: self._roles[role].partition,
        }
        size = sizes.get(action) or 1
        blocks = {event.seat.rank // size for event in group}
        return frozenset(s for s in seats if s.role == role and s.rank // size in blocks), len(
            blocks
        )

    def _name(self, seat: Seat) -> str:
        if member := self.members.get(seat):
            return member.name
        return "" if seat == _NOBODY else f"{seat.role}-{seat.rank}"


def _is_new_disruption(event: Event) -> bool:
    return event.trouble.blame is Blame.MACHINE and not event.counted
