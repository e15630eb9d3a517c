"""From a TrainJob and its runtime to its pods."""

import json

import msgspec
import pytest
import yaml

from muster.api.errors import BadField
from muster.api.schema.ignored_fields import noting_reader
from muster.cli.check import validation
from muster.cli.check.sources import check_files
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.core.model.admission import Admission, Assignment
from muster.core.model.device_charge import DeviceCharge
from muster.core.model.resources import ONE, Resources
from muster.integrations.trainer import built_in
from muster.integrations.trainer.job import TrainJob
from muster.integrations.trainer.runtime import TrainingRuntime
from muster.integrations.workload.limits import checked_pod_sets
from tests.support.manifests import GPU, QUEUE
from tests.support.trainer import patch, runtime, step, train_job, with_dataset
from tests.support.volcano import hard

BUILT_IN = {each["metadata"]["name"]: each for each in built_in.runtimes()}
MPI = BUILT_IN["deepspeed-distributed"]
RANK = "metadata.annotations['batch.kubernetes.io/job-completion-index']"


def read(source=None, **options):
    job = noting_reader(TrainJob)(json.dumps(train_job(**options)).encode())
    return job.resolved(noting_reader(TrainingRuntime)(json.dumps(source or runtime()).encode()))


def pod(job, role="node", state=None):
    return job.pod_builder(state or JobState())(ReplicaId(role, 0))["spec"]


def variables(container, prefix=""):
    env = (each for each in container.get("env", ()) if each["name"].startswith(prefix))
    return {e["name"]: e.get("value") or e["valueFrom"]["fieldRef"]["fieldPath"] for e in env}


def sizes(job):
    return {each.name: each.count for each in job.pod_sets()}


@pytest.mark.parametrize(
    ("framework", "prefix", "expected"),
    [
        (
            "torch",
            "PET_",
            {"NNODES": "3", "NPROC_PER_NODE": "auto", "NODE_RANK": RANK}
            | {"MASTER_ADDR": "train-node-0-0.train", "MASTER_PORT": "29500"},
        ),
        (
            "jax",
            "JAX_",
            {"NUM_PROCESSES": "3", "PROCESS_ID": RANK}
            | {"COORDINATOR_ADDRESS": "train-node-0-0.train:29500"},
        ),
        (
            "xgboost",
            "DMLC_",
            {"NUM_WORKER": "6", "TASK_ID": RANK}
            | {"TRACKER_URI": "train-node-0-0.train", "TRACKER_PORT": "29500"},
        ),
    ],
)
def test_each_framework_is_told_its_peers(framework, prefix, expected):
    source = BUILT_IN[f"{framework}-distributed"]
    job = read(source, numNodes=3, resourcesPerNode={"limits": {GPU: 2}})

    (main,) = pod(job)["containers"]

    assert sizes(job) == {"node": 3}
    assert variables(main, prefix) == {prefix + name: text for name, text in expected.items()}
    assert main["ports"] == [{"containerPort": 29500}]
    assert job.ignored_fields() == []


@pytest.mark.parametrize(
    ("trainer", "expected"),
    [
        ({}, "1"),
        ({"resourcesPerNode": {"requests": {"cpu": "2500m"}, "limits": {"cpu": 8}}}, "3"),
        ({"resourcesPerNode": {"limits": {"amd.com/gpu": 1}}}, "auto"),
        ({"resourcesPerNode": {"limits": {GPU: 4}}, "numProcPerNode": 2}, "2"),
    ],
)
def test_torch_has_a_process_for_each_gpu_or_else_each_cpu(trainer, expected):
    assert variables(pod(read(**trainer))["containers"][0])["PET_NPROC_PER_NODE"] == expected


def test_the_port_moves_away_from_a_rank_that_is_left_on_a_lost_node():
    (main,) = pod(read(), state=JobState(left_pod_in=2))["containers"]

    assert variables(main)["PET_MASTER_PORT"] == "29502"


def test_patches_apply_in_order_and_the_trainers_fields_come_last():
    own = {"env": [{"name": "A", "value": "runtime"}, {"name": "B", "value": "runtime"}]}
    source = runtime(step(container=own | {"args": ["old"]}, pod={"nodeSelector": {"a": "1"}}))
    mount = {"name": "data", "mountPath": "/data"}
    first = {"nodeSelector": {"b": "1"}, "tolerations": [{"key": "first"}]}
    first |= {"containers": [{"name": "node", "volumeMounts": [mount]}]}
    second = {"nodeSelector": {"b": "2"}, "tolerations": [{"key": "second"}]}
    kueues = patch({"nodeSelector": {"flavor": "old"}}, manager="kueue.x-k8s.io/manager")
    job = read(
        source,
        spec={"runtimePatches": [patch(first), patch(second, manager="b.org/b"), kueues]},
        image="mine",
        args=[],
        env=[{"name": "B", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        resourcesPerNode={"requests": {"memory": "1Gi"}},
    )

    spec = pod(job)

    (main,) = spec["containers"]
    assert spec["nodeSelector"] == {"a": "1", "b": "2"}
    assert list(spec["tolerations"]) == [{"key": "second"}]
    assert (main["image"], main["args"], main["volumeMounts"]) == ("mine", [], [mount])
    assert main["resources"]["requests"] == {"cpu": 1, "memory": "1Gi"}
    assert [variables(main)[name] for name in "AB"] == ["runtime", "spec.nodeName"]


def test_an_initializer_gets_its_uri_and_secret_and_runs_first():
    dataset = {"storageUri": "hf://a/b", "secretRef": {"name": "token"}}
    job = read(with_dataset(), spec={"initializer": {"dataset": dataset}}, numNodes=2)

    (main,) = pod(job, "dataset-initializer")["containers"]

    assert variables(main, "STORAGE") == {"STORAGE_URI": "hf://a/b"}
    assert (variables(main, "PET"), main["envFrom"]) == ({}, [{"secretRef": {"name": "token"}}])
    assert sizes(job) == {"dataset-initializer": 1, "node": 2}
    assert [each.role for each in job.policy().roles[1].after_success] == ["dataset-initializer"]


def test_torchs_variables_reach_the_containers_that_the_runtime_names():
    targets = {"targets": [{"jobName": "node", "containerNames": ["probe"]}]}
    nodes = step(pod={"initContainers": [{"name": "probe"}, {"name": "other"}]})

    spec = pod(read(runtime(nodes, policy={"torch": {"envInjection": targets}})))

    assert [len(variables(each, "PET_")) for each in spec["initContainers"]] == [5, 0]


def test_mpis_launcher_is_the_first_node_and_has_a_slot_for_each_gpu():
    job = read(MPI, numNodes=3, image="mine", resourcesPerNode={"limits": {GPU: 4}})

    made = {d.body["metadata"]["name"]: d.body for d in job.dependents(lambda: ("a", "b"))}

    assert sizes(job) == {"node": 2, "launcher": 1}
    assert made["train-mpi-hostfile"]["data"]["hostfile"].splitlines() == [
        f"train-{host}.train slots=4" for host in ("launcher-0-0", "node-0-0", "node-0-1")
    ]
    for role, paths in (("node", []), ("launcher", ["/etc/mpi"])):
        spec = pod(job, role)
        (main,) = spec["containers"]
        assert (main["image"], main["resources"]) == ("mine", {"limits": {GPU: 4}})
        assert [m["mountPath"] for m in main["volumeMounts"]] == ["/home/mpiuser/.ssh", *paths]
        assert spec["volumes"][0]["secret"]["secretName"] in made
    assert variables(main)["OMPI_MCA_orte_default_hostfile"] == "/etc/mpi/hostfile"


def test_claimed_gpus_are_counted_from_the_admission():
    def started(source):
        claims = {"claims": [{"name": "gpus"}]}
        job = read(source, numNodes=2, resourcesPerNode=claims)
        charge = DeviceCharge(each=Resources({"gpus": 4, "example.com/nic": 1}) * ONE)
        admission = Admission("q", (Assignment("node", 2, {}, Resources(), devices=charge),))
        status = msgspec.to_builtins(job.status) | job.start(admission, {}, 1, 0).body["status"]
        return msgspec.structs.replace(job, status=msgspec.convert(status, type(job.status)))

    torch, mpi = started(BUILT_IN["torch-distributed"]), started(MPI)

    (main,) = pod(torch, state=torch.state())["containers"]
    assert variables(main)["PET_NPROC_PER_NODE"] == "auto"
    assert main["resources"]["claims"] == [{"name": "gpus"}]
    made = {d.body["metadata"]["name"]: d.body for d in mpi.dependents(lambda: ("a", "b"))}
    assert made["train-mpi-hostfile"]["data"]["hostfile"].count("slots=4") == 2


@pytest.mark.parametrize(
    ("gpus", "nodes", "args", "expected"),
    [
        (1, 1, [], "full_finetune_single_device --config llama3_2/1B_full_single_device"),
        (
            1,
            1,
            ["model.quantize_base=True", "model.lora_attn_modules=[q]"],
            "lora_finetune_single_device --config llama3_2/1B_qlora_single_device",
        ),
        (
            2,
            1,
            ["model.lora_attn_modules=[q]"],
            "* lora_finetune_distributed --config llama3_2/1B_lora",
        ),
        (1, 2, [], "* full_finetune_distributed --config llama3_2/1B_full_multinode"),
    ],
)
def test_torchtune_gets_the_recipe_for_its_size(gpus, nodes, args, expected):
    source = runtime(step(container={"command": ["tune", "run", "epochs=1", "output_dir=/out"]}))
    trainer = {"numNodes": nodes, "args": args, "resourcesPerNode": {"limits": {GPU: gpus}}}
    job = read(source, runtime="torchtune-llama3.2-1b", command=["tune", "run"], **trainer)

    expected = expected.replace("*", "--rdzv_endpoint=train-node-0-0.train:29500")
    assert " ".join(pod(job)["containers"][0]["command"]) == f"tune run {expected} output_dir=/out"


@pytest.mark.parametrize(
    ("source", "options", "expected"),
    [
        (runtime(policy={"flux": {}}), {}, "does not do its runtime's mlPolicy.flux"),
        (None, {"env": [{"name": "PET_NNODES", "value": "9"}]}, "trainer.env has PET_NNODES"),
        (MPI, {"env": [{"name": "OMPI_MCA_plm_rsh_args"}]}, "trainer.env has OMPI_MCA_plm_rsh"),
        (None, {"env": [{"value": "9"}]}, "env is malformed"),
        (None, {"spec": {"initializer": {"model": {}}}}, "it sets initializer.model, and its"),
        (None, {"spec": {"runtimePatches": [patch({}, "nod")]}}, "the replicated job nod;"),
        (
            None,
            {"spec": {"runtimePatches": [patch({"containers": [{"name": "main"}]})]}},
            "names main in the containers of node",
        ),
        (None, {"spec": {"runtimePatches": [patch({}, labels={QUEUE: "a"})]}}, "on the TrainJob"),
        (None, {"command": ["tune", "run"]}, "takes its model from the runtime's name"),
        (None, {"name": "a" * 60}, "would have a pod called"),
        (runtime(step(label=None)), {}, "no replicated job for it"),
        (runtime(step(label=None)), {"image": "a"}, "it sets trainer, and its runtime has no"),
        (runtime(step(replicas=2)), {}, "has replicas; leave that out"),
        (runtime(step(container={"name": "main"})), {}, "has no container called node"),
        (runtime(step(pod={"containers": 3})), {}, "containers is malformed"),
        (runtime(*[step(replicas=2)] * 65), {}, "65 replicatedJobs, and the limit is 64"),
        (runtime(replicatedJobs=3), {}, r"its runtime is malformed.*template.spec.replicatedJobs"),
        (runtime(policy={"numNodes": "two"}), {}, "its TrainingRuntime ours is malformed"),
    ],
)
def test_what_cannot_run_is_named(source, options, expected):
    with pytest.raises(BadField, match=expected):
        read(source, **options).pod_sets()


def test_what_has_no_effect_is_named():
    source = runtime(ttlSecondsAfterFinished=5)
    source["spec"]["podGroupPolicy"] = {"coscheduling": {"scheduleTimeoutSeconds": 5}}
    queue = {"scheduling.volcano.sh/queue-name": "lab"}
    resized = {"containers": [{"name": "node", "resources": {}}]}
    patches = [patch(resized, labels={"team": "a"}, annotations=queue)]

    job = read(source, spec={"runtimePatches": patches}, args=["update_trainjob_status(5)"])

    assert [each.split()[0].rpartition(".")[2] for each in job.ignored_fields()] == [
        *("resources", "team", "scheduleTimeoutSeconds", "ttlSecondsAfterFinished", "its")
    ]
    assert "trainerStatus" in job.ignored_fields()[-1]
    assert (job.queue_name().endswith("lab"), job.policy().keep_for) == (True, None)


def test_the_snapshot_gives_the_same_pods_once_it_is_stored():
    job = read(MPI, numNodes=2)

    stored = noting_reader(TrainJob)(msgspec.json.encode(job))

    assert (stored.unresolved(), stored.pod_sets()) == (None, job.pod_sets())


def test_check_finds_a_runtime_in_another_file_or_among_the_built_in_ones(tmp_path):
    wrong = {"initializer": {"model": {}}}
    files = {
        "a": [train_job("own", spec=wrong), train_job("usual", "jax-distributed", spec=wrong)],
        "b": [train_job("far", "elsewhere"), train_job("fine", numNodes=2)],
        "c": [runtime(), runtime(name="hpc", policy={"flux": {}}), *BUILT_IN.values()],
    }
    for name, bodies in files.items():
        (tmp_path / f"{name}.yaml").write_text(yaml.safe_dump_all(bodies))

    findings, _ = check_files([str(tmp_path)])

    assert [(each.object, each.severity) for each in findings] == [
        ("TrainJob own", "error"),
        ("TrainJob usual", "error"),
        ("TrainJob far", "warning"),
        ("TrainingRuntime hpc", "error"),
    ]
    assert "ClusterTrainingRuntime elsewhere is not in these files" in str(findings[2])


@pytest.mark.parametrize(("complete", "severity"), [([], "warning"), ([TrainingRuntime], "error")])
def test_check_suggests_a_runtime_and_is_sure_once_it_has_seen_them_all(complete, severity):
    ours = noting_reader(TrainingRuntime)(msgspec.json.encode(runtime(name="our")))
    misspelt = noting_reader(TrainJob)(msgspec.json.encode(train_job("job", "ours")))

    (found,) = validation.diagnose(misspelt, validation.Context([ours], complete=complete))

    assert (found.severity, found.text.endswith("did you mean 'our'?")) == (severity, True)


def test_the_runtimes_network_topology_is_the_jobs():
    source = runtime()
    source["spec"]["podGroupPolicy"] = {"volcano": {"networkTopology": hard("rack")}}

    job = read(source)

    assert {each.topology_request.required for each in checked_pod_sets(job)} == {"rack"}
    assert job.ignored_fields() == []
