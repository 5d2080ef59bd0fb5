"""Finds the cause of a validation failure by validating simpler variants of the module.

`debug_module` is the pruned module with its debug information.
"""

from msgspec.structs import replace

from rgpu_core.base.errors import BuildError, RgpuError
from rgpu_core.base.job import Job
from rgpu_core.compile.explanations.explain import convert_explanations
from rgpu_core.link.analysis.source_locator import SourceLocator, create_site_diagnostic
from rgpu_core.link.buffer_layout_errors import explain_buffer_layout
from rgpu_core.link.capabilities.accidental_types import find_user_sources
from rgpu_core.link.config import LinkConfig, resolve_link_config
from rgpu_core.link.pipeline import LinkPipeline
from rgpu_core.link.progress import LinkProgress
from rgpu_core.link.spirv_tools import ValidationFailure, validate_module
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.toolchain.model import SpirvTools

_COMPILER_HINT = "the compiler's output is invalid before any link pass; rewrite the expression on this line"
# The validator options that permit more layouts, most widely supported first, with the device feature that each needs.
_LAYOUT_OPTIONS = (
    ("relax-block-layout", "VK_KHR_relaxed_block_layout"),
    ("uniform-buffer-standard-layout", "uniformBufferStandardLayout"),
    ("scalar-block-layout", "scalarBlockLayout"),
)


def diagnose_input(
    debug_module: Module, input_index: ModuleIndex, config: LinkConfig, tools: SpirvTools, job: Job
) -> RgpuError | None:
    """Return an error if the variant is invalid even without polyfills and optimization."""
    options = replace(config.options, polyfills=frozenset(), auto=True)
    native_config = resolve_link_config(options, input_index, config.rust_module)
    module, failure = _validate_debug_module(debug_module, native_config, tools, job)
    if failure is None:
        return None
    if "layout rules" in failure.message:
        return _create_layout_error(module, failure, native_config, tools, job)
    options = replace(options, target=None, lower_memory_model=False)
    input_config = resolve_link_config(options, input_index, config.rust_module)
    if config.policy.trust_input:
        _, input_failure = _validate_debug_module(debug_module, input_config, tools, job)
        if input_failure:
            return _create_error("rust-gpu produced invalid SPIR-V", _COMPILER_HINT, module, failure, config)
    elif input_failure := validate_module(input_index.module, input_config, tools, job):
        return input_index.create_error(f"not valid for {input_config.target}: {input_failure.message}")
    summary = f"the module cannot be linked for {config.target}"
    return _create_error(summary, f"it is valid for {input_config.target}", module, failure, config)


def diagnose_generated_code(
    debug_module: Module, validator_message: str, config: LinkConfig, tools: SpirvTools, job: Job
) -> BuildError:
    """Attribute `validator_message` to a polyfill or to the optimizer, for a variant that is valid without both."""
    module, failure = _validate_debug_module(debug_module, config, tools, job)
    if failure is None:
        return BuildError(f"spirv-opt made a valid module invalid: {validator_message}", hint="pass `--no-optimise`")
    return _create_error("a polyfill made the module invalid", "this is a bug in rgpu-tui", module, failure, config)


def _create_layout_error(
    module: Module, failure: ValidationFailure, config: LinkConfig, tools: SpirvTools, job: Job
) -> BuildError:
    """The hint names an option only if the module is valid with it."""
    hint = None
    for name, feature in _LAYOUT_OPTIONS:
        options = replace(config.options, validator=(*config.options.validator, name))
        if not validate_module(module, replace(config, options=options), tools, job):
            hint = f"change the layout, or pass `--{name}` if the host enables `{feature}`"
            break
    error = _create_error("a buffer's layout violates Vulkan's rules", hint, module, failure, config)
    sources = find_user_sources(config.rust_module) if config.rust_module else None
    if sources and (
        explanation := explain_buffer_layout(failure.message, ModuleIndex(module), error.location, sources)
    ):
        diagnostic = convert_explanations([explanation], sources)
        return BuildError(error.message, hint=hint, location=diagnostic.location, diagnostics=[diagnostic])
    return error


def _validate_debug_module(
    debug_module: Module, config: LinkConfig, tools: SpirvTools, job: Job
) -> tuple[Module, ValidationFailure | None]:
    module, _ = LinkPipeline(config, LinkProgress(job)).transform_module(debug_module)
    return module, validate_module(module, config, tools, job)


def _create_error(
    summary: str, hint: str | None, module: Module, failure: ValidationFailure, config: LinkConfig
) -> BuildError:
    locator = SourceLocator(ModuleIndex(module), config.rust_module)
    targets = [failure.instruction] if failure.instruction else []
    sites = (locator.find_site(entry_point, targets) for entry_point in locator.index.entry_points)
    first_line, *details = failure.message.splitlines()
    notes = [f"note: {line.strip()}" for line in details if line.strip()]
    diagnostic = create_site_diagnostic(next(filter(None, sites), None), f"{summary}: {first_line}", notes)
    return BuildError(summary, hint=hint, location=diagnostic.location, diagnostics=[diagnostic])
