"""The policy for what a variant may declare, and the selection among alternative capabilities and extensions."""

from collections.abc import Iterable, Sequence, Set

from msgspec import Struct

from rgpu_core.compile.model import BaseModule
from rgpu_core.link.capabilities.inference import RequirementInference
from rgpu_core.link.capabilities.requirement import Requirement
from rgpu_core.settings.model import POLYFILLS, LinkOptions
from rgpu_core.spirv.grammar import CAPABILITIES, expand_implied_capabilities
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.targets import Version

OPENCL_CAPABILITIES = ("Kernel", "Addresses")
# These have an alternative that is core in Vulkan or that more devices support.
_FALLBACK_CAPABILITIES = ("SubgroupBallotKHR", "VariablePointers")
# With these, ordinary instructions accept operands that the inference rules do not cover.
_UNMODELED_CAPABILITIES = ("UntypedPointersKHR", "DescriptorHeapEXT", "CooperativeMatrixKHR", "LongVectorEXT")


class CapabilityResolution(Struct):
    """Maps every selected name to the requirements that it satisfies, strongest first."""

    capabilities: dict[str, list[Requirement]] = {}
    extensions: dict[str, list[Requirement]] = {}
    # The requirements that the SPIR-V version cannot satisfy.
    unsupported: list[Requirement] = []

    def select_capability(self, requirement: Requirement, version: Version, preferred: Set[str]) -> None:
        # Shader implies Matrix, and every linked module has Shader.
        if not requirement.capabilities or not {"Shader", "Matrix"}.isdisjoint(requirement.capabilities):
            return
        names = [CAPABILITIES[name].name for name in requirement.capabilities]
        candidates: Sequence[str] = [name for name in names if _is_available(name, version)]
        if not candidates:
            self.unsupported.append(requirement)
            return
        if len(candidates) > 1:
            implied_names = expand_implied_capabilities(self.capabilities)
            candidates = _narrow_candidates(candidates, self.capabilities.keys(), implied_names, preferred)
        name = min(candidates, key=lambda name: (is_vendor_specific(name), name in _FALLBACK_CAPABILITIES))
        self.capabilities.setdefault(name, []).append(requirement)

    def select_extension(self, requirement: Requirement, names: Sequence[str], preferred: Set[str]) -> None:
        candidates = _narrow_candidates(names, self.extensions.keys(), preferred)
        name = min(candidates, key=lambda name: (is_vendor_specific(name), not name.startswith("SPV_KHR_")))
        self.extensions.setdefault(name, []).append(requirement)


class CapabilityPolicy(Struct, frozen=True, kw_only=True):
    # Extensions, and capabilities with everything that they imply.
    allowed: frozenset[str]
    # Allow everything that is required.
    auto: bool
    # Never allowed. Overrides `allowed` and `auto`.
    polyfilled: frozenset[str]
    # Requested by the user or declared in the code. A name is removed only if it is provably unused.
    requested: frozenset[str]
    # False if inference may be incomplete for the module, in which case all of `requested` is kept.
    trim_unused: bool
    # Declare what the specification requires but the validator does not check.
    add_unchecked: bool
    # Added even if not allowed, because rust-gpu builds without them by dropping what requires them.
    implicit: frozenset[str]

    def is_allowed(self, name: str) -> bool:
        return (self.auto or name in self.allowed) and name not in self.polyfilled

    def resolve_requirements(self, requirements: list[Requirement], version: Version) -> CapabilityResolution:
        preferred_names = self.allowed | expand_implied_capabilities(self.requested)
        return resolve_requirements(requirements, version, preferred_names, add_unchecked=self.add_unchecked)


def create_policy(options: LinkOptions, index: ModuleIndex, rust_module: BaseModule | None) -> CapabilityPolicy:
    capabilities, extensions = frozenset(index.capabilities), frozenset(index.extensions)
    requested_names = declared_names = capabilities | extensions
    allowed_names = (options.capabilities or frozenset()) | (options.extensions or frozenset())
    if rust_module:
        allowed_names |= declared_names - rust_module.injected_features
        requested_names = allowed_names & declared_names
    else:
        allowed_names = allowed_names.union(capabilities if options.capabilities is None else ())
        allowed_names = allowed_names.union(extensions if options.extensions is None else ())
    polyfilled_names = frozenset(POLYFILLS[name] for name in options.polyfills)
    is_modeled = not any(is_vendor_specific(name) or name in _UNMODELED_CAPABILITIES for name in capabilities)
    return CapabilityPolicy(
        # The target or the module determines the memory model, not the user.
        allowed=expand_implied_capabilities({"Shader", "VulkanMemoryModel", *allowed_names}),
        auto=options.auto,
        polyfilled=polyfilled_names,
        requested=requested_names - polyfilled_names,
        trim_unused=rust_module is not None or is_modeled,
        add_unchecked=rust_module is not None or options.auto,
        implicit=frozenset({"ShaderNonUniform"} if rust_module else ()),
    )


def resolve_requirements(
    requirements: Iterable[Requirement], version: Version, preferred: Set[str], *, add_unchecked: bool
) -> CapabilityResolution:
    """Names in `preferred` take precedence over their alternatives.

    Levels below "required" apply only to `preferred` capabilities, unless `add_unchecked` enables "unchecked".
    """
    resolution = CapabilityResolution({"Shader": []})
    levels = ("required", "unchecked") if add_unchecked else ("required",)
    active_requirements = [
        requirement
        for requirement in requirements
        if requirement.level in levels or not preferred.isdisjoint(requirement.capabilities)
    ]
    # A requirement with one candidate goes first, because that capability may satisfy those with several.
    active_requirements.sort(key=lambda requirement: (requirement.level != "required", len(requirement.capabilities)))
    for requirement in active_requirements:
        resolution.select_capability(requirement, version, preferred)
    for name, satisfied_requirements in resolution.capabilities.items():
        entry = CAPABILITIES[name]
        if satisfied_requirements and not _is_core(entry.version, version) and entry.extensions:
            resolution.select_extension(satisfied_requirements[0], entry.extensions, preferred)
    for requirement in active_requirements:
        if requirement.last_version and requirement.last_version < version:
            resolution.unsupported.append(requirement)
        elif not _is_core(requirement.version, version):
            if requirement.extensions:
                resolution.select_extension(requirement, requirement.extensions, preferred)
            elif requirement.version and not requirement.capabilities:
                resolution.unsupported.append(requirement)
    return resolution


def infer_entry_point_capabilities(index: ModuleIndex) -> list[tuple[str, ...]]:
    """Return, for every entry point in order, the capabilities of a module with only that entry point."""
    inference, declared_names = RequirementInference(index), expand_implied_capabilities(index.capabilities)
    resolutions = (
        resolve_requirements(
            inference.infer_entry_point(entry), index.module.version, declared_names, add_unchecked=False
        )
        for entry in index.entry_points
    )
    return [tuple(sort_capabilities(resolution.capabilities)) for resolution in resolutions]


def sort_capabilities(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: CAPABILITIES[name].value)


def is_vendor_specific(name: str) -> bool:
    """The vendor is the suffix of a capability's name, and the second component of an extension's name."""
    if name.startswith("SPV_"):
        return not name.startswith(("SPV_KHR_", "SPV_EXT_", "SPV_GOOGLE_"))
    return name[-2:].isupper() and name[-2:].isalpha() and not name.endswith(("KHR", "EXT"))


def _is_core(first_version: Version | None, version: Version) -> bool:
    return first_version is not None and first_version <= version


def _is_available(capability: str, version: Version) -> bool:
    entry = CAPABILITIES[capability]
    return capability not in OPENCL_CAPABILITIES and bool(entry.extensions or (entry.version or version) <= version)


def _narrow_candidates(names: Sequence[str], *preferences: Set[str]) -> Sequence[str]:
    """Filter `names` by the sets in `preferences`, in order, skipping a set that would leave no name."""
    for preferred_names in preferences:
        names = [name for name in names if name in preferred_names] or names
    return names
