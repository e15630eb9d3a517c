"""Starting the check, and saying on each of its AdmissionChecks whether it is active."""

from muster.api.autoscalers.provisioning_request import ProvisioningRequest
from muster.api.k8s.meta import Object
from muster.api.k8s.patch import Patch
from muster.api.kueue.admission_checks import AdmissionCheck
from muster.api.kueue.check_patches import set_active
from muster.api.kueue.check_reader import PROVISIONING
from muster.api.kueue.provisioning_config import ProvisioningRequestConfig
from muster.controller.state.manager import Manager
from muster.integrations.provisioning.check import Config, Inactive, config_of
from muster.integrations.provisioning.controllers.requests import RequestReconciler
from muster.kube.workqueue import WorkQueue


def setup(manager: Manager) -> None:
    informers, work = manager.informers, WorkQueue[str](workers=1)
    configs = informers.of(ProvisioningRequestConfig)
    served = not (
        ProvisioningRequest in informers.unmanaged_kinds
        or ProvisioningRequest in informers.unlisted
    )

    def config_named(name: str) -> Config | Inactive | None:
        """None if the check is missing, or is another controller's."""
        check = informers.admission_checks.get("", name)
        if check is None or check.spec.controller_name != PROVISIONING:
            return None
        return config_of(check, lambda each: configs.get("", each), served=served)

    async def reconcile(name: str) -> None:
        check, config = informers.admission_checks.get("", name), config_named(name)
        if check and config is not None and (patch := _activity(check, config, manager.clock())):
            await manager.writer.patch(check, patch)

    def changed(old: Object | None = None, new: Object | None = None) -> None:
        for check in informers.admission_checks.values():
            work.add(check.metadata.name)
        requests.enqueue_all()

    requests = RequestReconciler(manager, config_named)
    manager.add_controller(work, reconcile)
    manager.add_controller(requests.work, requests.reconcile)
    informers.admission_checks.listen(changed)
    configs.listen(changed)
    changed()


def _activity(check: AdmissionCheck, config: Config | Inactive, now: float) -> Patch | None:
    if isinstance(config, Inactive):
        return set_active(check, False, config.reason, config.message, now)
    return set_active(check, True, "Active", "The admission check is active", now)
