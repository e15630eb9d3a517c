"""The pods and Services of each kind of training job: names, labels and environment."""

import json

import pytest

from muster.api.errors import BadField
from muster.core.lifecycle.state import JobState, ReplicaId
from tests.support import manifests
from tests.support.training import pytorch_job, read, training_job, variables

PREFIX = "training.kubeflow.org/"
LED, MPI = {"Master": 1, "Worker": 2}, {"Launcher": 1, "Worker": 2}


def pods_of(manifest, attempt=1, **state):
    """By name, less that of the job."""
    job = read(manifest)
    make = job.pod_builder(JobState(attempt=attempt, **state))
    replicas = (
        ReplicaId(role.name, rank) for role in job.policy().roles for rank in range(role.replicas)
    )
    return {job.pod_name(replica).removeprefix("train-"): make(replica) for replica in replicas}


def dependents_of(manifest):
    job = read(manifest)
    made = job.dependents(lambda: ("private", "public")) + job.discovery(())
    return {each.body["metadata"]["name"]: each.body for each in made}


def words(text):
    return dict(word.split("=", 1) for word in text.split())


def template(**container):
    return {"spec": {"containers": [manifests.container({}, **container)]}}


@pytest.mark.parametrize(
    ("kind", "roles", "names", "port", "restart"),
    [
        ("PyTorchJob", LED, "master-0 worker-0 worker-1", "pytorchjob-port 23456", "OnFailure"),
        ("PyTorchJob", {"worker": 2}, "worker-0 worker-1", "pytorchjob-port 23456", "OnFailure"),
        ("TFJob", {"Chief": 1, "PS": 1, "Worker": 0}, "chief-0 ps-0", "tfjob-port 2222", "Never"),
        ("TFJob", {"PS": 1, "Worker": 1}, "worker-0 ps-0", "tfjob-port 2222", "Never"),
        ("XGBoostJob", LED, "master-0 worker-0 worker-1", "xgboostjob-port 9999", "Never"),
        ("JAXJob", {"Worker": 2}, "worker-0 worker-1", "jaxjob-port 6666", "Never"),
        ("PaddleJob", LED, "master-0 worker-0 worker-1", "master 36543", "OnFailure"),
    ],
)
def test_each_pod_has_its_labels_and_a_service_of_its_own(kind, roles, names, port, restart):
    job, names = training_job(kind, roles=roles), names.split()
    pods, services = pods_of(job), dependents_of(job)

    assert (sorted(pods), len(services)) == (sorted(names), len(names))
    for name, pod in pods.items():
        role, rank = name.split("-")
        labels = {
            f"{PREFIX}job-name": "train",
            f"{PREFIX}operator-name": f"{kind.lower()}-controller",
            f"{PREFIX}replica-type": role,
            f"{PREFIX}replica-index": rank,
        }
        master = {f"{PREFIX}job-role": "master"} if name == names[0] else {}
        assert pod["metadata"]["labels"] == labels | master
        assert pod["spec"]["restartPolicy"] == restart
        service = services[f"train-{name}"]["spec"]
        assert service["clusterIP"] == "None"
        assert service["selector"] == labels | {"muster/job-uid": "1234"}
        assert [f"{each['name']} {each['port']}" for each in service["ports"]] == [port]


MASTER = """MASTER_ADDR=train-master-0 PET_MASTER_ADDR=train-master-0
    MASTER_PORT=23456 PET_MASTER_PORT=23456 PET_NNODES=3"""
RENDEZVOUS = """PET_RDZV_ENDPOINT=train-worker-0:23456 PET_RDZV_BACKEND=c10d PET_NPROC_PER_NODE=auto
    PET_MAX_RESTARTS=3 TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1"""
EVERY_OPTION = {
    "minReplicas": 1,
    "maxReplicas": 4,
    "rdzvBackend": "etcd",
    "rdzvHost": "store",
    "rdzvPort": 2379,
    "rdzvId": "x",
    "rdzvConf": [{"key": "a", "value": "1"}, {"key": "b", "value": "2"}],
    "standalone": True,
    "nProcPerNode": 2,
    "maxRestarts": 0,
}
OWN = [{"name": name, "value": "own"} for name in ("PET_RDZV_CONF", "PET_MAX_RESTARTS")]
ENVIRONMENTS = [
    (
        pytorch_job(),
        "master-0",
        f"{MASTER} RANK=0 PET_NODE_RANK=0 WORLD_SIZE=3 PET_NPROC_PER_NODE=auto",
    ),
    (
        pytorch_job(nprocPerNode="4"),
        "worker-1",
        f"{MASTER} RANK=2 PET_NODE_RANK=2 WORLD_SIZE=12 PET_NPROC_PER_NODE=4",
    ),
    (pytorch_job(roles={"Worker": 2}), "worker-1", "PET_NNODES=2 PET_NPROC_PER_NODE=auto"),
    (
        pytorch_job(roles={"Worker": 3}, elasticPolicy={}),
        "worker-1",
        f"{RENDEZVOUS} PET_NNODES=3:3 PET_RDZV_CONF=is_host=0",
    ),
    (
        pytorch_job(roles={"Worker": 2}, elasticPolicy={"minReplicas": 2}),
        "worker-0",
        f"{RENDEZVOUS} PET_NNODES=2:2",
    ),
    (
        pytorch_job(roles={"Worker": 2}, elasticPolicy=EVERY_OPTION),
        "worker-0",
        """PET_NNODES=1:4 PET_RDZV_BACKEND=etcd PET_RDZV_ENDPOINT=store:2379 PET_RDZV_ID=x
        PET_RDZV_CONF=a=1,b=2 PET_STANDALONE=1 PET_NPROC_PER_NODE=2 PET_MAX_RESTARTS=0
        TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1""",
    ),
    (
        pytorch_job(roles={"Worker": 2}, elasticPolicy={"rdzvConf": [{"key": "a", "value": "1"}]}),
        "worker-1",
        f"{RENDEZVOUS} PET_NNODES=2:2 PET_RDZV_CONF=a=1,is_host=0",
    ),
    (
        pytorch_job(roles={"Worker": 2}, template=template(env=OWN), elasticPolicy={}),
        "worker-1",
        f"{RENDEZVOUS} PET_NNODES=2:2 PET_RDZV_CONF=own PET_MAX_RESTARTS=own",
    ),
    (
        training_job(
            "PaddleJob",
            roles={"Worker": 2},
            template=template(env=[{"name": "PADDLE_MASTER", "value": "etcd://store:2379"}]),
            elasticPolicy={"minReplicas": 1, "maxReplicas": 4, "maxRestarts": 9},
        ),
        "worker-1",
        """PADDLE_JOB_ID=train PADDLE_NNODES=1:4 PADDLE_MASTER=etcd://store:2379
        PADDLE_MAX_RESTART=9""",
    ),
    (
        training_job("XGBoostJob"),
        "worker-1",
        """MASTER_ADDR=train-master-0 MASTER_PORT=9999 WORLD_SIZE=3 RANK=2 WORKER_PORT=9999
        WORKER_ADDRS=train-worker-0,train-worker-1""",
    ),
    (
        training_job("JAXJob", roles={"Worker": 2}),
        "worker-1",
        "COORDINATOR_ADDRESS=train-worker-0 COORDINATOR_PORT=6666 NUM_PROCESSES=2 PROCESS_ID=1",
    ),
    (
        training_job("PaddleJob", roles={"Worker": 2}),
        "worker-1",
        "PADDLE_JOB_ID=train PADDLE_NNODES=2 PADDLE_MASTER=train-worker-0:36543",
    ),
    (
        training_job("PaddleJob"),
        "master-0",
        """PADDLE_JOB_ID=train PADDLE_NNODES=3 PADDLE_MASTER=$(POD_IP_DUMMY):36543 POD_IP_DUMMY=
        PADDLE_SERVER_NUM=1""",
    ),
    (
        training_job("PaddleJob"),
        "worker-0",
        """PADDLE_JOB_ID=train PADDLE_NNODES=3 PADDLE_MASTER=train-master-0:36543
        PADDLE_TRAINER_NUM=1""",
    ),
]


@pytest.mark.parametrize(("job", "pod", "expected"), ENVIRONMENTS)
def test_the_environment(job, pod, expected):
    assert variables(pods_of(job)[pod]) == words(f"PYTHONUNBUFFERED=1 {expected}")


def test_a_port_of_the_usual_name_replaces_the_usual_number():
    ports = [{"name": "pytorchjob-port", "containerPort": 5}, {"containerPort": 6006}]
    job = pytorch_job(template=template(ports=ports))

    assert variables(pods_of(job)["worker-0"])["MASTER_PORT"] == "5"
    served = dependents_of(job)["train-master-0"]["spec"]["ports"]
    assert {each["name"]: each["port"] for each in served} == {
        "pytorchjob-port": 5,
        "tcp-6006": 6006,
    }


def test_torchrun_meets_under_a_new_id_at_each_later_attempt():
    pods = (pods_of(pytorch_job(), attempt)["worker-0"] for attempt in (1, 2, 3))
    assert len({variables(pod).get("PET_RDZV_ID") for pod in pods}) == 3


@pytest.mark.parametrize("port", ["", "0", "http", "65535"])
def test_a_base_port_must_leave_room_to_move(port):
    job = pytorch_job()
    job["metadata"]["annotations"] = {"muster/port": port}
    with pytest.raises(BadField, match="muster/port"):
        read(job).policy()


def test_tf_config_names_every_pod_and_reaches_the_main_container_alone():
    job = training_job("TFJob", roles={"PS": 1, "Worker": 2, "Evaluator": 1})
    job["spec"]["tfReplicaSpecs"]["Worker"]["template"]["spec"]["containers"].append({"name": "x"})

    pod = pods_of(job)["worker-1"]

    assert json.loads(variables(pod)["TF_CONFIG"]) == {
        "cluster": {
            "ps": ["train-ps-0.lab.svc:2222"],
            "worker": ["train-worker-0.lab.svc:2222", "train-worker-1.lab.svc:2222"],
            "evaluator": ["train-evaluator-0.lab.svc:2222"],
        },
        "task": {"type": "worker", "index": 1},
        "environment": "cloud",
    }
    assert pod["spec"]["containers"][1] == {"name": "x"}


def test_tf_config_is_left_out_for_one_pod_and_is_sparse_for_dynamic_workers():
    assert variables(pods_of(training_job("TFJob", roles={"Worker": 1}))["worker-0"]) == {}

    job = training_job("TFJob", roles={"PS": 1, "Worker": 3}, enableDynamicWorker=True)
    assert json.loads(variables(pods_of(job)["worker-2"])["TF_CONFIG"])["cluster"] == {
        "worker": {"2": "train-worker-2.lab.svc:2222"},
        "ps": ["train-ps-0.lab.svc:2222"],
    }


@pytest.mark.parametrize(
    ("implementation", "slots", "variable"),
    [
        ("OpenMPI", " slots=2", "OMPI_MCA_orte_default_hostfile"),
        ("Intel", ":2", "I_MPI_HYDRA_HOST_FILE"),
        ("MPICH", ":2", "HYDRA_HOST_FILE"),
    ],
)
def test_an_mpi_launcher_is_given_its_hosts(implementation, slots, variable):
    job = training_job("MPIJob", roles=MPI, mpiImplementation=implementation, slotsPerWorker=2)

    told = variables(pods_of(job)["launcher"])

    assert (told[variable], told["NVIDIA_VISIBLE_DEVICES"]) == ("/etc/mpi/hostfile", "")
    assert dependents_of(job)["train-config"]["data"]["hostfile"].splitlines() == [
        f"train-worker-{rank}.train.lab.svc{slots}" for rank in (0, 1)
    ]


def test_mpi_workers_run_sshd_behind_one_service():
    job = training_job("MPIJob", roles=MPI, sshAuthMountPath="/home/u/.ssh")
    pod, dependents = pods_of(job)["worker-1"], dependents_of(job)

    (main,) = pod["spec"]["containers"]
    assert (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == ("train-worker-1", "train")
    assert main["command"] == ["/usr/sbin/sshd", "-De"]
    assert main["volumeMounts"] == [{"name": "ssh-auth", "mountPath": "/home/u/.ssh"}]
    assert pod["metadata"]["labels"][f"{PREFIX}job-role"] == "worker"
    assert sorted(dependents) == ["train", "train-config", "train-ssh"]


def test_an_mpi_launcher_that_works_too_is_the_first_host_and_sees_its_gpus():
    job = training_job("MPIJob", roles=MPI, runLauncherAsWorker=True)
    pods = pods_of(job)

    assert dependents_of(job)["train-config"]["data"]["hostfile"].startswith(
        "train-launcher.train."
    )
    indexes = [pod["metadata"]["labels"][f"{PREFIX}replica-index"] for pod in pods.values()]
    assert indexes == ["0", "1", "2"]
    assert "NVIDIA_VISIBLE_DEVICES" not in variables(pods["launcher"])
