"""The names that Kubeflow Trainer, its runtimes and its SDK agree on."""

GROUP = "trainer.kubeflow.org"
VERSION = "v1alpha1"
CONTROLLER = f"{GROUP}/trainjob-controller"

FRAMEWORK = f"{GROUP}/framework"  # the SDK passes over a runtime without this label
# On a replicated job's template: the part of a TrainJob that overrides it.
STEP = f"{GROUP}/trainjob-ancestor-step"
TRAINER, DATASET, MODEL = "trainer", "dataset-initializer", "model-initializer"

NODE = "node"  # the trainer's container, and the replicated job of the training nodes
LAUNCHER = "launcher"
CONTAINER_OF_STEP = {TRAINER: NODE, DATASET: DATASET, MODEL: MODEL}

JOBSET_ANNOTATIONS = "alpha.jobset.sigs.k8s.io/"  # the prefix of those for exclusive placement
# The managers of the entries in `runtimePatches` by which a queue starts a TrainJob.
MUSTERS_PATCH, KUEUES_PATCH = "muster.local/queue", "kueue.x-k8s.io/manager"
