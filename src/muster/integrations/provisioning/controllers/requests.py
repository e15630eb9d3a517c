"""Reconciling the ProvisioningRequests of one Workload, and its checks' answers."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from muster.api.autoscalers.provisioning_request import PodTemplate, ProvisioningRequest
from muster.api.errors import BadField
from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.api.kueue.check_patches import set_state
from muster.api.kueue.workload import Workload
from muster.controller.state.informers import subject_of
from muster.controller.state.manager import Manager
from muster.core.workload.info import WorkloadInfo
from muster.integrations.provisioning import next_action as decisions
from muster.integrations.provisioning.check import Config, Inactive
from muster.integrations.provisioning.next_action import Answer, Create, Delete, Observed
from muster.integrations.provisioning.request import own_parameters, workload_uid
from muster.integrations.provisioning.templates import Pods
from muster.kube import errors
from muster.kube.resource import Key, resource_of
from muster.kube.workqueue import WorkQueue

RETRY_REFUSED_AFTER = 5.0
_TEMPLATES = resource_of(PodTemplate)


class WorkloadKey(NamedTuple):
    namespace: str
    uid: str

    def __str__(self) -> str:
        return f"provisioning for the Workload {self.uid} in {self.namespace}"


class InTheWay(Exception):
    def __init__(self, manifest: Json) -> None:
        super().__init__(f"{manifest['kind']} {_key(manifest).name} is in the way; delete it")


class RequestReconciler:
    def __init__(
        self, manager: Manager, config_named: Callable[[str], Config | Inactive | None]
    ) -> None:
        self.work = WorkQueue[WorkloadKey](workers=4, namespace_of=lambda key: key.namespace)
        self._manager = manager
        self._config_named = config_named
        self._requests = manager.informers.of(ProvisioningRequest)
        self._by_workload = self._requests.index(_workload_key)
        self._requests.listen(self._request_changed)
        manager.informers.workloads.listen(self._workload_changed)

    def enqueue_all(self) -> None:
        for request in self._requests.values():
            self._request_changed(None, request)
        for workload in self._manager.informers.workloads.values():
            self._workload_changed(None, workload)

    async def reconcile(self, key: WorkloadKey) -> None:
        """One step, whose write puts the key back in the work queue."""
        if (observed := self._observe(key)) is None:
            for request in [r for r in self._by_workload[key] if not r.metadata.deleting]:
                await self._delete(request)
            return
        match decisions.next_action(observed):
            case Delete(request):
                await self._delete(request)
            case Answer() as answer:
                await self._answer(observed.workload, answer)
            case Create() as create:
                if not await self._create(observed, create):
                    self.work.mark_read(key)
                    self.work.add_after(key, RETRY_REFUSED_AFTER)

    def _observe(self, key: WorkloadKey) -> Observed | None:
        """None if the Workload should have no request. Pods that are stopping keep theirs."""
        informers, workloads = self._manager.informers, self._manager.workloads
        workload, info = informers.workloads_by_uid.first(key.uid), workloads.infos.get(key.uid)
        if not (workload and info and (info.admission or info.reserved_quota)) or info.finished:
            return None
        named = ((e.name, self._config_named(e.name)) for e in workload.status.admission_checks)
        configs = {name: config for name, config in named if config is not None}
        requests = list(self._by_workload[key])
        if not configs or workload.is_admitted:
            return Observed(workload, requests, configs)
        if info.is_leaving or not info.active:
            return None
        job = informers.job(workload.job_uid)
        own = own_parameters(workload.metadata.annotations | (job or workload).metadata.annotations)
        try:
            roles, claims = list(self._roles(workload, info)), job.own_claims() if job else {}
        except BadField:  # an edit has made it invalid, so it is about to lose its quota
            return None
        return Observed(workload, requests, configs, roles, own, claims)

    def _roles(self, workload: Workload, info: WorkloadInfo) -> Iterator[Pods]:
        workloads, roles = self._manager.workloads, {role.name: role for role in info.gang.roles}
        flavors, expected = (
            workloads.scheduler.cache.config.flavors,
            workloads.shapes.expected(workload),
        )
        quota = info.reserved_quota.with_flavor_settings(flavors) if info.reserved_quota else None
        assignments = {each.role: each for each in quota.assignments} if quota else {}
        for each in workload.spec.pod_sets:
            if each.name in assignments:
                shape = expected[each.name].shape if each.name in expected else None
                real = shape.spec if shape else each.template.pod_spec()
                yield Pods(roles[each.name], assignments[each.name], each.template, real)

    async def _answer(self, workload: Workload, answer: Answer) -> None:
        if patch := set_state(workload, answer.entry, self._manager.clock()):
            await self._manager.writer.patch(workload, patch)

    async def _create(self, observed: Observed, create: Create) -> bool:
        """False if it was refused. The autoscaler fails a request whose templates are missing."""
        workload, (templates, request) = observed.workload, create.manifests
        key, emit = _key(request), self._manager.events.emit
        try:
            if self._requests.get(*key):
                raise InTheWay(request)
            for template in templates:
                await self._create_template(template, workload.metadata.uid)
            await self._manager.writer.create(ProvisioningRequest, key, request)
        except (InTheWay, errors.ApiError) as error:
            if not (isinstance(error, InTheWay) or errors.is_refusal(error)):
                raise
            for template in templates:
                await self._delete_template(_key(template), workload.metadata.uid)
            answer = decisions.after_refusal(workload, create, str(error), self._manager.clock())
            emit(subject_of(workload), "FailedCreate", answer.entry.message, warning=True)
            await self._answer(workload, answer)
            return False
        emit(subject_of(workload), "ProvisioningRequestCreated", f"Created {key.name}")
        fixed = create.config.parameters
        if lost := sorted(k for k, v in observed.parameters.items() if fixed.get(k, v) != v):
            named = ", ".join(kueue.PROVISIONING_PARAMETER + each for each in lost)
            text = f"muster does not act on {named}, which the ProvisioningRequestConfig sets"
            emit(subject_of(workload), "FieldsIgnored", text, warning=True)
        return True

    async def _create_template(self, template: Json, owner: str) -> None:
        """One that is left from an earlier try may be for other flavors, so it is replaced."""
        client, key = self._manager.client, _key(template)
        try:
            await client.create(_TEMPLATES, key.namespace, template)
        except errors.Conflict:
            if not await self._delete_template(key, owner):
                raise InTheWay(template) from None
            await client.create(_TEMPLATES, key.namespace, template)

    async def _delete(self, request: ProvisioningRequest) -> None:
        """Its templates go first, since only the request says which they are."""
        for each in request.spec.pod_sets:
            key = Key(request.metadata.namespace, each.pod_template_ref.name)
            with contextlib.suppress(errors.ApiError):  # nothing may keep the request asking
                await self._delete_template(key, workload_uid(request))
        await self._manager.writer.delete_if_exists(request)

    async def _delete_template(self, key: Key, owner: str | None) -> bool:
        """Returns whether the name is free. A template is kept if it is any other Workload's."""
        client, workloads = self._manager.client, self._manager.informers.workloads_by_uid
        with contextlib.suppress(errors.NotFound):
            found = await client.get(_TEMPLATES, key, PodTemplate)
            theirs = workload_uid(found)
            if theirs is None or (theirs != owner and workloads.first(theirs)):
                return False
            await client.delete(_TEMPLATES, key, uid=found.metadata.uid)
        return True

    def _request_changed(
        self, old: ProvisioningRequest | None, new: ProvisioningRequest | None
    ) -> None:
        for key in filter(None, (_workload_key(each) for each in (old, new) if each)):
            self.work.add(key)

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if workload := new or old:
            key, status = (
                WorkloadKey(workload.metadata.namespace, workload.metadata.uid),
                workload.status,
            )
            if (status.admission and status.admission_checks) or self._by_workload[key]:
                self.work.add(key)


def _workload_key(request: ProvisioningRequest) -> WorkloadKey | None:
    uid = workload_uid(request)
    return WorkloadKey(request.metadata.namespace, uid) if uid else None


def _key(manifest: Json) -> Key:
    return Key(manifest["metadata"]["namespace"], manifest["metadata"]["name"])
