"""Finding what has happened to a job's pods since its life was last stored."""

from collections.abc import Iterator

from msgspec import Struct

from muster.core.life.rules import Action, Patience, Policy, RoleRules, Rules, Trigger
from muster.core.life.state import Blame, Life, Member, Members, Seat, Stage, Trouble

_DELETED = Trouble(Blame.MACHINE, "its pod was deleted")
_DEFAULTS = {Trigger.DISRUPTED: Policy(Action.RESTART_POD)}


class Event(Struct, frozen=True):
    trigger: Trigger
    seat: Seat
    trouble: Trouble


def policy_for(event: Event, role: RoleRules, rules: Rules, member: Member | None) -> Policy:
    for policy in (*role.policies, *rules.policies):
        by_code = (
            event.trigger is Trigger.FAILED and member and member.exit_code in policy.exit_codes
        )
        applies = event.trigger is not Trigger.PENDING or policy.delay
        if applies and (by_code or event.trigger in policy.triggers):
            return policy
    return _DEFAULTS.get(event.trigger, Policy(Action.NOTHING))


def machine_fault(member: Member, wait: float, now: float) -> Trouble | None:
    """What its machine did to a pod, if anything. A silent node gets `wait` seconds to return."""
    if member.trouble and member.trouble.blame is Blame.MACHINE:
        return member.trouble
    if member.live and member.silent_since is not None and now >= member.silent_since + wait:
        return Trouble(Blame.MACHINE, f"node {member.node} stopped answering", of_node=True)
    return None


def disruptions(life: Life, members: Members, patience: Patience, now: float) -> Iterator[Event]:
    # Once a peer has failed too, there is no point in waiting for a silent node.
    hurt = any(_has_failed(members[seat]) for seat in life.taken if seat in members)
    for seat in sorted(life.taken):
        member = members.get(seat)
        trouble = machine_fault(member, 0 if hurt else patience.lost_node, now) if member else None
        if trouble or member is None or member.deleting:
            yield Event(Trigger.DISRUPTED, seat, trouble or _DELETED)


def failures(life: Life, rules: Rules, members: Members) -> Iterator[Event]:
    present = {seat: members[seat] for seat in sorted(life.taken) if seat in members}
    for seat, member in present.items():
        if member.stage is Stage.FAILED:
            yield Event(Trigger.FAILED, seat, member.trouble or Trouble(Blame.PROGRAM, "it failed"))
    for role in rules.roles:
        crashes = {seat: m.crashes for seat, m in present.items() if seat.role == role.name}
        if role.crash_limit and sum(crashes.values()) >= role.crash_limit:
            seat = max(crashes, key=crashes.__getitem__)
            trouble = present[seat].trouble or Trouble(Blame.PROGRAM, "its container was restarted")
            yield Event(Trigger.CRASHED, seat, trouble)


def delays(life: Life, rules: Rules, members: Members) -> Iterator[Event]:
    present = {seat: members[seat] for seat in sorted(life.taken) if seat in members}
    pending = [seat for seat, member in present.items() if member.stage is Stage.PENDING]
    for seat in pending:
        yield Event(Trigger.PENDING, seat, Trouble(Blame.NOBODY, "it stayed pending"))
    begun = len(present) - len(pending) + len(life.succeeded)
    stuck = next((seat for seat in pending if present[seat].unschedulable), None)
    if stuck and 0 < begun < rules.minimum:
        yield Event(Trigger.SPLIT, stuck, Trouble(Blame.NOBODY, "it cannot be scheduled"))


def _has_failed(member: Member) -> bool:
    return member.stage is Stage.FAILED
