"""Finding what has happened to a job's pods since its life was last stored."""

from collections.abc import Iterator

from msgspec import Struct

from muster.core.lifecycle.policy import Action, Patience, Policy, RoleRules, Rules, Trigger
from muster.core.lifecycle.state import Blame, Life, Member, Members, Seat, Stage, Trouble

_DELETED = Trouble(Blame.MACHINE, "its pod was deleted")
_RESTARTED = Trouble(Blame.PROGRAM, "its container was restarted")
_NO_POLICY = Policy(Action.NOTHING)
_BYSTANDERS = (1, 134, 141, 143)  # how a process tends to exit that has merely lost a peer


class Event(Struct, frozen=True):
    trigger: Trigger | None  # None if it is a command or a timer, which no policy answers
    seat: Seat
    trouble: Trouble
    counted: bool = False  # it follows from a disruption that is counted already


def policy_for(event: Event, role: RoleRules, rules: Rules, member: Member | None) -> Policy:
    for policy in (*role.policies, *rules.policies):
        by_code = (
            event.trigger is Trigger.FAILED and member and member.exit_code in policy.exit_codes
        )
        applies = event.trigger is not Trigger.PENDING or policy.delay
        if applies and (by_code or event.trigger in policy.triggers):
            return policy
    return _NO_POLICY


def machine_fault(member: Member, wait: float, now: float) -> Trouble | None:
    """What its machine did to a pod, if anything. A silent node gets `wait` seconds to return."""
    if member.trouble and member.trouble.blame is Blame.MACHINE:
        return member.trouble
    if member.live and member.silent_since is not None and now >= member.silent_since + wait:
        return Trouble(Blame.MACHINE, f"node {member.node} stopped answering", of_node=True)
    return None


def present(life: Life, members: Members) -> dict[Seat, Member]:
    """The pods that the job counts on."""
    return {seat: members[seat] for seat in sorted(life.taken) if seat in members}


def disruptions(life: Life, members: Members, patience: Patience, now: float) -> Iterator[Event]:
    # Once a peer has failed too, there is no point in waiting for a silent node.
    hurt = any(member.stage is Stage.FAILED for member in present(life, members).values())
    for seat in sorted(life.taken):
        member = members.get(seat)
        trouble = machine_fault(member, 0 if hurt else patience.lost_node, now) if member else None
        if trouble or member is None or member.deleting:
            yield Event(Trigger.DISRUPTED, seat, trouble or _DELETED)


def dead_peers(life: Life, members: Members, now: float) -> list[Event]:
    """Of the pods that muster has told to go, those that their machines took first."""
    faults = ((s, machine_fault(members[s], 0, now)) for s in sorted(life.doomed & members.keys()))
    return [Event(Trigger.DISRUPTED, seat, trouble) for seat, trouble in faults if trouble]


def failures(life: Life, rules: Rules, members: Members) -> Iterator[Event]:
    """A pod that outlived a lost peer, and fails before that is back, is part of the disruption."""
    for event in _failures(present(life, members), rules):
        if not life.broken_in or members[event.seat].attempt > life.broken_in:
            yield event
        else:
            trouble = Trouble(Blame.MACHINE, f"{event.trouble.text} while a peer was missing")
            yield Event(Trigger.DISRUPTED, event.seat, trouble, counted=True)


def _failures(pods: Members, rules: Rules) -> Iterator[Event]:
    for seat in _culprit_first(pods):
        yield Event(Trigger.FAILED, seat, pods[seat].trouble or Trouble(Blame.PROGRAM, "it failed"))
    crashed = {seat: member for seat, member in pods.items() if member.crashes}
    for role in rules.roles:
        ours = {seat: member for seat, member in crashed.items() if seat.role == role.name}
        if role.crash_limit and crashes(ours) >= role.crash_limit:
            yield worst_crash(ours)


def _culprit_first(pods: Members) -> list[Seat]:
    """The failed pods. None while a peer that ended no later has yet to say how."""
    failed = {seat: each for seat, each in pods.items() if each.stage is Stage.FAILED}
    ends = {seat: each.ended_at or 0.0 for seat, each in failed.items()}
    first = min(ends.values(), default=0.0)
    unheard = (each for each in pods.values() if each.live and each.exit_code)
    if any(each.ended_at is not None and each.ended_at <= first for each in unheard):
        return []
    return sorted(failed, key=lambda seat: (ends[seat], failed[seat].exit_code in _BYSTANDERS))


def crashes(pods: Members) -> int:
    return sum(member.crashes for member in pods.values())


def worst_crash(pods: Members) -> Event:
    seat = max(pods, key=lambda seat: pods[seat].crashes)
    return Event(Trigger.CRASHED, seat, pods[seat].trouble or _RESTARTED)


def delays(life: Life, rules: Rules, members: Members) -> Iterator[Event]:
    """Only a role's oldest pending pods are named: the others' time cannot be up before theirs."""
    pods = present(life, members)
    pending = {seat: member for seat, member in pods.items() if member.stage is Stage.PENDING}
    oldest: dict[str, float] = {}
    for seat, member in sorted(pending.items(), key=lambda pair: pair[1].created_at):
        if oldest.setdefault(seat.role, member.created_at) == member.created_at:
            yield Event(Trigger.PENDING, seat, Trouble(Blame.NOBODY, "it stayed pending"))
    begun = len(pods) - len(pending) + len(life.succeeded)
    stuck = next((seat for seat, member in pending.items() if member.unschedulable), None)
    if stuck and 0 < begun < rules.minimum:
        yield Event(Trigger.SPLIT, stuck, Trouble(Blame.NOBODY, "it cannot be scheduled"))
