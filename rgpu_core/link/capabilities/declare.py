"""Replaces a module's capability and extension declarations with those that it requires and its policy allows."""

from functools import cache

from msgspec import Struct

from rgpu_core.link.capabilities import code_rules, declaration_rules
from rgpu_core.link.capabilities.inference import RequirementInference
from rgpu_core.link.capabilities.requirement import Requirement
from rgpu_core.link.capabilities.resolution import CapabilityPolicy, CapabilityResolution, sort_capabilities
from rgpu_core.spirv import grammar
from rgpu_core.spirv.builder import ModuleBuilder, encode_capability, encode_extension
from rgpu_core.spirv.grammar import CAPABILITIES, MemoryModel, Op, expand_implied_capabilities
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module

# Only an OpExtInstImport requires these.
_IMPORT_EXTENSIONS = ("SPV_KHR_non_semantic_info", "SPV_AMD_gcn_shader", "SPV_AMD_shader_trinary_minmax")
# These have an effect only in a module with 16-bit types.
_AMD_16_BIT_EXTENSIONS = ("SPV_AMD_gpu_shader_half_float", "SPV_AMD_gpu_shader_int16")
_VULKAN_MEMORY_MODEL_NAMES = {"VulkanMemoryModel", "VulkanMemoryModelDeviceScope", "SPV_KHR_vulkan_memory_model"}


class DeclarationResult(Struct, frozen=True):
    module: Module
    input_index: ModuleIndex
    resolution: CapabilityResolution
    # Required but not allowed.
    disallowed: dict[str, list[Requirement]]
    # Declared although not allowed: rust-gpu builds such code, or only a debug printf requires the name.
    added: dict[str, list[Requirement]]


def declare_capabilities(index: ModuleIndex, policy: CapabilityPolicy) -> DeclarationResult:
    """The module must be pruned, because every instruction in it counts as used."""
    resolution = policy.resolve_requirements(RequirementInference(index).infer_module(), index.module.version)
    disallowed_uses: dict[str, list[Requirement]] = {}
    added_uses: dict[str, list[Requirement]] = {}
    for name, requirements in resolution.capabilities.items():
        if not policy.is_allowed(name):
            is_error = requirements[0].level == "required" and name not in policy.implicit
            (disallowed_uses if is_error else added_uses)[name] = requirements
    for name, requirements in resolution.extensions.items():
        # An extension needs no permission if it accompanies a capability or is only required on older targets.
        standalone = [use for use in requirements if use.version is None and not use.capabilities]
        if standalone and not policy.is_allowed(name):
            disallowed_uses[name] = standalone
        elif requirements[0].instruction[0] == Op.ExtInstImport and not policy.is_allowed(name):
            added_uses[name] = requirements

    retained_names = _find_retained_names(resolution, policy)
    capabilities = {*resolution.capabilities, *(retained_names & CAPABILITIES.keys())}
    extensions = {*resolution.extensions, *(name for name in retained_names if name.startswith("SPV_"))}
    if not capabilities.isdisjoint(("Int16", "Float16")):
        extensions |= policy.requested.intersection(_AMD_16_BIT_EXTENSIONS)
    if index.memory_model != MemoryModel.Vulkan:
        # A lowered module still has these if `trim_unused` is off.
        capabilities -= _VULKAN_MEMORY_MODEL_NAMES - resolution.capabilities.keys()
        extensions -= _VULKAN_MEMORY_MODEL_NAMES - resolution.extensions.keys()
    builder = ModuleBuilder(index)
    builder.sections.capabilities = list(map(encode_capability, sort_capabilities(capabilities)))
    builder.sections.extensions = list(map(encode_extension, sorted(extensions)))
    return DeclarationResult(builder.build_module(), index, resolution, disallowed_uses, added_uses)


def _find_retained_names(resolution: CapabilityResolution, policy: CapabilityPolicy) -> set[str]:
    """Return the requested capabilities and extensions that cannot be proven unused."""
    if not policy.trim_unused:
        return set(policy.requested)
    undecidable_names = policy.requested - _get_decidable_names() - resolution.capabilities.keys()
    unused_names = _get_decidable_names() - expand_implied_capabilities(resolution.capabilities)
    # A capability that implies an unused capability is unused too.
    names = {name for name in undecidable_names if unused_names.isdisjoint(expand_implied_capabilities([name]))}
    extensions = {extension for name in names & CAPABILITIES.keys() for extension in CAPABILITIES[name].extensions}
    return names | (extensions & policy.requested)


@cache
def _get_decidable_names() -> frozenset[str]:
    """Return the capabilities and extensions for which inference finds every use."""
    operand_tables = (table for kind, table in grammar.OPERAND_KINDS.items() if kind != "Capability")
    tables = (grammar.INSTRUCTIONS, grammar.GLSL_INSTRUCTIONS, *operand_tables)
    entries = [entry for table in tables for entry in table.values()]
    names = {CAPABILITIES[name].name for entry in entries for name in entry.capabilities}
    names.update(name for entry in (*entries, *CAPABILITIES.values()) for name in entry.extensions)
    names.update(declaration_rules.DECIDABLE_CAPABILITIES, code_rules.DECIDABLE_CAPABILITIES)
    return frozenset((*names, *_IMPORT_EXTENSIONS, *_AMD_16_BIT_EXTENSIONS))
