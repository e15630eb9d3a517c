"""Reading a ClusterQueue's admission checks, and what they have answered about a Workload."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from muster import defaults, keys
from muster.api.errors import BadField, abridged
from muster.api.k8s.conditions import find_condition
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.meta import seconds
from muster.api.kueue import constants as kueue
from muster.api.kueue.admission_checks import (
    ACTIVE,
    AdmissionCheck,
    AdmissionCheckState,
    PodSetUpdate,
)
from muster.api.kueue.check_status import RESET
from muster.api.kueue.evictions import counted_as
from muster.api.kueue.queues import CheckRule, ClusterQueue
from muster.api.kueue.topology import LABEL_NAME, LONGEST_LABEL_NAME
from muster.api.kueue.workload import PodSet, Workload
from muster.core.model.admission import LAPSES
from muster.core.model.checks import Answer, Answers, Check, CheckState, PodUpdate
from muster.core.model.queues import CHECK_INACTIVE, InactiveReason, Queue

MULTIKUEUE = f"{kueue.GROUP}/multikueue"
PROVISIONING = f"{kueue.GROUP}/provisioning-request"
_OURS = (keys.PREFIX, kueue.POD_SET, kueue.MANAGED, kueue.QUEUE, kueue.POD_GROUP, kueue.ROLE_HASH)
_LABEL_VALUE = "([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?"


class AddedKeys(NamedTuple):
    labels: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()


NO_KEYS, _NO_ANSWERS = AddedKeys(), Answers()


def with_checks(
    queue: Queue, stored: ClusterQueue, known: Mapping[str, AdmissionCheck], flavors: Container[str]
) -> Queue:
    """The queue with its checks. It is inactive unless each of them could answer."""
    checks, problems = [], [queue.inactive_reason]
    for rule in check_rules(stored):
        check = Check(rule.name, flavors=frozenset(rule.on_flavors))
        # A misspelt flavor would let every job past the check.
        for name in (each for each in rule.on_flavors if each not in flavors):
            text = f"ResourceFlavor {name}, in onFlavors of the check {rule.name}, does not exist"
            problems.append(InactiveReason("FlavorNotFound", f"{text}; correct it or create it"))
        if (found := known.get(rule.name)) is None:
            text = f"AdmissionCheck {rule.name} does not exist; create it"
            problems.append(InactiveReason("AdmissionCheckNotFound", text))
        else:
            try:
                controller = found.spec.controller_name
                check = replace(check, controller=controller, elsewhere=controller == MULTIKUEUE)
                check = replace(check, covers_growth=controller != PROVISIONING)
                check = replace(check, timeout=_timeout(found))
                _require_active(found)
            except BadField as error:
                text = f"AdmissionCheck {rule.name} is not active: {error}"
                problems.append(InactiveReason(CHECK_INACTIVE, text))
        checks.append(check)
    return replace(queue, checks=tuple(checks), inactive_reason=next(filter(None, problems), None))


def check_rules(queue: ClusterQueue) -> list[CheckRule]:
    """A check that is named twice applies wherever either entry says."""
    spec, flavors = queue.spec, dict[str, tuple[str, ...]]()
    listed = (
        spec.admission_checks_strategy.admission_checks if spec.admission_checks_strategy else ()
    )
    for rule in (*map(CheckRule, spec.admission_checks), *listed):
        is_for_all = not rule.on_flavors or flavors.get(rule.name) == ()
        flavors[rule.name] = () if is_for_all else (*flavors.get(rule.name, ()), *rule.on_flavors)
    return [CheckRule(*each) for each in sorted(flavors.items())]


def _timeout(check: AdmissionCheck) -> float:
    if (text := check.metadata.annotations.get(keys.CHECK_TIMEOUT)) is None:
        return defaults.CHECK_TIMEOUT
    field = f"the annotation {keys.CHECK_TIMEOUT}"
    if not (timeout := parse_duration(text, field)):
        raise BadField(f"{field} is {text!r}; write how long a job may wait, above 0")
    return timeout


def _require_active(check: AdmissionCheck) -> None:
    """MultiKueue's `Active` may be left from Kueue."""
    check.require_readable()
    controller = check.spec.controller_name
    if controller == MULTIKUEUE:
        raise BadField("it is MultiKueue's, which muster does not run; take it off the queue")
    if not check.metadata.uid:
        return  # a manifest, which no controller has seen yet
    if (active := find_condition(check.status.conditions, ACTIVE)) is None:
        raise BadField(f"its controller, {controller}, has yet to say so; see that it runs")
    if not active.holds:
        raise BadField(
            f"its controller, {controller}, says: {(active.message or active.reason)[:300]}"
        )


def read_answers(workload: Workload) -> Answers:
    status = workload.status
    if not (status.admission_checks or workload.awaits_checks):
        return _NO_ANSWERS
    each = tuple(
        Answer(e.name, e.state, seconds(e.last_transition_time), _said(e), e.requeue_after_seconds)
        for e in status.admission_checks
    )
    counts = status.scheduling_stats.evictions if status.scheduling_stats else ()
    lapses = set(map(counted_as, LAPSES))
    timeouts = sum(e.count for e in counts if (e.reason, e.underlying_cause) in lapses)
    answers = Answers(each, timeouts=timeouts, counts=status.muster.checked_counts)
    try:
        return replace(answers, updates=dict(_updates(workload)))
    except BadField as error:
        return replace(answers, conflict=str(error))


def _said(entry: AdmissionCheckState) -> str:
    """Users are not to read muster's own note as the check's words."""
    return "" if entry.message.startswith(RESET) else entry.message


def added_keys(workload: Workload) -> dict[str, AddedKeys]:
    """For a take-over, by pod set: what Kueue has put on the job's templates for its checks."""
    written, found = {each.name: each.template.metadata for each in workload.spec.pod_sets}, {}
    for role, update in read_answers(workload).updates.items():
        labels = update.labels.keys() - written[role].labels.keys()
        annotations = update.annotations.keys() - written[role].annotations.keys()
        found[role] = AddedKeys(tuple(sorted(labels)), tuple(sorted(annotations)))
    return found


def stray_updates(workload: Workload) -> Iterator[str]:
    """A warning for each check that updates a pod set which the Workload lacks."""
    known = {each.name for each in workload.spec.pod_sets}
    for entry in workload.status.admission_checks:
        if stray := {update.name for update in entry.pod_set_updates} - known:
            yield (
                f"muster does not act on the podSetUpdates of {entry.name} for"
                f" {abridged(min(stray))}, since the Workload has no such pod set"
            )


def _updates(workload: Workload) -> Iterator[tuple[str, PodUpdate]]:
    """As in Kueue, an update for a pod set that the Workload lacks has no effect."""
    by_role: dict[str, list[tuple[str, PodSetUpdate]]] = {}
    for entry in workload.status.admission_checks:
        for update in entry.pod_set_updates if entry.state is CheckState.READY else ():
            by_role.setdefault(update.name, []).append((entry.name, update))
    for pod_set in workload.spec.pod_sets:
        if updates := by_role.get(pod_set.name):
            yield pod_set.name, _merged(pod_set, updates)


def _is_valid(key: str, value: str, *, is_label: bool) -> bool:
    prefix, _, name = key.rpartition("/")
    if len(prefix) > 253 or len(name) > 63:
        return False
    if is_label:
        return bool(re.fullmatch(LABEL_NAME, key) and re.fullmatch(_LABEL_VALUE, value))
    return bool(re.fullmatch(LABEL_NAME, key.lower()))


def _merged(pod_set: PodSet, updates: list[tuple[str, PodSetUpdate]]) -> PodUpdate:
    """Updates may only add. Raises `BadField`."""

    def added(what: str, own: Mapping[str, str], field: str) -> dict[str, str]:
        set_by: dict[str, tuple[str, str]] = {}
        for check, update in updates:
            for key, value in getattr(update, field).items():
                named = f"the {what} {abridged(key, LONGEST_LABEL_NAME)} of {pod_set.name}"
                wanted = f"{check} sets {named} to {value[:63]!r}"
                if key.startswith(_OURS):
                    raise BadField(f"{wanted}, which only muster may set")
                if not _is_valid(key, value, is_label=field != "annotations"):
                    raise BadField(f"{wanted}, which Kubernetes does not allow on a pod")
                first = ("its pod template", own[key]) if key in own else (check, value)
                other, theirs = set_by.setdefault(key, first)
                if theirs != value:
                    raise BadField(f"{wanted}, and {other} has {theirs[:63]!r}")
        return {key: value for key, (_, value) in set_by.items()}

    template = pod_set.template
    return PodUpdate(
        added("label", template.metadata.labels, "labels"),
        added("annotation", template.metadata.annotations, "annotations"),
        added("nodeSelector", template.pod_spec().node_selector or {}, "node_selector"),
        tuple(dict.fromkeys(each.read() for _, update in updates for each in update.tolerations)),
    )
