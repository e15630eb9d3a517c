"""The check's next write for one Workload, chosen from the present state alone.

A request is deleted before its successor is created, so a check never has two for one job.
"""

from collections.abc import Collection, Container, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from muster import keys
from muster.api.autoscalers.provisioning_request import CLASS_NAME, ProvisioningRequest
from muster.api.errors import BadField, abridged
from muster.api.k8s.conditions import Condition, find_condition, true_condition
from muster.api.kueue.admission_checks import AdmissionCheckState, PodSetUpdate
from muster.api.kueue.workload import Workload
from muster.core.model.checks import CONSUMES, CheckState
from muster.integrations.provisioning import request, templates
from muster.integrations.provisioning.check import Config, Inactive
from muster.integrations.provisioning.request import Manifests
from muster.integrations.provisioning.templates import Group, Pods

LONGEST_MESSAGE = 1000  # characters of the autoscaler's or the API server's words
PATIENCE = 60.0  # seconds for which a job keeps its quota while its request is refused


class Observed(Struct, frozen=True):
    """A Workload that holds quota."""

    workload: Workload
    requests: Collection[ProvisioningRequest]  # those that were made for it
    configs: Mapping[str, Config | Inactive]  # of those of its checks that are this one, by name
    roles: Sequence[Pods] = ()
    parameters: Mapping[str, str] = {}  # from its job's annotations
    future_claims: Container[str] = ()  # volume claims that are created once it is admitted


class Create(NamedTuple):
    entry: AdmissionCheckState
    config: Config
    manifests: Manifests


class Delete(NamedTuple):
    request: ProvisioningRequest


class Answer(NamedTuple):
    entry: AdmissionCheckState


def next_action(observed: Observed) -> Create | Delete | Answer | None:
    workload = observed.workload
    if workload.is_admitted:
        return _while_admitted(observed)
    entries = [each for each in workload.status.admission_checks if each.name in observed.configs]
    if any(each.state in (CheckState.RETRY, CheckState.REJECTED) for each in entries):
        return None  # it is about to lose its quota, and its requests with that
    groups = {each.name: _groups(observed, observed.configs[each.name]) for each in entries}
    current = {each.name: _current(observed, each, groups[each.name]) for each in entries}
    for each in observed.requests:
        if not each.metadata.deleting and each not in current.values():
            return Delete(each)
    actions = (_before_admission(observed, e, groups[e.name], current[e.name]) for e in entries)
    return next((each for each in actions if each and not _is_said(each, entries)), None)


def after_refusal(workload: Workload, create: Create, refusal: str, now: float) -> Answer:
    """A refusal may pass, so it never puts the job on hold."""
    name, entry = create.manifests.request["metadata"]["name"], create.entry
    text = f"cannot create ProvisioningRequest {name}: {abridged(refusal, LONGEST_MESSAGE)}"
    if now < request.reserved_at(workload) + PATIENCE:
        return _answer(entry, CheckState.PENDING, text)
    return _retry(entry, create.config, text)


def _while_admitted(observed: Observed) -> Answer | None:
    """Its requests stay after any edit, since in some classes the nodes go with them."""
    for entry in observed.workload.status.admission_checks:
        if entry.name in observed.configs and entry.state is CheckState.READY:
            consumed = {update.annotations.get(CONSUMES) for update in entry.pod_set_updates}
            for each in observed.requests:
                revoked = true_condition(each.status.conditions, "CapacityRevoked")
                if revoked and each.metadata.name in consumed:
                    return _answer(entry, CheckState.REJECTED, _said(each, revoked))
    return None


def _groups(observed: Observed, config: Config | Inactive) -> list[Group]:
    if isinstance(config, Inactive):
        return []
    return templates.groups(observed.roles, config, observed.future_claims)


def _current(
    observed: Observed, entry: AdmissionCheckState, groups: Sequence[Group]
) -> ProvisioningRequest | None:
    """One that Kueue made has neither annotation. One that is answered outlasts an edit."""
    name, config = request.request_name(observed.workload, entry), observed.configs[entry.name]
    expected = {keys.QUOTA_RESERVATION: request.reservation_of(observed.workload)}
    if entry.state is not CheckState.READY:
        if isinstance(config, Inactive) or not groups:
            return None
        expected[keys.REQUEST_DIGEST] = request.digest_of(config, groups)
    for each in observed.requests:
        meta = each.metadata
        is_as_expected = all(meta.annotations.get(k, v) == v for k, v in expected.items())
        if meta.name == name and is_as_expected and not meta.deleting:
            return each
    return None


def _before_admission(
    observed: Observed,
    entry: AdmissionCheckState,
    groups: Sequence[Group],
    current: ProvisioningRequest | None,
) -> Create | Answer | None:
    config, name = observed.configs[entry.name], request.request_name(observed.workload, entry)
    if isinstance(config, Inactive):
        text = f"the check is not active: {config.message}"
        return None if current else _answer(entry, CheckState.PENDING, text)
    if current:
        return _from_conditions(entry, config, groups, current)
    if not groups:
        return _answer(entry, CheckState.READY, "it needs no ProvisioningRequest")
    if leaving := next((each for each in observed.requests if each.metadata.deleting), None):
        text = f"ProvisioningRequest {leaving.metadata.name} has to be gone first"
        return _answer(entry, CheckState.PENDING, text)
    if entry.state is CheckState.READY:
        return _answer(entry, CheckState.PENDING, f"ProvisioningRequest {name} is missing")
    try:
        wanted = request.manifests(observed.workload, name, config, groups, observed.parameters)
    except BadField as error:
        return _answer(entry, CheckState.REJECTED, str(error))
    return Create(entry, config, wanted)


def _from_conditions(
    entry: AdmissionCheckState,
    config: Config,
    groups: Sequence[Group],
    current: ProvisioningRequest,
) -> Answer | None:
    conditions = current.status.conditions
    if revoked := true_condition(conditions, "CapacityRevoked"):
        return _answer(entry, CheckState.REJECTED, _said(current, revoked))
    if ended := true_condition(conditions, "Failed") or true_condition(
        conditions, "BookingExpired"
    ):
        if (entry.retry_count or 0) < config.retry_strategy.backoff_limit_count:
            return _retry(entry, config, _said(current, ended))
        return _answer(entry, CheckState.REJECTED, f"{_said(current, ended)} (no retry is left)")
    if entry.state is CheckState.READY:
        return None
    progress = find_condition(conditions, "Provisioned") or true_condition(conditions, "Accepted")
    if progress is None:
        text = (
            f"no autoscaler has accepted ProvisioningRequest {current.metadata.name} yet; one has"
            f" to serve the class {current.spec.provisioning_class_name}"
        )
        return _answer(entry, CheckState.PENDING, text)
    if not true_condition(conditions, "Provisioned"):
        return _answer(entry, CheckState.PENDING, _said(current, progress))
    ready = _answer(entry, CheckState.READY, _said(current, progress)).entry
    return Answer(replace(ready, pod_set_updates=_updates(config, groups, current)))


def _updates(
    config: Config, groups: Sequence[Group], current: ProvisioningRequest
) -> tuple[PodSetUpdate, ...]:
    """As in Kueue, a detail that the autoscaler has not given adds no selector."""
    details = current.status.provisioning_class_details or {}
    selector = {
        each.key: details[each.value_from_provisioning_class_detail]
        for each in config.pod_set_updates.node_selector
        if each.value_from_provisioning_class_detail in details
    }
    annotations = {
        CONSUMES: current.metadata.name,
        CLASS_NAME: current.spec.provisioning_class_name,
    }
    roles = (role for group in groups for role in group.roles)
    return tuple(PodSetUpdate(r, annotations=annotations, node_selector=selector) for r in roles)


def _said(current: ProvisioningRequest, condition: Condition) -> str:
    state = condition.type if condition.holds else f"not {condition.type}"
    words = abridged(condition.message or condition.reason, LONGEST_MESSAGE)
    return f"ProvisioningRequest {current.metadata.name} is {state}: {words}"


def _retry(entry: AdmissionCheckState, config: Config, message: str) -> Answer:
    pause = config.retry_strategy.pause(entry.retry_count or 0)
    retry = _answer(entry, CheckState.RETRY, message).entry
    return Answer(replace(retry, requeue_after_seconds=pause))


def _answer(entry: AdmissionCheckState, state: CheckState, message: str) -> Answer:
    return Answer(replace(entry, state=state, message=message, pod_set_updates=()))


def _is_said(action: Create | Answer, entries: Sequence[AdmissionCheckState]) -> bool:
    return isinstance(action, Answer) and action.entry in entries
