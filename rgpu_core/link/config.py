"""A variant's link options, resolved against the input module and its origin."""

import os

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.compile.model import BaseModule
from rgpu_core.link.capabilities.resolution import CapabilityPolicy, create_policy
from rgpu_core.settings.model import LinkOptions, MetadataLevel
from rgpu_core.spirv.grammar import MemoryModel
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.targets import Target, Version
from rgpu_core.toolchain.model import SpirvTools


class LinkPolicy(Struct, frozen=True):
    """The behavior that depends on the module's origin."""

    # Skip the checks for malformed input, and report an invalid module as a compiler bug. Only trusted input is
    # validated before the polyfills: glslang emits wide operations that are valid only after them.
    trust_input: bool = False
    # Apply the repairs and correct the NonUniform decorations. In other modules, the same patterns may be intended.
    repair_miscompilations: bool = False
    # Lower to the target's memory model, even in a module compiled for that target: spirv-std uses Vulkan's scopes.
    use_target_memory_model: bool = False
    # rust-gpu removes unused interface variables. Elsewhere they may have an effect, as SampleId has.
    preserve_interface: bool = False
    # Skip spirv-opt if it would merge volatile or coherent loads.
    preserve_volatile_loads: bool = False


_RUST_GPU_POLICY = LinkPolicy(trust_input=True, repair_miscompilations=True, use_target_memory_model=True)
# For a rule's output or a file, which may come from any compiler.
_GENERIC_POLICY = LinkPolicy(preserve_interface=True, preserve_volatile_loads=True)


class LinkConfig(Struct, frozen=True, kw_only=True):
    options: LinkOptions
    policy: LinkPolicy
    # None unless rust-gpu produced the module.
    rust_module: BaseModule | None
    target: Target
    version: Version
    # The `--target-env` of spirv-opt and spirv-val.
    target_env: str
    # The memory model to lower to. None keeps the module's.
    memory_model: int | None
    metadata: MetadataLevel
    opt_level: str
    capability_policy: CapabilityPolicy

    @property
    def is_webgpu(self) -> bool:
        return self.options.lower_for_webgpu or self.target.family == "naga"

    def encode_cache_key(self, tools: SpirvTools | None) -> bytes:
        """Encode everything that determines the result for a pruned and stripped module."""
        fields = (replace(self, rust_module=None), tools)
        return msgspec.msgpack.encode(fields, order="deterministic", enc_hook=os.fsencode)


def resolve_link_config(options: LinkOptions, index: ModuleIndex, base_module: BaseModule | None) -> LinkConfig:
    rust_module = base_module if base_module and base_module.origin == "rust-gpu" else None
    policy = _RUST_GPU_POLICY if rust_module else _GENERIC_POLICY
    target = options.target or index.inferred_target
    is_custom = target.family == "custom"
    _, minor_version = version = index.module.version if is_custom else target.spirv_version
    memory_model = None
    if index.memory_model == MemoryModel.Vulkan and options.lower_memory_model:
        memory_model = MemoryModel.GLSL450
    elif policy.use_target_memory_model and not is_custom and target.memory_model != "Vulkan":
        memory_model = getattr(MemoryModel, target.memory_model)
    return LinkConfig(
        options=options,
        policy=policy,
        rust_module=rust_module,
        target=target,
        version=version,
        target_env=f"spv1.{minor_version}" if is_custom else target.validator_env,
        memory_model=memory_model,
        metadata="full" if rust_module and rust_module.debuginfo and options.metadata == "none" else options.metadata,
        opt_level=rust_module.opt_level if rust_module else "3",
        capability_policy=create_policy(options, index, rust_module),
    )
