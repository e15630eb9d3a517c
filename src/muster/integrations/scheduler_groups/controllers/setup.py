"""Registering the reconcilers."""

from muster.controller.state.manager import Manager
from muster.integrations.scheduler_groups.controllers.statuses import (
    CoschedulingStatuses,
    VolcanoStatuses,
)
from muster.integrations.scheduler_groups.controllers.stranded import StrandedPods
from muster.integrations.volcano.pod_group import PodGroup


def setup(manager: Manager) -> None:
    for each in (VolcanoStatuses(manager), CoschedulingStatuses(manager)):
        manager.add_controller(each.work, each.reconcile)
    if PodGroup not in manager.informers.unmanaged_kinds:
        stranded = StrandedPods(manager)
        manager.add_controller(stranded.work, stranded.reconcile)
