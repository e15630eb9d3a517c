"""CustomResourceDefinitions, generated from the models.

Every object keeps the fields that its model does not name, so that nothing a user or another
controller wrote is lost. All versions of a kind have the same fields, and so need no conversion.
"""

import msgspec
from msgspec import inspect as shapes

from muster.api.k8s.crd import MANAGED_BY, OWN_VERSION, RUN_BY
from muster.api.k8s.meta import READER_FIELDS, Json, Object
from muster.api.k8s.quantity import UNSIGNED_PATTERN

# For `kubectl get muster`, and so that API discovery shows which kinds are muster's.
CATEGORY = "muster"
_OPEN_OBJECT = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_SCALARS = {
    shapes.StrType: "string",
    shapes.IntType: "integer",
    shapes.FloatType: "number",
    shapes.BoolType: "boolean",
}
_BOUNDS = {
    shapes.StrType: {"min_length": "minLength", "max_length": "maxLength", "pattern": "pattern"},
    shapes.IntType: {"ge": "minimum", "le": "maximum"},
    shapes.VarTupleType: {"min_length": "minItems", "max_length": "maxItems"},
    shapes.DictType: {"max_length": "maxProperties"},
}


def schema(**keywords: object) -> msgspec.Meta:
    """Extra OpenAPI keywords, for `Annotated`.

    `x_list_type` stands for `x-kubernetes-list-type`.
    """
    spelled = {
        name.replace("x_", "x-kubernetes-").replace("_", "-"): value
        for name, value in keywords.items()
    }
    return msgspec.Meta(extra_json_schema=spelled)


# For `Annotated`: makes a struct atomic, so that it gets one entry in `managedFields` and not one
# for each field. The API server spends most of a write on copying and encoding the object, those
# entries included.
WHOLE = schema(x_map_type="atomic")


def keyed_by(key: str) -> msgspec.Meta:
    """For `Annotated`: a list in which no two items have the same `key`."""
    return schema(x_list_type="map", x_list_map_keys=[key])


def definition(model: type[Object]) -> Json:
    """The CRD of a kind.

    Empty values are left out, because the API server drops them and Helm would then see a conflict.
    """
    group, stored = model.API_VERSION.split("/")
    schemas = {name: {"openAPIV3Schema": schema_of(model, name)} for name in model.VERSIONS}
    version: Json = {}
    if "status" in model.__struct_fields__ and model.STATUS_APART:
        version["subresources"] = {"status": {}} | ({"scale": model.SCALE} if model.SCALE else {})
    if model.COLUMNS:
        version["additionalPrinterColumns"] = [
            {"name": c.name, "jsonPath": c.path, "type": c.type}
            | ({"priority": 1} if c.wide else {})
            for c in model.COLUMNS
        ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{model.PLURAL}.{group}", "labels": MANAGED_BY},
        "spec": {
            "group": group,
            "scope": "Namespaced" if model.NAMESPACED else "Cluster",
            "names": {
                "kind": model.KIND,
                "plural": model.PLURAL,
                **({"shortNames": list(model.SHORT_NAMES)} if model.SHORT_NAMES else {}),
                "categories": [CATEGORY],
            },
            "versions": [
                {"name": name, "storage": name == stored, "served": True, "schema": each, **version}
                for name, each in schemas.items()
            ],
        },
    }


def schema_of(model: type[Object], version: str) -> Json:
    """The API server adds the defaults of the version that it is given an object in.

    So a default that differs by version notes which that was, even while muster is down. An object
    that was stored without the field is read with the default of the version that it is stored in.
    """
    root = _schema(shapes.type_info(model))
    root["properties"] |= {"metadata": {"type": "object"}}
    for name in READER_FIELDS:
        del root["properties"][name]
    if OWN_VERSION in model.VERSIONS:
        root["properties"][RUN_BY] = {"type": "string", "default": "muster"}
    if model.VERSION_FIELD:
        root["properties"]["spec"]["properties"][model.VERSION_FIELD]["default"] = version
    return root


def _schema(shape: shapes.Type) -> Json:
    bounds = {
        keyword: getattr(shape, attribute)
        for attribute, keyword in _BOUNDS.get(type(shape), {}).items()
        if getattr(shape, attribute) is not None
    }
    return _unbounded(shape) | bounds


def _unbounded(shape: shapes.Type) -> Json:
    match shape:
        case shapes.Metadata():
            return _schema(shape.type) | (shape.extra_json_schema or {})
        case shapes.UnionType():
            return _union([t for t in shape.types if not isinstance(t, shapes.NoneType)])
        case shapes.StructType():
            return _struct(shape)
        case shapes.VarTupleType():
            return {"type": "array", "items": _schema(shape.item_type)}
        case shapes.DictType() if not isinstance(shape.value_type, shapes.AnyType):
            return {"type": "object", "additionalProperties": _schema(shape.value_type)}
        case shapes.DictType() | shapes.RawType():
            return dict(_OPEN_OBJECT)
        case shapes.LiteralType():
            return {"type": "string", "enum": list(shape.values)}
        case shapes.EnumType():
            return {"type": "string", "enum": [each.value for each in shape.cls]}
        case shapes.DateTimeType():
            return {"type": "string", "format": "date-time"}
    return {"type": _SCALARS[type(shape)]}


def _union(choices: list[shapes.Type]) -> Json:
    """The schema of a union. The models have two: an optional field, and a quantity."""
    if len(choices) == 1:
        return _schema(choices[0])
    return {
        "x-kubernetes-int-or-string": True,
        "anyOf": [{"type": "integer"}, {"type": "string"}],
        "pattern": UNSIGNED_PATTERN,
        "minimum": 0,
    }


def _struct(shape: shapes.StructType) -> Json:
    properties = {}
    for field in shape.fields:
        properties[field.encode_name] = _schema(field.type)
        if field.default and isinstance(field.default, str | int):
            properties[field.encode_name]["default"] = field.default
    struct = {**_OPEN_OBJECT, "properties": properties}
    if required := [field.encode_name for field in shape.fields if field.required]:
        struct["required"] = required
    if rules := getattr(shape.cls, "RULES", ()):
        struct["x-kubernetes-validations"] = [{"rule": r, "message": m} for r, m in rules]
    return struct
