"""Admission policies and webhooks of a cluster's own, which refuse or change writes."""

import base64
import contextlib
import json
import ssl

from aiohttp import web

from muster.kube import certificates
from muster.kube.errors import ApiError, Forbidden
from tests.support.manifests import manifest, template
from tests.support.waiting import until

API = "admissionregistration.k8s.io/v1"
BY_MUSTER = "request.userInfo.username == 'system:serviceaccount:muster-system:muster'"
_PROBE = manifest("v1", "ConfigMap", "probe")


@contextlib.asynccontextmanager
async def refusing(kubectl, resource, when=BY_MUSTER, message="the policy says no"):
    """A policy for one namespace. `resource` may have a subresource, and `when` is CEL."""
    name = f"{kubectl.namespace}-{resource.replace('/', '-')}"
    spec = {
        "matchConstraints": _matching(kubectl, resource, "resourceRules"),
        "validations": [
            {"expression": f"request.name != 'probe' && !({when})", "message": message}
        ],
    }
    policies = [
        manifest(API, "ValidatingAdmissionPolicy", name, spec=spec),
        manifest(
            API,
            "ValidatingAdmissionPolicyBinding",
            name,
            spec={"policyName": name, "validationActions": ["Deny"]},
        ),
    ]

    async def is_in_force():
        try:
            await kubectl.create(_PROBE, query={"dryRun": "All"})
        except ApiError as error:
            return name in str(error)
        return False

    await kubectl.create(*policies)
    try:
        await until(is_in_force)
        yield
    finally:
        for policy in policies:
            await kubectl.delete(policy["kind"], name)


@contextlib.asynccontextmanager
async def mutating(kubectl, folder, name, resource, respond):
    """A webhook for one namespace; they are called in the order of their names.

    `respond` takes an object that is being created. It gives a JSON patch, or a Status to refuse.
    """
    probed = []

    async def handle(http):
        review = await http.json()
        request = review.pop("request")
        response = {"uid": request["uid"], "allowed": True}
        if request["kind"]["kind"] == "ConfigMap" or request["operation"] != "CREATE":
            probed.append(request)
        elif isinstance(answer := respond(request["object"]), dict):
            response |= {"allowed": False, "status": answer}
        elif answer:
            patch = base64.b64encode(json.dumps(answer).encode()).decode()
            response |= {"patchType": "JSONPatch", "patch": patch}
        return web.json_response(review | {"response": response})

    async def is_in_force():
        await kubectl.create(_PROBE, query={"dryRun": "All"})
        return probed

    async with serving(handle, folder) as config:
        hook = _matching(kubectl, resource, "rules") | {
            "name": "admission.example.com",
            "clientConfig": config,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        await kubectl.create(manifest(API, "MutatingWebhookConfiguration", name, webhooks=[hook]))
        try:
            await until(is_in_force)
            yield
        finally:
            await kubectl.delete("MutatingWebhookConfiguration", name)


@contextlib.asynccontextmanager
async def serving(handle, folder):
    """Yields a webhook's `clientConfig`."""
    authority = certificates.authority("test")
    identity = certificates.issue(authority, "webhook", hosts=["127.0.0.1"])
    (pem := folder / "webhook.pem").write_text(identity.certificate + identity.key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem)
    app = web.Application()
    app.router.add_post("/", handle)
    await (runner := web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
    bundle = base64.b64encode(authority.certificate.encode()).decode()
    try:
        yield {"url": f"https://127.0.0.1:{runner.addresses[0][1]}/", "caBundle": bundle}
    finally:
        await runner.cleanup()


async def until_pod_security_is_enforced(kubectl):
    """The API server learns of a namespace's labels a moment after they are written."""

    async def is_enforced():
        try:
            await kubectl.create(
                manifest("v1", "Pod", "probe", **template()), query={"dryRun": "All"}
            )
        except Forbidden:
            return True

    await until(is_enforced)


def _matching(kubectl, resource, field):
    rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
    return {
        field: [rule | {"resources": [resource, "configmaps"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": kubectl.namespace}},
    }
