"""ValidatingAdmissionPolicies, by which the API server itself refuses a write."""

from collections.abc import Iterable

from muster.api.installation.names import by_group, manifest
from muster.api.k8s.meta import Json, Object

API_VERSION = "admissionregistration.k8s.io/v1"


def on(kinds: Iterable[type[Object] | str], *operations: str) -> list[Json]:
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
    """A policy and its binding. `rules` gives the message for each expression that must hold."""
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
    return f"object.{field} == oldObject.{field}"
