"""A random job of any kind. Its container's command tells the kubelets what it does."""

from tests.faults.invariants.rest import IGNORED
from tests.faults.invariants.snapshot import RESTARTS_WHOLE, TRAINING
from tests.faults.scenario import objects
from tests.support import jobsets, kuberay, manifests, trainer, training, volcano
from tests.support.manifests import GPU, KUEUE, QUEUE

KINDS = ("Job", "Job", "Job", "vcjob", "vcjob", "vcjob", "PyTorchJob", "TFJob", *TRAINING)
WITH_JOBSETS = ("JobSet", "JobSet", "JobSet", "Job", "vcjob")
THAT_GROW = ("RayCluster", "RayCluster", "Job", "vcjob")
WITH_TRAIN_JOBS = ("TrainJob", "TrainJob", "TrainJob", "Job", "PyTorchJob")
PROGRAMS = {"succeeds": 12, "fails": 2, "fails-once": 2, "endless": 3, "no-image": 1}
_POLICIES = (
    [],
    [RESTARTS_WHOLE],
    [volcano.on("PodEvicted", "RestartJob"), volcano.on("PodFailed", "RestartPod")],
    [volcano.on("PodFailed", "RestartTask", timeout="3s")],
    [volcano.on("PodFailed", "TerminateJob"), volcano.on("TaskCompleted", "CompleteJob")],
)
_FAILURE_RULES = (
    *[{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]
    * 4,
    {"action": "Count", "onExitCodes": {"operator": "In", "values": [1]}},
)


def draw(chance, kind, name, tick, queues, programs):
    """Its manifest, and whether it is likely to end."""
    (program,) = chance.choices(list(programs), list(programs.values()))
    program = "endless" if kind == "RayCluster" else program
    (gpus,) = chance.choices((1, 2, 4, objects.GPUS_PER_NODE + 1), (24, 12, 4, 1))
    pods = chance.randint(1, 3 if gpus < objects.GPUS_PER_NODE else 2)

    def template(program=program):
        command = [program, f"{chance.uniform(0.1, 2) * tick:.1f}"]
        return manifests.template(
            containers=[manifests.container({"cpu": 1, GPU: gpus}, command=command)]
        )

    makers = {
        "Job": _batch_job,
        "vcjob": _volcano_job,
        "JobSet": _jobset,
        "TrainJob": _train_job,
        "RayCluster": _ray_cluster,
    }
    make = makers.get(kind, _training_job)
    manifest = make(chance, kind, name, pods, template)
    _choose_queue(chance, kind, manifest, queues)
    if program != "endless" and chance.random() < 0.3:
        manifest["metadata"]["annotations"]["muster/estimate"] = f"{2 * tick}s"
    return manifest, program not in ("endless", "no-image") and gpus <= objects.GPUS_PER_NODE


def _choose_queue(chance, kind, manifest, queues):
    """In some queue, with some priority."""
    meta, spec = manifest["metadata"], manifest["spec"]
    if kind in ("Job", "RayCluster", "JobSet", "TrainJob") or chance.random() < 0.75:
        meta["labels"][QUEUE] = chance.choice(queues)
    else:
        holder = spec if kind == "vcjob" else spec["runPolicy"].setdefault("schedulingPolicy", {})
        holder["queue"] = chance.choice((objects.VOLCANO_QUEUE, "default"))
    if priority := chance.choice((None, *objects.PRIORITIES)):
        meta["labels"][f"{KUEUE}/priority-class"] = priority
    if chance.random() < 0.05:
        meta["annotations"][IGNORED] = "rack"


def _batch_job(chance, kind, name, pods, template):
    """The model has no webhook of muster's, so most have the failure policy that it would add."""
    spec = {"template": template(), "backoffLimit": 1, "completions": pods}
    spec["podFailurePolicy"] = {"rules": [chance.choice(_FAILURE_RULES)]}
    match chance.choice(("plain", "ranks", "ranks", "partial", "sweep", "indexed sweep", "once")):
        case "ranks":
            spec["completionMode"] = "Indexed"
        case "partial":
            spec["annotations"] = {f"{KUEUE}/job-min-parallelism": "1"}
        case "sweep":
            spec["completions"] = pods + 2
        case "indexed sweep":
            spec |= {"completionMode": "Indexed", "completions": pods + 4}
        case "once":  # as the ClearML bridge makes them
            del spec["podFailurePolicy"]
            spec |= {"annotations": {"muster/once": "unspent"}, "backoffLimit": 0}
            spec["podReplacementPolicy"] = "Failed"
    return manifests.job(name, pods=pods, **spec)


def _volcano_job(chance, kind, name, pods, template):
    tasks = [volcano.task("worker", pods, template=template())]
    spec = {"policies": chance.choice(_POLICIES), "maxRetry": 2}
    match chance.choice(("gang", "elastic", "led")):
        case "elastic":
            tasks[0]["minAvailable"] = spec["minAvailable"] = 1
        case "led":
            tasks.insert(0, volcano.task("master", template=template()))
            spec["plugins"] = {"svc": []}
    return volcano.vcjob(name, *tasks, local_queue=None, **spec)


def _ray_cluster(chance, kind, name, pods, template):
    annotations = dict(kuberay.ELASTIC) if chance.random() < 0.8 else {}
    head, group = {"template": template()}, {"template": template()}
    spec = {"headGroupSpec": head, "group": group, "suspend": True}
    return kuberay.ray_cluster(name, pods - 1, annotations=annotations, **spec)


def _jobset(chance, kind, name, pods, template):
    """A first step always ends, since the room that is kept for the next is idle until then."""
    own, after = template(), chance.choice((None, {"fetch": "Ready"}, {"fetch": "Complete"}))
    own["spec"]["restartPolicy"] = chance.choice(("Never", "Never", "OnFailure"))
    replicas, size = chance.choice(((1, pods), (pods, 1)))
    job = {"backoffLimit": chance.randint(0, 1), "completions": size + chance.choice((0, 0, 2))}
    steps = [jobsets.replicated("fetch", template=template("succeeds"))] if after else []
    steps.append(jobsets.replicated("work", replicas, size, after=after, template=own, **job))
    rules = chance.choice(([], [{"action": "RestartJob"}], [{"action": "FailJobSet"}]))
    policy = {"maxRestarts": chance.randint(0, 2), "rules": rules}
    return jobsets.jobset(name, *steps, failurePolicy=policy)


def _train_job(chance, kind, name, pods, template):
    (main,) = template()["spec"]["containers"]
    return trainer.train_job(
        name, numNodes=pods, command=main["command"], resourcesPerNode=main["resources"]
    )


def runtime(chance, tick):
    """For the TrainJobs of one namespace."""
    fetch = {"command": ["succeeds", f"{tick / 2:.1f}"]}
    first = [trainer.step("dataset-initializer", "dataset-initializer", container=fetch)]
    first = chance.choice(([], first))
    policy = {"restartPolicy": chance.choice(("Never", "OnFailure"))}
    nodes = trainer.step(after=[each["name"] for each in first], pod=policy)
    nodes["template"]["spec"]["backoffLimit"] = chance.randint(0, 1)
    return trainer.runtime(*first, nodes)


def _training_job(chance, kind, name, pods, template):
    roles, spec, variant = {"Worker": pods}, {}, chance.random() < 0.4
    if kind == "PyTorchJob" and variant:
        spec["elasticPolicy"] = {"minReplicas": 1, "maxReplicas": 4}
    elif kind != "JAXJob":
        first = {"TFJob": "PS" if variant else "Chief", "MPIJob": "Launcher"}.get(kind, "Master")
        roles = {first: 1, "Worker": max(pods - 1, 1)}
    policy = chance.choice(("Never", "OnFailure", "ExitCode"))
    run = {"backoffLimit": chance.randint(0, 2)}
    restarts_in_place = policy == "OnFailure" or kind == "MPIJob"
    if run["backoffLimit"] == 1 and not restarts_in_place:  # its kubelet would never come to rest
        run["cleanPodPolicy"] = "None"
    manifest = training.training_job(
        kind, name, roles, policy=None if kind == "MPIJob" else policy, run=run, **spec
    )
    field, container = training.KINDS[kind]
    for role, each in manifest["spec"][field].items():
        serves = role == "PS" or (kind, role) == ("MPIJob", "Worker")
        each["template"] = template("endless") if serves else template()
        each["template"]["spec"]["containers"][0]["name"] = container
    return manifest
