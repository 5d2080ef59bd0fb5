"""Maps a module's declarations to the Vulkan features and extensions that enable them."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct

from rgpu_core.devices.model import DeviceProfile, HostRequirements
from rgpu_core.devices.rules import MAX_VULKAN_MINOR, REGISTRY_RULES, EnableCondition
from rgpu_core.spirv.grammar import expand_implied_capabilities
from rgpu_core.spirv.targets import Version

# Maps a SPIR-V minor version to the first Vulkan minor version that supports it without an extension.
_MIN_VULKAN_MINORS = frozendict({0: 0, 1: 1, 2: 1, 3: 1, 4: 2, 5: 2, 6: 3})
RELAXED_LAYOUT = "relaxedBlockLayout"
# The feature that each validator option requires.
LAYOUT_FEATURES = frozendict(
    {
        "scalar-block-layout": "scalarBlockLayout",
        "uniform-buffer-standard-layout": "uniformBufferStandardLayout",
        "relax-block-layout": RELAXED_LAYOUT,
    }
)


class ModuleRequirement(Struct, frozen=True):
    """A version, capability, extension or feature that a module uses. If `enables` is empty, Vulkan disallows it."""

    subject: str
    enables: tuple[EnableCondition, ...]

    def is_satisfied_by(self, device: DeviceProfile) -> bool:
        return any(condition.is_supported_by(device) for condition in self.enables)

    def format_alternatives(self) -> str:
        return " or ".join(dict.fromkeys(map(str, self.enables)))

    def describe_failure(self, device: DeviceProfile) -> str:
        if not self.enables:
            return f"{self.subject} is not allowed in Vulkan"
        alternatives = self.format_alternatives()
        if self.subject == alternatives:
            return f"the code needs {alternatives}"
        suffix = f", but the device supports Vulkan 1.{device.vulkan_minor}" if "Vulkan 1." in alternatives else ""
        return f"{self.subject} needs {alternatives}{suffix}"


def _get_version_requirement(version: Version) -> ModuleRequirement:
    _, minor = version
    conditions = [EnableCondition(_MIN_VULKAN_MINORS[minor])] if minor in _MIN_VULKAN_MINORS else []
    if minor == 4:
        conditions.append(EnableCondition(minor=1, extension="VK_KHR_spirv_1_4"))
    return ModuleRequirement(f"SPIR-V 1.{minor}", tuple(conditions))


def get_capability_requirement(name: str) -> ModuleRequirement:
    return ModuleRequirement(name, REGISTRY_RULES.capabilities.get(name, ()))


def get_extension_requirement(name: str) -> ModuleRequirement:
    return ModuleRequirement(name, REGISTRY_RULES.extensions.get(name, ()))


def get_feature_requirement(name: str) -> ModuleRequirement:
    if name == RELAXED_LAYOUT:
        extension = EnableCondition(extension="VK_KHR_relaxed_block_layout")
        return ModuleRequirement("the relaxed block layout", (EnableCondition(minor=1), extension))
    conditions = REGISTRY_RULES.features.get(name)
    conditions = conditions or tuple(enable for enable in REGISTRY_RULES.list_conditions() if enable.feature == name)
    return ModuleRequirement(name, conditions)


def get_capability_requirements(capabilities: Sequence[str]) -> Iterator[ModuleRequirement]:
    """Yield the requirements of `capabilities` and of the capabilities that they imply."""
    implied_names = REGISTRY_RULES.capabilities.keys() & expand_implied_capabilities(capabilities) - set(capabilities)
    return map(get_capability_requirement, (*capabilities, *sorted(implied_names)))


def collect_module_requirements(
    version: Version, capabilities: Sequence[str], extensions: Iterable[str], features: Iterable[str]
) -> list[ModuleRequirement]:
    # Features come first, because they select among a capability's alternative features.
    return [
        _get_version_requirement(version),
        *map(get_feature_requirement, features),
        *get_capability_requirements(capabilities),
        *map(get_extension_requirement, extensions),
    ]


def resolve_host_requirements(
    requirements: Sequence[ModuleRequirement], minor: int, device: DeviceProfile | None = None
) -> HostRequirements:
    """Select a condition for each requirement on Vulkan 1.`minor`, preferring conditions that `device` supports."""
    selection: list[EnableCondition] = []
    for requirement in requirements:
        # A feature that no extension provides raises the version.
        minor = max(minor, min((condition.minor for condition in requirement.enables), default=0))
    for requirement in requirements:
        candidates = [condition for condition in requirement.enables if condition.minor <= minor]
        if device:
            candidates = [condition for condition in candidates if condition.is_supported_by(device)] or candidates
        if candidates:
            selection.append(min(candidates, key=lambda condition: _compute_cost(condition, selection)))

    extensions = {condition.extension for condition in selection if condition.extension}
    for name in extensions & REGISTRY_RULES.dependencies.keys():
        extensions.update(REGISTRY_RULES.dependencies[name][min(minor, MAX_VULKAN_MINOR)])
    structs = sorted({(enable.struct, enable.feature) for enable in selection if enable.struct and enable.feature})
    return HostRequirements(
        vulkan_version=f"1.{minor}",
        features=tuple(sorted({feature for _, feature in structs})),
        extensions=tuple(sorted(extensions)),
        properties=tuple(sorted({condition.property for condition in selection if condition.property})),
        structs=tuple(structs),
    )


def _compute_cost(condition: EnableCondition, selection: Sequence[EnableCondition]) -> tuple[bool, bool, bool]:
    """Prefer a condition that is already selected, then one without a new extension, then one without a feature."""
    adds_extension = bool(condition.extension) and all(condition.extension != other.extension for other in selection)
    return condition not in selection, adds_extension, bool(condition.feature)
