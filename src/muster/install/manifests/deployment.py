"""The controller's Deployment, with its ConfigMaps, Service and disruption budget."""

from muster import keys
from muster.api.installation import names as installation
from muster.api.installation.names import NAME, SELECTOR, manifest
from muster.api.k8s.meta import Json
from muster.install.manifests.installed_values import CONTAINER, OF_POD
from muster.install.manifests.values import CONFIG_FILE

USER = 65532
HEALTH_PORT, WEBHOOK_PORT, API_PORT = 8080, 9443, 9444
FOLDER = "/etc/muster"
SCRATCH = "/scratch"  # the one place that it can write to
FILES = f"{NAME}-files"
DRAIN_SECONDS = 3  # for the Service to stop sending requests to a pod that is about to stop


def manifests(namespace: str, inputs: Json) -> list[Json]:
    """Each input is only put in place and never examined, so it may be a Helm expression."""
    deployment = {
        "replicas": inputs["replicas"],
        "selector": {"matchLabels": SELECTOR},
        "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
        "template": _template(namespace, inputs),
    }
    budget = {
        "selector": {"matchLabels": SELECTOR},
        "maxUnavailable": 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
    }
    ports = [
        {"name": "webhook", "port": 443, "targetPort": "webhook"},
        {"name": "metrics", "port": HEALTH_PORT, "targetPort": "metrics"},
        {"name": "api", "port": API_PORT, "targetPort": "api"},
    ]
    return [
        manifest("v1", "ConfigMap", NAME, namespace, data={CONFIG_FILE: inputs["configText"]}),
        manifest("v1", "ConfigMap", FILES, namespace, data=inputs["files"]),
        manifest("v1", "Service", NAME, namespace, spec={"selector": SELECTOR, "ports": ports}),
        manifest("policy/v1", "PodDisruptionBudget", NAME, namespace, spec=budget),
        manifest("apps/v1", "Deployment", NAME, namespace, spec=deployment),
    ]


def _template(namespace: str, inputs: Json) -> Json:
    annotations = {
        keys.SETTINGS: inputs["digest"],
        "prometheus.io/scrape": "true",
        "prometheus.io/port": str(HEALTH_PORT),
    }
    apart = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": SELECTOR}}
    preferred = [
        {"weight": 100, "podAffinityTerm": apart | {"matchLabelKeys": ["pod-template-hash"]}}
    ]
    sources = [{"configMap": {"name": name}} for name in (NAME, FILES)]
    spec = {
        "serviceAccountName": NAME,
        "enableServiceLinks": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "affinity": {
            "podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferred}
        },
        **{name: inputs[name] for name in OF_POD},
        "containers": [_container(namespace, inputs)],
        "volumes": [
            {"name": "settings", "projected": {"sources": sources}},
            {"name": "scratch", "emptyDir": {"medium": "Memory", "sizeLimit": "16Mi"}},
        ],
    }
    return {"metadata": {"labels": SELECTOR, "annotations": annotations}, "spec": spec}


def _container(namespace: str, inputs: Json) -> Json:
    history_url = {"name": inputs["historySecret"], "key": "url", "optional": True}
    return {
        "name": CONTAINER,
        "image": inputs["image"],
        "imagePullPolicy": inputs["imagePullPolicy"],
        "args": [
            "controller",
            f"--config={FOLDER}/{CONFIG_FILE}",
            "--log-format=json",
            f"--listen=:{HEALTH_PORT}",
            f"--webhook=:{WEBHOOK_PORT}",
            f"--webhook-service={namespace}/{installation.NAME}",
            f"--aggregated-api=:{API_PORT}",
        ],
        "env": [
            {"name": "TMPDIR", "value": SCRATCH},
            {"name": installation.HISTORY_URL, "valueFrom": {"secretKeyRef": history_url}},
        ],
        "envFrom": [{"secretRef": {"name": inputs["clearmlSecret"], "optional": True}}],
        "ports": [
            {"name": "metrics", "containerPort": HEALTH_PORT},
            {"name": "webhook", "containerPort": WEBHOOK_PORT},
            {"name": "api", "containerPort": API_PORT},
        ],
        "resources": inputs["resources"],
        "startupProbe": _probe("/healthz", every=1, failures=120),
        "readinessProbe": _probe("/readyz", every=2, failures=3),
        "livenessProbe": _probe("/healthz", every=10, failures=6),
        "lifecycle": {"preStop": {"sleep": {"seconds": DRAIN_SECONDS}}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [
            {"name": "settings", "mountPath": FOLDER, "readOnly": True},
            {"name": "scratch", "mountPath": SCRATCH},
        ],
    }


def _probe(path: str, *, every: int, failures: int) -> Json:
    return {
        "httpGet": {"path": path, "port": "metrics"},
        "periodSeconds": every,
        "timeoutSeconds": 5,
        "failureThreshold": failures,
    }
