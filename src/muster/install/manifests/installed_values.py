"""The values that an installation has now. Its own objects are the only record of them.

So an upgrade also keeps what `kubectl scale` or `kubectl edit` has set. The chart does the same.
"""

from muster.api.documents import read_documents
from muster.api.installation.names import HISTORY_URL
from muster.api.k8s.meta import Json
from muster.install.manifests.values import CONFIG_FILE

CONTAINER = "controller"
# Values that are fields of the same name.
OF_POD = ("nodeSelector", "tolerations", "priorityClassName", "imagePullSecrets")
OF_CONTAINER = ("image", "imagePullPolicy", "resources")


def values_of(deployment: Json, settings: Json, files: Json) -> Json:
    """As in a values file. An object that is missing is given as empty."""
    values: Json = {"files": files.get("data", {})}
    text = settings.get("data", {}).get(CONFIG_FILE, "")
    for document in read_documents(text.encode(), f"{CONFIG_FILE} of the installed ConfigMap"):
        values["config"] = document.body
    if deployment:
        pod = deployment["spec"]["template"]["spec"]
        values["replicas"] = deployment["spec"]["replicas"]
        values |= {name: pod[name] for name in OF_POD if name in pod}
        for container in (each for each in pod["containers"] if each["name"] == CONTAINER):
            values |= {name: container[name] for name in OF_CONTAINER}
            secrets = [e["secretRef"] for e in container.get("envFrom", ()) if "secretRef" in e]
            if secrets:
                values["clearmlSecret"] = secrets[0]["name"]
            for variable in container.get("env", ()):
                source = variable.get("valueFrom", {}).get("secretKeyRef")
                if source and variable["name"] == HISTORY_URL:
                    values["historySecret"] = source["name"]
    return values
