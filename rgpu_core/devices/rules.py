"""The Vulkan registry's `<enable>` conditions for each SPIR-V capability and extension."""

from pathlib import Path

import msgspec
from msgspec import Struct

from rgpu_core.devices.model import DeviceProfile


class EnableCondition(Struct, frozen=True, gc=False):
    """A Vulkan version or extension, optionally with a feature or property that it provides."""

    # The minimum Vulkan minor version.
    minor: int = 0
    extension: str | None = None
    feature: str | None = None
    struct: str | None = None
    property: str | None = None

    def is_supported_by(self, device: DeviceProfile) -> bool:
        return (
            self.minor <= device.vulkan_minor
            and (not self.extension or self.extension in device.extensions)
            and (not self.feature or self.feature in device.features)
            and (not self.property or self.property in device.properties)
        )

    def __str__(self) -> str:
        return self.feature or self.property or self.extension or f"Vulkan 1.{self.minor}"


class RegistryRules(Struct, frozen=True):
    """Any condition of a rule is sufficient. A name without a rule is not allowed in Vulkan."""

    capabilities: dict[str, tuple[EnableCondition, ...]]
    extensions: dict[str, tuple[EnableCondition, ...]]
    # Features that correspond to no capability.
    features: dict[str, tuple[EnableCondition, ...]]
    # Maps a device extension to its dependencies, indexed by Vulkan minor version.
    dependencies: dict[str, tuple[tuple[str, ...], ...]]
    # Maps a Vulkan minor version to the features that became mandatory in it.
    mandatory: dict[int, tuple[str, ...]]

    def list_conditions(self) -> list[EnableCondition]:
        tables = (self.capabilities, self.extensions, self.features)
        return [condition for table in tables for conditions in table.values() for condition in conditions]


_RULES_PATH = Path(__file__).parent / "generated" / "rules.json"
REGISTRY_RULES = msgspec.json.decode(_RULES_PATH.read_bytes(), type=RegistryRules)
MAX_VULKAN_MINOR = max(REGISTRY_RULES.mandatory)
