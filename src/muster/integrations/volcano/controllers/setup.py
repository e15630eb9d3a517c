"""Registering Volcano's reconcilers."""

from muster.controller.state.manager import Manager
from muster.integrations.volcano.controllers.commands import CommandReconciler
from muster.integrations.volcano.controllers.hyper_nodes import HyperNodeReconciler
from muster.integrations.volcano.controllers.job_templates import JobTemplateReconciler
from muster.integrations.volcano.controllers.parents import ParentReconciler
from muster.integrations.volcano.controllers.pod_groups import PodGroupReconciler
from muster.integrations.volcano.controllers.queues import VolcanoQueueReconciler
from muster.integrations.volcano.job.job import Job


def setup(manager: Manager) -> None:
    commands, pod_groups = CommandReconciler(manager), PodGroupReconciler(manager)
    manager.add_controller(commands.work, commands.reconcile)
    manager.add_controller(pod_groups.work, pod_groups.reconcile)
    parents, templates = ParentReconciler(manager), JobTemplateReconciler(manager)
    manager.add_controller(parents.work, parents.reconcile)
    manager.add_controller(templates.work, templates.reconcile)
    hyper_nodes = HyperNodeReconciler(manager)
    manager.add_controller(hyper_nodes.work, hyper_nodes.reconcile)
    manager.command_sources[Job] = commands.command_for
    manager.queue_reconcilers.append(VolcanoQueueReconciler(manager))
