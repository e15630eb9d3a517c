"""Carrying out a job's policies."""

from msgspec.structs import replace

from muster.core.life import events, moves
from muster.core.life.events import Event
from muster.core.life.rules import Action, Patience, Rules, Trigger
from muster.core.life.state import (
    Blame,
    Doubt,
    Ending,
    Incident,
    Life,
    Members,
    Order,
    Phase,
    Seat,
    Stage,
    Timer,
    Trouble,
)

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
    """One look at a job. `life` is replaced as each event is dealt with."""

    def __init__(
        self, life: Life, rules: Rules, members: Members, patience: Patience, now: float
    ) -> None:
        self.life = life
        self.rules = rules
        self.members = members
        self.patience = patience
        self.now = now
        self._roles = {role.name: role for role in rules.roles}
        self._disruptions = life.disruptions

    def obey(self, order: Order) -> None:
        self.life = replace(self.life, last_order=order.uid)
        if order.action is Action.RESUME and self.life.ending is Ending.ABORTED:
            self.life = moves.resume(self.life)
        elif self.life.ending is None and order.action in (*_ENDINGS, Action.RESTART_JOB):
            self._act(order.action, _NOBODY, Trouble(Blame.NOBODY, "a command asked for it"))

    def conclude(self, ending: Ending, message: str) -> None:
        """End at once; the pods that are left are cleaned up afterwards."""
        if self.life.ending is None:
            ended = moves.end(self.life, ending, message, self.rules, self.members)
            self.life = replace(ended, phase=Phase.ENDED)

    def react(self, event: Event) -> None:
        life, seat = self.life, event.seat
        if life.ending is not None or seat not in life.taken | life.succeeded:
            return  # an earlier event has dealt with it
        if life.broken and event.trigger in (Trigger.FAILED, Trigger.CRASHED):
            text = f"{event.trouble.text} while a peer was missing"
            self._disruptions = life.disruptions - 1  # it is part of the same disruption
            event = Event(Trigger.DISRUPTED, seat, Trouble(Blame.MACHINE, text))
        member = self.members.get(seat)
        policy = events.policy_for(event, self._roles[seat.role], self.rules, member)
        if event.trigger is Trigger.FAILED:
            self.life = replace(life, taken=life.taken - {seat}, failed=life.failed | {seat})
        action = Action.NOTHING if policy.delay else policy.action
        if action in _ENDINGS or action in _RESTARTS:
            self._act(action, seat, event.trouble)
        elif event.trigger is Trigger.DISRUPTED:
            self._act(Action.RESTART_POD, seat, event.trouble)
        elif event.trigger is Trigger.FAILED:
            self._remember(seat, event.trouble, "left the pod as it is")
        if policy.delay and all(timer.seat != seat for timer in self.life.timers):
            since = member.created_at if member and event.trigger is Trigger.PENDING else self.now
            waits = event.trigger in (Trigger.PENDING, Trigger.DISRUPTED, Trigger.SPLIT)
            timer = Timer(since + policy.delay, seat, policy.action, event.trouble, waits)
            self.life = replace(self.life, timers=(*self.life.timers, timer))

    def ring_timers(self) -> None:
        for timer in self.life.timers:
            member = self.members.get(timer.seat)
            runs = (
                member and member.stage is not Stage.PENDING and timer.seat not in self.life.doomed
            )
            called_off = timer.until_running and runs
            if timer in self.life.timers and (called_off or self.now >= timer.due):
                others = tuple(each for each in self.life.timers if each is not timer)
                self.life = replace(self.life, timers=others)
                if not called_off and (timer.action in _ENDINGS or timer.action in _RESTARTS):
                    self._act(timer.action, timer.seat, timer.trouble)

    def reconsider(self) -> None:
        """Take back a verdict on a program, now that one of its peers' machines proves dead."""
        if (doubt := self.life.doubt) is None:
            return
        for seat in sorted(self.life.doomed & self.members.keys()):
            member = self.members[seat]
            if (trouble := events.machine_fault(member, 0, self.now)) and seat.role in self._roles:
                life = moves.vacate(self.life, moves.everyone(self.life) | self.members.keys())
                self.life = replace(life, ending=None, retries=doubt.retries, doubt=None)
                event = Event(Trigger.DISRUPTED, seat, trouble)
                action = events.policy_for(event, self._roles[seat.role], self.rules, member).action
                self._act(action if action in _ENDINGS else Action.RESTART_JOB, seat, trouble)
                return

    def _act(self, action: Action, seat: Seat, trouble: Trouble) -> None:
        before, member = self.life, self.members.get(seat)
        subject = member.name if member else f"{seat.role}-{seat.rank}"
        message = trouble.text if seat is _NOBODY else f"{subject}: {trouble.text}"
        if action in _RESTARTS and (exhausted := self._pay_for_restart(trouble)):
            action, message = Action.FAIL, f"{message}; {exhausted}"
        if action in _ENDINGS:
            self._remember(seat, trouble, f"ended the job: {_ENDINGS[action].value}")
            self.life = moves.end(self.life, _ENDINGS[action], message, self.rules, self.members)
        else:
            targets = self._targets(action, seat)
            self.life = moves.restart(self.life, targets, message, self.now)
            timers = (t for t in self.life.timers if t.seat not in targets)
            broken = self.life.broken or (trouble.blame is Blame.MACHINE and bool(self.life.taken))
            self.life = replace(self.life, timers=tuple(timers), broken=broken)
            self._remember(seat, trouble, _RESTARTS[action])
        if trouble.blame is Blame.PROGRAM and member and action is not Action.COMPLETE:
            peers = (self.members[s] for s in self.life.doomed & self.members.keys())
            if any(peer.live and peer.node not in ("", member.node) for peer in peers):
                self.life = replace(
                    self.life, doubt=Doubt(self.now + self.patience.doubt, before.retries)
                )

    def _pay_for_restart(self, trouble: Trouble) -> str:
        """Why there can be no restart, if there cannot."""
        if trouble.blame is Blame.MACHINE:
            # However many pods are found lost in one look, that is one disruption.
            self.life = replace(self.life, disruptions=self._disruptions + 1)
            over = self.life.disruptions > self.patience.disruptions
            return f"it has been disrupted {self.life.disruptions} times" if over else ""
        self.life = replace(self.life, retries=self.life.retries + 1)
        limit = self.rules.retry_limit
        return "it has no retries left" if limit is not None and self.life.retries >= limit else ""

    def _targets(self, action: Action, seat: Seat) -> frozenset[Seat]:
        seats = moves.everyone(self.life)
        if action is Action.RESTART_JOB:
            return seats
        if action is Action.RESTART_ROLE:
            return frozenset(other for other in seats if other.role == seat.role)
        size = self._roles[seat.role].partition if action is Action.RESTART_PARTITION else None
        first = seat.rank - seat.rank % (size or 1)
        return seats & {Seat(seat.role, rank) for rank in range(first, first + (size or 1))}

    def _remember(self, seat: Seat, trouble: Trouble, action: str) -> None:
        member = self.members.get(seat)
        pod = member.name if member else "" if seat is _NOBODY else f"{seat.role}-{seat.rank}"
        node, code = (member.node, member.exit_code) if member else ("", None)
        incident = Incident(
            self.now, pod, node, trouble.blame, trouble.text, action, code, trouble.of_node
        )
        self.life = moves.remember(self.life, incident)
