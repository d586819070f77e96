"""Checks the ServingRuntime against the schema in KServe's own package, which is generated from the same types as its CRD."""

import copy
import pathlib
import re
import unittest

import yaml
from kserve import models as kserve_models
from kubernetes.client import models as kubernetes_models

RUNTIME = yaml.safe_load((pathlib.Path(__file__).parents[2] / "packaging" / "servingruntime.yaml").read_text())
SCALARS = {"str": (str,), "int": (int,), "bool": (bool,), "object": (str, int)}


def check(value: object, kind: str, path: str) -> object:
    """Raises for an unknown field, a wrong type or a missing field. The package itself passes over the first two."""
    if kind in SCALARS:
        if type(value) not in SCALARS[kind]:
            raise TypeError(f"{path} must be {kind}")
        return value
    if items := re.fullmatch(r"list\[(.+)\]", kind):
        if not isinstance(value, list):
            raise TypeError(f"{path} must be a list")
        return [check(item, items[1], f"{path}[{i}]") for i, item in enumerate(value)]
    if not isinstance(value, dict):
        raise TypeError(f"{path} must be a map")
    if entries := re.fullmatch(r"dict\(str, (.+)\)", kind):
        return {key: check(entry, entries[1], f"{path}.{key}") for key, entry in value.items()}
    model = getattr(kserve_models, kind, None) or getattr(kubernetes_models, kind)
    attributes = {field: attribute for attribute, field in model.attribute_map.items()}
    if unknown := value.keys() - attributes.keys():
        raise ValueError(f"{path} has the unknown fields {sorted(unknown)}")
    given = {attributes[field]: check(entry, model.openapi_types[attributes[field]], f"{path}.{field}") for field, entry in value.items()}
    return model(**given)  # which refuses to leave out what is required


class ServingRuntime(unittest.TestCase):
    def test_it_fits_the_schema(self) -> None:
        check(RUNTIME, "V1alpha1ServingRuntime", "")
        self.assertEqual((RUNTIME["apiVersion"], RUNTIME["kind"]), ("serving.kserve.io/v1alpha1", "ServingRuntime"))

    def test_the_check_can_fail(self) -> None:
        for complaint, spoil in {
            "unknown fields .'modelFormats'": lambda spec: spec.update(modelFormats=[]),
            "version must be str": lambda spec: spec["supportedModelFormats"][0].update(version=1),
            "args must be a list": lambda spec: spec["containers"][0].update(args="serve"),
            "httpGet has the unknown": lambda spec: spec["containers"][0]["readinessProbe"]["httpGet"].update(url="/"),
            "`containers`": lambda spec: spec.pop("containers"),
            "`name`": lambda spec: spec["containers"][0].pop("name"),
        }.items():
            spoilt = copy.deepcopy(RUNTIME)
            spoil(spoilt["spec"])
            with self.subTest(complaint), self.assertRaisesRegex((TypeError, ValueError), complaint):
                check(spoilt, "V1alpha1ServingRuntime", "")


if __name__ == "__main__":
    unittest.main()
