"""Every kind that muster runs, and every kind that it defines."""

from muster.api.k8s.meta import Object
from muster.api.kueue import queues, workload
from muster.integrations.batch import job as batch
from muster.integrations.interface import GenericJob
from muster.integrations.kubeflow import jax, mpi, paddle, pytorch, tensorflow, xgboost
from muster.integrations.volcano.command import Command
from muster.integrations.volcano.job import job as volcano_job
from muster.integrations.volcano.pod_group import PodGroup
from muster.integrations.volcano.queue import Queue

_TRAINING_KINDS = (
    pytorch.PyTorchJob,
    tensorflow.TFJob,
    xgboost.XGBoostJob,
    jax.JAXJob,
    paddle.PaddleJob,
    mpi.MPIJob,
)

JOB_KINDS: tuple[type[GenericJob], ...] = (
    batch.Job,
    volcano_job.Job,
    *_TRAINING_KINDS,
)

JOB_KIND_BY_NAME = {(kind.API_VERSION, kind.KIND): kind for kind in JOB_KINDS}

DEFINED_KINDS: tuple[type[Object], ...] = (
    queues.ResourceFlavor,
    queues.ClusterQueue,
    queues.LocalQueue,
    queues.Cohort,
    queues.WorkloadPriorityClass,
    workload.Workload,
    volcano_job.Job,
    Queue,
    PodGroup,
    Command,
    *_TRAINING_KINDS,
)
