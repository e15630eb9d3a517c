"""Inputs made from a seed: valid objects and files, with a few random mutations."""

import copy
import importlib
import pkgutil
import re
from functools import cache
from pathlib import Path

import msgspec
from msgspec import inspect as shapes

from muster import api, integrations
from muster.api.k8s.pod import PodSpec
from muster.integrations.trainer import built_in
from tests.support import jobsets, kuberay, manifests, trainer, training, volcano

EXAMPLES = Path(__file__).parents[2] / "examples"
NUMBERS = [0, 1, 2, 3, -1, 10_000, 2**31 - 1, 2**63 - 1, -(2**63), 10**30]
DATES = [
    "2030-01-31T18:00:00Z",
    "0000-01-01T00:00:00Z",
    "0001-01-01T00:00:00Z",
    "0001-01-01T00:00:00+23:59",
    "9999-12-31T23:59:59.999999999Z",
    "9999-12-31T23:59:59-23:59",
    "2030-01-31T18:00:00",
]
TEXTS = [
    *("", " ", "a", "team", "any", "main", "worker", "master", "Worker", "Master", "cpu", "node"),
    *("True", "true", "False", "Admitted", "Evicted", "Finished", "QuotaReserved", "Preempted"),
    *("PodsReady", "Requeued", "Running", "Failed", "Succeeded", "Complete", "Suspended", "Quota"),
    *("0", "1", "-1", "1e999999", "9" * 5000, "1e-400", "0.5", "4Gi", "nvidia.com/gpu", "NaN"),
    *(
        "1h",
        "0s",
        "999999999h",
        "never",
        "0-3,7",
        "0-999999999," * 50 + "1",
        "3-1",
        "-",
        ",",
        "1/2",
    ),
    *("\0", "\ud800", "é\u202e", "\u0663", "\u00b2", "%s{0}", "../..", "a\nb", "x" * 70_000),
    *("--port=0", "--master", "svc", "ssh", "mpi", "pytorch", "tensorflow", "ray", "env"),
    *("[" * 3000, "{}", "null", '{"podSpec":{"affinity":1,"tolerations":[2]},"labels":["a"]}'),
    '{"shrunk":{"to":1,"parallelism":99999999999}}',
    *DATES,
]
ODD = [None, True, 0.5, 1e308, [], {}, [None], [[]], [{}], {"a": None}, "DEEP", *NUMBERS, *TEXTS]
_DEEP = '{"a":' * 1500 + "0" + "}" * 1500
_shape_of = cache(shapes.type_info)


@cache
def well_known_keys():
    """Every label and annotation that muster has a name for."""
    modules = (
        module
        for package in (api, integrations)
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
    )
    values = (v for m in modules for v in vars(importlib.import_module(m.name)).values())
    return sorted({v for v in values if isinstance(v, str) and re.fullmatch(r"[a-z.8-]+/\S+", v)})


def valid_objects():
    queued = {manifests.QUEUE: "team"}
    plugins = {name: [] for name in ("svc", "ssh", "env", "tensorflow", "pytorch", "mpi")}
    led = {"Master": 1, "Worker": 2}
    roles = {"MPIJob": {"Launcher": 1, "Worker": 2}, "JAXJob": {"Worker": 2}}
    return [
        *(manifests.job("a", pods=2), manifests.workload("a")) * 3,
        volcano.vcjob("a", volcano.task("master"), volcano.task(replicas=2), plugins=plugins),
        volcano.vcjob("a", volcano.task(replicas=2), local_queue=None),
        *(training.training_job(k, "a", roles.get(k, led), labels=queued) for k in training.KINDS),
        jobsets.jobset("a", queue="team"),
        *(_train_job(each) for each in (trainer.with_dataset(), *built_in.runtimes()[2:4])),
        *[manifests.manifest("v1", "Pod", "a", **manifests.template(nodeName="node"))] * 2,
        kuberay.ray_job("a", cluster={"enableInTreeAutoscaling": True}),
        kuberay.ray_cluster("a"),
        *manifests.queue("team", 8),
        manifests.kueue("Cohort", "all"),
        manifests.volcano_queue("a", weight=1),
        manifests.node("node"),
        manifests.manifest("v1", "ResourceQuota", "a", spec={"hard": {"cpu": 1}}),
        manifests.manifest("v1", "LimitRange", "a", spec={"limits": [{"type": "Container"}]}),
    ]


def _train_job(runtime):
    patches = {"runtimePatches": [trainer.patch({"containers": [{"name": "node"}]})]}
    job = trainer.train_job("a", queue="team", spec=patches, numNodes=2)
    return job | {"status": {"runtime": {"spec": runtime["spec"]}}}


def mutated(chance, manifest, model):
    manifest = copy.deepcopy(msgspec.to_builtins(manifest))
    for _ in range(chance.choice((1, 1, 2, 3, 6))):
        manifest = _change(chance, manifest, _shape_of(model), top=True)
    return manifest


def with_depth(text):
    return text.replace('"DEEP"', _DEEP)


def _change(chance, value, shape, top=False):
    """Mutate one place inside the value, usually to the right type, which reaches more code."""
    shape = _plain(chance, shape)
    if not top and chance.random() < 0.12:
        return _random_value(chance, shape)
    match shape, value:
        case shapes.StructType(fields=fields), dict() if fields:
            present = [f for f in fields if f.encode_name in value]
            field = chance.choice(present if present and chance.random() < 0.5 else fields)
            name = field.encode_name
            return value | {name: _change(chance, value.get(name), field.type)}
        case shapes.DictType(value_type=inner), dict() if value and chance.random() < 0.7:
            name = chance.choice(list(value))
            return value | {name: _change(chance, value[name], inner)}
        case shapes.DictType(), dict():
            return value | more if isinstance(more := _random_value(chance, shape), dict) else more
        case shapes.VarTupleType(item_type=inner), [_, *_]:
            at = chance.randrange(len(value))
            return [*value[:at], _change(chance, value[at], inner), *value[at + 1 :]]
    return _random_value(chance, shape)


def _plain(chance, shape):
    match shape:
        case shapes.Metadata():
            return _plain(chance, shape.type)
        case shapes.UnionType(types=choices):
            return _plain(chance, chance.choice([c for c in choices if c != shapes.NoneType()]))
        case shapes.RawType():
            return _shape_of(PodSpec)
    return shape


def _random_value(chance, shape):
    if chance.random() < 0.04:
        return chance.choice(ODD)
    match shape := _plain(chance, shape):
        case shapes.StructType(fields=fields):
            wanted = (f for f in fields if f.required or chance.random() < 0.4)
            return {f.encode_name: _random_value(chance, f.type) for f in wanted}
        case shapes.DictType(value_type=inner):
            keys = (chance.choice(chance.choice((TEXTS, well_known_keys()))) for _ in range(2))
            return {key: _random_value(chance, inner) for key in keys}
        case shapes.VarTupleType(item_type=inner):
            return [_random_value(chance, inner) for _ in range(chance.choice((0, 1, 1, 2)))]
        case shapes.LiteralType(values=values):
            return chance.choice(values)
    pools = {
        shapes.StrType: TEXTS,
        shapes.IntType: NUMBERS,
        shapes.BoolType: (True, False),
        shapes.DateTimeType: DATES,
    }
    return chance.choice(pools.get(type(shape), ODD))


_PIECES = [
    *(text.encode(errors="surrogatepass") for text in TEXTS),
    *b"&a *a <<: --- ... ? : - | > !!binary !!int %YAML # \" ' { } [ ] , ; \\ \\ud800".split(),
    *(
        b"\n",
        b"\r",
        b"\t",
        b"  ",
        b"\xff\xfe",
        b"\xef\xbb\xbf",
        b"sep=",
        b"(" * 70_000,
        b"- " * 3000,
    ),
]


def garbled(chance, data):
    for _ in range(chance.choice((1, 1, 2, 4))):
        word = chance.choice(list(re.finditer(rb"[\w./-]+|.|$", data)))
        start, end = word.span()
        other = chance.randrange(len(data) + 1)
        piece = chance.choice((chance.choice(_PIECES), data[other : other + chance.randrange(80)]))
        data = data[:start] + piece + data[chance.choice((start, end, end)) :]
    return data
