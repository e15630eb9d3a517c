"""ValidatingAdmissionPolicies, by which the API server itself refuses a write."""

from collections.abc import Iterable

from muster.api.installation.names import by_group, manifest
from muster.api.k8s.meta import Json, Object

API_VERSION = "admissionregistration.k8s.io/v1"


def on(kinds: Iterable[type[Object] | str], *operations: str) -> list[Json]:
    """The resource rules that match these operations on these kinds."""
    return [
        {
            "apiGroups": [group],
            "apiVersions": ["*"],
            "resources": plurals,
            "operations": [*operations],
        }
        for group, plurals in by_group(kinds).items()
    ]


def policy(name: str, resources: list[Json], applies: str, rules: dict[str, str]) -> list[Json]:
    """A policy and its binding.

    It checks the requests for which the CEL expression `applies` is true. `rules` maps each
    expression that must then be true to the message for when it is not.
    """
    spec = {
        "failurePolicy": "Fail",
        "matchConstraints": {"resourceRules": resources},
        "matchConditions": [{"name": "applies", "expression": applies}],
        "validations": [
            {"expression": rule, "message": message, "reason": "Forbidden"}
            for rule, message in rules.items()
        ],
    }
    binding = {"policyName": name, "validationActions": ["Deny"]}
    return [
        manifest(API_VERSION, "ValidatingAdmissionPolicy", name, spec=spec),
        manifest(API_VERSION, "ValidatingAdmissionPolicyBinding", name, spec=binding),
    ]


def unchanged(field: str) -> str:
    """CEL that is true if an update leaves this field as it was."""
    return f"object.{field} == oldObject.{field}"


def with_params(manifests: list[Json], kind: type[Object], name: str = "") -> list[Json]:
    """Have a policy evaluated once for each object of this kind, or for the one of this name.

    Of a namespaced kind, only those in the request's namespace count. If there is none, it passes.
    """
    rule, binding = manifests
    # The policy errs only while the API server does not know the params' kind, and that must not
    # block every request.
    params = {"apiVersion": kind.API_VERSION, "kind": kind.KIND}
    rule["spec"] |= {"paramKind": params, "failurePolicy": "Ignore"}
    which: Json = {"name": name} if name else {"selector": {}}
    binding["spec"]["paramRef"] = which | {"parameterNotFoundAction": "Allow"}
    return [rule, binding]
