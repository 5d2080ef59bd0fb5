"""The order of the link passes, from a pruned module to the final output."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import BuildError
from rgpu_core.link.analysis.instructions import filter_by_opcode
from rgpu_core.link.analysis.reachability import Reachability
from rgpu_core.link.analysis.source_locator import SourceLocator
from rgpu_core.link.capabilities.declare import DeclarationResult, declare_capabilities
from rgpu_core.link.capabilities.uses import create_capability_error
from rgpu_core.link.config import LinkConfig
from rgpu_core.link.model import LinkedEntryPoint, LinkedModule
from rgpu_core.link.passes.constant_folding_guard import guard_operands, remove_operand_guards
from rgpu_core.link.passes.convert_buffer_blocks import convert_buffer_blocks
from rgpu_core.link.passes.downgrade import downgrade_instructions
from rgpu_core.link.passes.lower_memory_model import lower_memory_model, require_lowerable_types
from rgpu_core.link.passes.mark_volatile_built_ins import has_volatile_input, mark_volatile_built_ins
from rgpu_core.link.passes.prune import prune_module
from rgpu_core.link.passes.set_version import set_version
from rgpu_core.link.passes.split_wide_prints import split_wide_prints
from rgpu_core.link.passes.unwrap_texel_buffers import unwrap_texel_buffers
from rgpu_core.link.passes.update_non_uniform import update_non_uniform
from rgpu_core.link.progress import LinkProgress
from rgpu_core.link.spirv_tools import LEGALIZATION_OPTION, requires_split_validation, run_optimizer, validate_module
from rgpu_core.spirv.grammar import Op, get_enumerant_name
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.operands import decode_string
from rgpu_core.toolchain.model import SpirvTools
lazy from rgpu_core.link.passes.adapt_to_wgsl import adapt_to_wgsl
lazy from rgpu_core.link.passes.defer_early_exits import defer_early_exits
lazy from rgpu_core.link.passes.expand_instructions import expand_instructions
lazy from rgpu_core.link.passes.hide_constants import hide_constants
lazy from rgpu_core.link.polyfill.lower import apply_polyfills
lazy from rgpu_core.link.wgsl import translate_to_wgsl

# In order. A pass returns `index.module` if it has nothing to change, and may leave unused declarations behind.
# Capabilities are inferred from the result. Passes before `set_version` see the input's SPIR-V version.
RETARGET_PASSES: tuple[Callable[[ModuleIndex, LinkConfig], Module], ...] = (
    update_non_uniform,
    split_wide_prints,
    lower_memory_model,
    convert_buffer_blocks,
    unwrap_texel_buffers,
    downgrade_instructions,
    set_version,
    mark_volatile_built_ins,
)


class InvalidModuleError(BuildError):
    """spirv-val rejected the module. `validation_diagnosis` determines the cause."""


def retarget_module(index: ModuleIndex, config: LinkConfig) -> ModuleIndex:
    for run_pass in RETARGET_PASSES:
        if (module := run_pass(index, config)) is not index.module:
            index = ModuleIndex(module)
    return index


def prune_for_config(reachability: Reachability, entry_points: Sequence[EntryPoint], config: LinkConfig) -> Module:
    preserve_interface, preserve_bindings = config.policy.preserve_interface, config.options.preserve_bindings
    keep_interface, keep_bindings = preserve_interface or preserve_bindings, preserve_interface and preserve_bindings
    return prune_module(reachability, entry_points, keep_interface=keep_interface, keep_bindings=keep_bindings)


class LinkPipeline(Struct, frozen=True):
    config: LinkConfig
    progress: LinkProgress
    tools: SpirvTools | None = None
    naga_path: Path | None = None

    def run_passes(self, pruned_module: Module, repair_notes: Iterable[str], cache_key: str) -> LinkedModule:
        """Transform, optimize, validate and translate `pruned_module`."""
        config, job = self.config, self.progress.job
        module, capability_notes = self.transform_module(pruned_module)
        notes = [*repair_notes, *capability_notes]
        should_optimize = config.options.optimise and config.opt_level != "0"
        if should_optimize and config.policy.preserve_volatile_loads and has_volatile_input(ModuleIndex(pruned_module)):
            should_optimize = False
            notes.append("the module is not optimized: spirv-opt would merge its volatile or coherent loads")
        optimized_module = self._optimize_module(module, notes) if should_optimize else None
        module = self.finalize_module(optimized_module or module)
        self._validate_module(module)
        entry_points = tuple(
            LinkedEntryPoint(decode_string(name), get_enumerant_name("ExecutionModel", model))
            for _, model, _, *name in filter_by_opcode(module.instructions, Op.EntryPoint)
        )
        linked_module = LinkedModule(
            data=module.to_bytes(),
            target=config.target,
            entry_points=entry_points,
            optimized=optimized_module is not None,
            validated=self.tools is not None and config.options.validate,
            notes=tuple(notes),
            # If the optimizer was skipped or failed, the next link must run it again.
            cache_key=cache_key if optimized_module or not should_optimize else None,
        )
        if self.naga_path is None:
            return linked_module
        with self.progress.track_pass("translate"):
            return translate_to_wgsl(linked_module, self.naga_path, job)

    def transform_module(self, module: Module) -> tuple[Module, list[str]]:
        """Retarget, apply polyfills and declare capabilities. Return the result and notes about added capabilities.

        A BuildError has a source location if `module` has debug information.
        """
        config, options, polyfills = self.config, self.config.options, self.config.options.polyfills
        # Not part of the pass, because `retarget_module` also runs on modules with unselected entry points.
        require_lowerable_types(module, config)
        with self.progress.track_pass("retarget"):
            index = retarget_module(ModuleIndex(module), config)
        integer_types = filter_by_opcode(index.sections.globals, Op.TypeInt)
        has_polyfilled_type = any(f"int{width}" in polyfills for _, _, width, *_ in integer_types)
        # The polyfills assume valid input. For WebGPU, they also repack buffers whose layout is invalid.
        if has_polyfilled_type and self.tools and options.validate and config.policy.trust_input:
            validator = (LEGALIZATION_OPTION, *(["skip-block-layout"] if config.is_webgpu else options.validator))
            input_pipeline = replace(self, config=replace(config, options=replace(options, validator=validator)))
            input_pipeline._validate_module(self._declare_capabilities(index, module).module)
        if has_polyfilled_type or config.is_webgpu:
            with self.progress.track_pass("polyfill"):
                lowered_module = apply_polyfills(
                    index,
                    polyfills,
                    wide_instructions=options.wide_instructions,
                    base_module=config.rust_module,
                    wgsl_layout=config.is_webgpu,
                )
                index = index if lowered_module is index.module else ModuleIndex(lowered_module)
        if config.is_webgpu:
            with self.progress.track_pass("webgpu"):
                index = ModuleIndex(defer_early_exits(ModuleIndex(adapt_to_wgsl(index)), config))
        result = self._declare_capabilities(index, module)
        if result.disallowed or result.resolution.unsupported:
            locator = SourceLocator(result.input_index, config.rust_module)
            raise create_capability_error(result, config.target, options, locator)
        return result.module, [
            f"added {name}, which was not requested: Vulkan requires it for {requirements[0].cause}"
            for name, requirements in result.added.items()
        ]

    def finalize_module(self, module: Module) -> Module:
        """Run the passes that spirv-opt would undo."""
        if not self.config.is_webgpu:
            return module
        with self.progress.track_pass("webgpu"):
            index = ModuleIndex(hide_constants(ModuleIndex(expand_instructions(ModuleIndex(module)))))
            return module if index.module is module else self._trim_module(index)

    def _trim_module(self, index: ModuleIndex) -> Module:
        keep_bindings = self.config.options.preserve_bindings
        module = prune_module(Reachability(index), index.entry_points, keep_interface=True, keep_bindings=keep_bindings)
        return declare_capabilities(ModuleIndex(module), self.config.capability_policy).module

    def _declare_capabilities(self, index: ModuleIndex, pruned_module: Module) -> DeclarationResult:
        with self.progress.track_pass("declare"):
            if index.module is not pruned_module:
                index = ModuleIndex(prune_for_config(Reachability(index), index.entry_points, self.config))
            return declare_capabilities(index, self.config.capability_policy)

    def _optimize_module(self, module: Module, notes: list[str]) -> Module | None:
        """Return None if the optimizer is unavailable, skipped or fails. A failure is appended to `notes`."""
        config, options, job = self.config, self.config.options, self.progress.job
        if self.tools is None or job.optimizer_skipped:
            return None
        # The optimizer can turn an invalid module into a valid but incorrect one, so its input is validated too.
        if is_input_validated := requires_split_validation(module):
            self._validate_module(module)
        with self.progress.track_pass("optimise"):
            is_unrepaired = config.policy.repair_miscompilations and not options.repair
            guarded_module, guard_ids = guard_operands(ModuleIndex(module), fold_widenings=is_unrepaired)
            validate_input = options.validate and not is_input_validated
            result = run_optimizer(guarded_module, config, self.tools, job, validate_input=validate_input)
        if not result.ok:
            if not job.optimizer_skipped:
                reason = result.stderr_text.strip().partition("\n")[0] or result.exit_description
                notes.append(f"the module is not optimized: spirv-opt failed: {reason}")
            return None
        # The optimizer may have removed the last use of a type, and therefore of a capability.
        with self.progress.track_pass("trim"):
            index = ModuleIndex(remove_operand_guards(Module.from_bytes(result.stdout, module.name), guard_ids))
            return self._trim_module(index)

    def _validate_module(self, module: Module) -> None:
        if self.tools and self.config.options.validate:
            with self.progress.track_pass("validate"):
                if failure := validate_module(module, self.config, self.tools, self.progress.job):
                    raise InvalidModuleError(failure.message)
