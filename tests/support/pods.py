"""Pods that are queued in their own right."""

from tests.support.manifests import KUEUE, QUEUE, manifest, template

GROUP = f"{KUEUE}/pod-group-name"


def pod(name, queue="team", *, cpu=1, job=None, labels=None, annotations=None, **spec):
    """The fake kubelets know it by `job`, or else by its own name."""
    labels = {QUEUE: queue, "job-name": job or name, **(labels or {})}
    spec = template(cpu, **spec)["spec"]
    return manifest("v1", "Pod", name, labels=labels, annotations=annotations, spec=spec)


def member(group, index, total, *, labels=None, marks=None, **more):
    """`marks` are annotations of Kueue's, without their prefix."""
    marks = {"pod-group-total-count": str(total), **(marks or {})}
    annotations = {f"{KUEUE}/{key}": value for key, value in marks.items()}
    labels = {GROUP: group, **(labels or {})}
    return pod(f"{group}-{index}", job=group, labels=labels, annotations=annotations, **more)


def pod_group(name, total, **more):
    return [member(name, index, total, **more) for index in range(total)]
