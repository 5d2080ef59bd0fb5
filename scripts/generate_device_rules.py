"""Generates rgpu_core/devices/generated/rules.json from the Vulkan registry in PyPI's `vulkan-object`.

python -m scripts.generate_device_rules
"""

import re
from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from scripts.generate_grammar import format_compact_json, pack_lines

OUTPUT_PATH = Path(__file__).resolve().parent.parent / "rgpu_core" / "devices" / "generated" / "rules.json"
MINOR_VERSIONS = range(5)

# Features that instructions can require but that correspond to no capability.
CODE_FEATURES = (
    "fragmentStoresAndAtomics vertexPipelineStoresAndAtomics maintenance4 scalarBlockLayout "
    "uniformBufferStandardLayout "
    "shaderSubgroupExtendedTypes shaderZeroInitializeWorkgroupMemory shaderTerminateInvocation taskShader meshShader "
    "shaderBufferFloat16Atomics shaderSharedFloat16Atomics shaderBufferFloat32Atomics shaderSharedFloat32Atomics "
    "shaderImageFloat32Atomics shaderBufferFloat64Atomics shaderSharedFloat64Atomics shaderSubgroupClock "
    "shaderDeviceClock shaderMaximalReconvergence shaderSubgroupUniformControlFlow"
)
CODE_EXTENSIONS = ("VK_KHR_spirv_1_4", "VK_KHR_relaxed_block_layout")

# The fields of `rules.EnableCondition`.
type Condition = dict[str, Any]


def parse_provider(name: str) -> Condition:
    version = re.fullmatch(r"VK_(?:[A-Z]+_)?VERSION_1_(\d)", name)
    return {"minor": int(version[1])} if version else {"extension": name}


def is_for_vulkan(element: Element, attribute: str = "api") -> bool:
    return "vulkan" in element.get(attribute, "vulkan").split(",")


class VulkanRegistry:
    def __init__(self, root: Element) -> None:
        self.root = root
        self.versions = [version for version in root.findall("feature") if is_for_vulkan(version)]
        self.extensions = {
            extension.attrib["name"]: extension
            for extension in root.iterfind("extensions/*")
            if is_for_vulkan(extension, "supported")
        }
        structs = root.findall("types/type[@category='struct']")
        self.canonical_names = {struct.attrib["name"]: struct.get("alias", struct.attrib["name"]) for struct in structs}
        self.members = {
            struct.attrib["name"]: {member.findtext("name") for member in struct.findall("member")}
            for struct in structs
            if "VkPhysicalDeviceFeatures2" in struct.get("structextends", "")
            or struct.get("name") == "VkPhysicalDeviceFeatures"
        }
        self.providers: dict[str, list[Condition]] = {}
        for provider in (*self.versions, *self.extensions.values()):
            for required_type in provider.iterfind("require/type"):
                conditions = self.providers.setdefault(self.canonical_names.get(required_type.attrib["name"], ""), [])
                if (condition := parse_provider(provider.attrib["name"])) not in conditions:
                    conditions.append(condition)

    def get_feature_conditions(self, feature: str, named_struct: str | None = None) -> list[Condition]:
        """Return the conditions for `feature`: core versions first, preferring the VkPhysicalDeviceVulkan1x structs."""
        structs = [struct for struct, members in self.members.items() if feature in members]
        # A vendor or superseded struct can use the same name for a different feature.
        if named_struct and self.canonical_names[named_struct].endswith(("NV", "EXT")):
            structs = [self.canonical_names[named_struct]]
        elif len(structs) > 1:
            structs = [struct for struct in structs if not struct.endswith(("NV", "EXT"))] or structs
            structs = [struct for struct in structs if not struct.endswith("NV")] or structs
        conditions = [
            condition | {"feature": feature, "struct": struct}
            for struct in structs
            for condition in self.providers.get(struct, [])
        ]
        return sorted(
            conditions, key=lambda condition: ("extension" in condition, "Vulkan1" not in condition["struct"])
        )

    def iterate_conditions(self, rule: Element) -> Iterator[Condition]:
        for enable in rule.iterfind("enable"):
            if feature := enable.get("feature"):
                yield from self.get_feature_conditions(feature, enable.get("struct"))
            elif member := enable.get("member"):
                name = member if enable.get("value") == "VK_TRUE" else enable.attrib["value"].partition("_BIT")[0]
                yield from (
                    parse_provider(provider) | {"property": name} for provider in enable.attrib["requires"].split(",")
                )
            else:
                yield parse_provider(enable.get("version") or enable.attrib["extension"])

    def read_rules(self, path: str) -> dict[str, list[Condition]]:
        rules = {rule.attrib["name"]: list(self.iterate_conditions(rule)) for rule in self.root.iterfind(path)}
        return {
            name: [condition for position, condition in enumerate(conditions) if condition not in conditions[:position]]
            for name, conditions in rules.items()
        }

    def find_dependencies(self, extension: str, minor: int) -> set[str]:
        """Return the smallest set of device extensions that `extension` requires on Vulkan 1.`minor`."""
        tokens = re.findall(r"\w+|\S", self.extensions[extension].get("depends", "VK_VERSION_1_0"))
        return self._evaluate_expression(tokens, minor) or set()

    def _evaluate_expression(self, tokens: list[str], minor: int) -> set[str] | None:
        """`+` is "and" and `,` is "or", with equal precedence. Return None if it is unsatisfiable."""
        value = self._evaluate_term(tokens, minor)
        while tokens and (operator := tokens.pop(0)) != ")":
            right_operand = self._evaluate_term(tokens, minor)
            if operator == "+":
                value = None if value is None or right_operand is None else value | right_operand
            else:
                value = min((option for option in (value, right_operand) if option is not None), key=len, default=None)
        return value

    def _evaluate_term(self, tokens: list[str], minor: int) -> set[str] | None:
        name = tokens.pop(0)
        if name == "(":
            return self._evaluate_expression(tokens, minor)
        if "minor" in (condition := parse_provider(name)):
            return set() if condition["minor"] <= minor else None
        if name not in self.extensions:
            return None
        promoted_version = parse_provider(self.extensions[name].get("promotedto", "")).get("minor", len(MINOR_VERSIONS))
        if promoted_version <= minor or self.extensions[name].get("type") == "instance":
            return set()
        return {name} | self.find_dependencies(name, minor)

    def find_mandatory_features(self, minor: int) -> set[str]:
        requirements = (
            requirement
            for version in self.versions
            if parse_provider(version.attrib["name"])["minor"] == minor
            for requirement in version.iterfind("require")
            if not requirement.get("depends")
        )
        return {feature.attrib["name"] for requirement in requirements for feature in requirement.iterfind("feature")}


def generate_rules() -> str:
    package = distribution("vulkan-object")
    registry = VulkanRegistry(ElementTree.parse(str(package.locate_file("vulkan_object/vk.xml"))).getroot())
    capabilities = registry.read_rules("spirvcapabilities/spirvcapability")
    extensions = registry.read_rules("spirvextensions/spirvextension")
    features = {name: registry.get_feature_conditions(name) for name in CODE_FEATURES.split()}
    conditions = [
        condition for table in (capabilities, extensions, features) for rule in table.values() for condition in rule
    ]
    extension_names = sorted(
        {condition["extension"] for condition in conditions if "extension" in condition}.union(CODE_EXTENSIONS)
    )
    dependencies = {
        name: [sorted(registry.find_dependencies(name, minor)) for minor in MINOR_VERSIONS]
        for name in extension_names
        if name in registry.extensions
    }
    shader_features = {condition.get("feature") for condition in conditions}
    tables: dict[str, dict[Any, Any]] = {
        "notice": {
            "source": f"Generated by scripts/generate_device_rules.py from vk.xml in vulkan-object {package.version}.",
            "copyright": " ".join((registry.root.findtext("comment") or "").split()),
        },
        "capabilities": capabilities,
        "extensions": extensions,
        "features": features,
        "dependencies": {name: lists for name, lists in dependencies.items() if any(lists)},
        "mandatory": {
            str(minor): sorted(registry.find_mandatory_features(minor) & shader_features) for minor in MINOR_VERSIONS
        },
    }
    texts = (
        f'"{name}":{{\n'
        + pack_lines(f'"{key}":{format_compact_json(value)},' for key, value in table.items()).removesuffix(",")
        + "}"
        for name, table in tables.items()
    )
    return "{\n" + ",\n".join(texts) + "}\n"


if __name__ == "__main__":
    OUTPUT_PATH.write_bytes(generate_rules().encode())
