"""Kubeflow's training jobs."""

from muster import keys
from muster.integrations.integration import Incumbent, Integration
from muster.integrations.kubeflow import jax, mpi, paddle, pytorch, tensorflow, xgboost
from muster.integrations.managed.rbac import managed_rules

_KINDS = (
    pytorch.PyTorchJob,
    tensorflow.TFJob,
    xgboost.XGBoostJob,
    jax.JAXJob,
    paddle.PaddleJob,
    mpi.MPIJob,
)

KUBEFLOW = Incumbent(
    "Kubeflow's training or MPI operator",
    "kubeflow.org",
    _KINDS,
    images="training-operator(-v1)?|mpi-operator",
    webhooks=r".+\.training-operator\.kubeflow\.org",
    leases=r"\w+\.training-operator\.kubeflow\.org|mpi-operator",
    all_kinds=r"\w+Job\.kubeflow\.org",  # Notebooks, Katib and the Trainer share the group
)

INTEGRATION = Integration(
    jobs=_KINDS,
    crds=_KINDS,
    annotations=[keys.PORT],
    controller_rules=managed_rules(*_KINDS),
    incumbent=KUBEFLOW,
)
