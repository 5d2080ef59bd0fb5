"""Device profiles and host requirements. Features, extensions and limits use their Vulkan names."""

from collections.abc import Callable

from msgspec import Struct

from rgpu_core.spirv.targets import Target, Version

# Returns the Vulkan Profiles JSON of the local GPU. The caller supplies it, because the query starts a driver.
type LocalProfileQuery = Callable[[], bytes]


class DeviceProfile(Struct, frozen=True, kw_only=True):
    """The shader-related features and limits of a GPU, or those common to a class of GPUs."""

    name: str
    description: str = ""
    api_version: Version
    features: frozenset[str] = frozenset()
    extensions: frozenset[str] = frozenset()
    # The boolean properties that are true, and flags such as `VK_SUBGROUP_FEATURE_VOTE`.
    properties: frozenset[str] = frozenset()
    # Such as "COMPUTE" and "FRAGMENT".
    subgroup_stages: frozenset[str] = frozenset()
    # An array-valued limit has a key per element, as in `maxComputeWorkGroupSize[0]`.
    # A negative limit, such as `minTexelOffset`, is stored as its magnitude, so that a higher value is always better.
    limits: dict[str, int] = {}
    # Whether modules are translated by wgpu, which accepts a subset of Vulkan's SPIR-V.
    uses_wgpu: bool = False

    @property
    def vulkan_minor(self) -> int:
        _, minor = self.api_version
        return minor


class HostRequirements(Struct, frozen=True, kw_only=True):
    """The version, features and extensions that a host must request when it creates its device."""

    # Such as "1.2".
    vulkan_version: str = "1.0"
    features: tuple[str, ...] = ()
    # Device extensions, including their dependencies.
    extensions: tuple[str, ...] = ()
    # Properties can only be checked, not enabled.
    properties: tuple[str, ...] = ()
    # Pairs of struct name and feature name, for this Vulkan version.
    structs: tuple[tuple[str, str], ...] = ()


class Incompatibility(Struct, frozen=True):
    """One reason why a module does not run on a device."""

    message: str
    # The SPIR-V version, capability, extension or feature that the device lacks. None for a limit or a construct.
    subject: str | None = None
    entry_point: str | None = None
    hint: str | None = None


class DeviceCompatibility(Struct, frozen=True, kw_only=True):
    device: str
    runs: bool
    # A message for each incompatibility.
    reasons: tuple[str, ...] = ()
    # Specific to this device, because devices provide a feature through different extensions.
    requires: HostRequirements = HostRequirements()


class DeviceSettings(Struct, frozen=True, kw_only=True):
    """The link settings that a device profile implies."""

    target: Target
    # Everything that the device supports, by SPIR-V name.
    capabilities: frozenset[str]
    extensions: frozenset[str]
    # For integer widths that the device does not support.
    polyfills: frozenset[str]
    # For widths that it supports in arithmetic but not in buffers. Applied only if the module stores that width.
    fallback_polyfills: frozenset[str]
    lower_memory_model: bool
    wide_instructions: bool
    lower_for_webgpu: bool
