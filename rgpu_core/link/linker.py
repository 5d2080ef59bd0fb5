"""Links any number of variants from one module, which is parsed and analyzed once."""

import contextlib
import threading
from collections.abc import Iterable, Sequence

from rgpu_core.base.errors import BuildError, RgpuError
from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.compile.model import BaseModule
from rgpu_core.link.analysis.reachability import Reachability
from rgpu_core.link.analysis.source_locator import SourceLocator
from rgpu_core.link.capabilities.uses import find_capability_uses
from rgpu_core.link.config import LinkConfig, resolve_link_config
from rgpu_core.link.model import CapabilityUse, LinkedModule
from rgpu_core.link.passes.renumber_ids import renumber_ids
from rgpu_core.link.passes.strip_debug_info import strip_debug_info
from rgpu_core.link.pipeline import InvalidModuleError, LinkPipeline, prune_for_config, retarget_module
from rgpu_core.link.progress import LinkProgress
from rgpu_core.link.repair.apply import RepairResult, repair_module
from rgpu_core.link.selection import filter_entry_points, select_entry_points
from rgpu_core.settings.model import LinkOptions, MetadataLevel
from rgpu_core.spirv.grammar import CAPABILITIES
from rgpu_core.spirv.index import EntryPoint, ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.types import require_finite_types
from rgpu_core.toolchain.model import SpirvTools
lazy from rgpu_core.link.validation_diagnosis import diagnose_generated_code, diagnose_input
lazy from rgpu_core.toolchain.naga import ensure_naga


class Linker:
    """Thread-safe. `name` identifies the module in messages.

    The origin of `base_module` determines the link policy. Without `base_module`, the origin is a file.
    """

    def __init__(self, data: bytes, name: str, base_module: BaseModule | None = None) -> None:
        self.module = Module.from_bytes(data, name)
        self.index = ModuleIndex(self.module)
        self._base_module = base_module
        self._lock = threading.RLock()
        self._repair_result: RepairResult | None = None
        self._reachability_cache: dict[tuple[MetadataLevel, bool], Reachability] = {}
        self._uses_cache: dict[object, tuple[CapabilityUse, ...]] = {}

    def find_capability_uses(self, options: LinkOptions) -> tuple[CapabilityUse, ...]:
        """Return what the selected entry points require before any polyfill, whether it is allowed or not."""
        config = resolve_link_config(options, self.index, self._base_module)
        key = (config.version, config.memory_model, config.capability_policy, options.entry_points, options.repair)
        if key not in self._uses_cache:
            entry_points = filter_entry_points(self.index.entry_points, options.entry_points)
            locator = SourceLocator(retarget_module(self.index, config), config.rust_module)
            self._uses_cache[key] = tuple(find_capability_uses(locator, entry_points, config.capability_policy))
        return self._uses_cache[key]

    def link(
        self,
        options: LinkOptions,
        tools: SpirvTools | None,
        job: Job,
        subject: str | None = None,
        previous_modules: Iterable[LinkedModule] = (),
    ) -> tuple[LinkedModule, ...]:
        """Return one module, or one per entry point. Without `tools`, they are neither optimized nor validated.

        A module in `previous_modules`, which may come from another base module, is reused if its input is unchanged.
        """
        self.index.require_rewritable()
        config = resolve_link_config(options, self.index, self._base_module)
        self._require_linkable(config)
        subject = subject or self.module.name
        selected_entries = select_entry_points(self.index.entry_points, options.entry_points, subject)
        groups = [[entry_point] for entry_point in selected_entries] if options.multimodule else [selected_entries]
        progress = LinkProgress(job, subject, len(groups))
        naga_path = ensure_naga(job) if config.target.family == "naga" else None
        pipeline = LinkPipeline(config, progress, tools, naga_path)
        config_key = config.encode_cache_key(tools)
        reusable_modules = {module.cache_key: module for module in previous_modules}

        with progress.track_pass("repair"):
            repair_result = self._get_repair_result(config)

        def link_group(group: Sequence[EntryPoint]) -> LinkedModule:
            with progress.track_pass("prune"):
                module = renumber_ids(ModuleIndex(self._extract_module(group, config, config.metadata)))
                notes = repair_result.get_notes(group) if repair_result else ()
                cache_key = compute_digest(module.to_bytes(), config_key, str(naga_path), *notes)
            try:
                linked_module = reusable_modules.get(cache_key) or pipeline.run_passes(module, notes, cache_key)
            except BuildError as error:
                raise _GroupError(group, error) from error
            progress.report_module_finished(group[0].name)
            return linked_module

        try:
            modules = job.map(link_group, groups)
        except _GroupError as group_error:
            raise self._diagnose_error(group_error, selected_entries, pipeline) from None
        progress.report_durations()
        return tuple(modules)

    def create_locator(self, options: LinkOptions, job: Job) -> SourceLocator:
        """Return a locator for the selected entry points after all passes, but unoptimized and with source lines."""
        config = resolve_link_config(options, self.index, self._base_module)
        pipeline = LinkPipeline(config, LinkProgress(job))
        entry_points = filter_entry_points(self.index.entry_points, options.entry_points)
        module, _ = pipeline.transform_module(self._extract_module(entry_points, config, "full"))
        return SourceLocator(ModuleIndex(pipeline.finalize_module(module)), config.rust_module)

    def _require_linkable(self, config: LinkConfig) -> None:
        index = self.index
        if not config.policy.trust_input:
            require_finite_types(index)
            if unknown := [capability for capability in index.capabilities if capability not in CAPABILITIES]:
                raise index.create_error(f"unknown capability {unknown[0]}: it is not in the bundled SPIR-V grammar")
            if "Kernel" in index.capabilities:
                raise index.create_error("cannot link an OpenCL kernel (the module declares the Kernel capability)")
            if "GraphARM" in index.capabilities:
                raise index.create_error("cannot link a module that has a graph (it declares the GraphARM capability)")
            if not index.entry_points:
                raise index.create_error("the module has no entry point, so the output would be empty")
        elif not index.entry_points:
            raise BuildError("the crate has no entry point", hint="mark a public function, as in `#[spirv(fragment)]`")

    def _get_repair_result(self, config: LinkConfig) -> RepairResult | None:
        if not (config.policy.repair_miscompilations and config.options.repair):
            return None
        overflow_checks = bool(config.rust_module and config.rust_module.overflow_checks)
        with self._lock:
            self._repair_result = self._repair_result or repair_module(self.index, overflow_checks=overflow_checks)
        return self._repair_result

    def _extract_module(self, group: Sequence[EntryPoint], config: LinkConfig, metadata: MetadataLevel) -> Module:
        """Repair, strip and prune the module. The first two results are shared by all variants."""
        repair_result = self._get_repair_result(config)
        key = metadata, repair_result is not None
        with self._lock:
            if key not in self._reachability_cache:
                index = repair_result.index if repair_result else self.index
                stripped_index = index if metadata == "full" else ModuleIndex(strip_debug_info(index, metadata))
                self._reachability_cache[key] = Reachability(stripped_index)
        return prune_for_config(self._reachability_cache[key], group, config)

    def _diagnose_error(self, failed: _GroupError, selected: Sequence[EntryPoint], pipeline: LinkPipeline) -> RgpuError:
        """Reproduce the error with debug information, which a link strips for speed, to get its source location."""
        group, error, config, job = failed.group, failed.error, pipeline.config, pipeline.progress.job
        is_invalid = isinstance(error, InvalidModuleError)
        if (tools := pipeline.tools) and (is_invalid or (config.policy.trust_input and config.options.polyfills)):
            debug_module = self._extract_module(group, config, "full")
            # An error about a feature that the target lacks is reported below.
            with contextlib.suppress(BuildError):
                if input_error := diagnose_input(debug_module, self.index, config, tools, job):
                    return input_error
                if is_invalid:
                    return diagnose_generated_code(debug_module, error.message, config, tools, job)
        # All selected entry points are tried first, so that one error covers every module.
        for entry_points in (selected, group):
            try:
                debug_module = self._extract_module(entry_points, config, "full")
                LinkPipeline(config, LinkProgress(job)).transform_module(debug_module)
            except BuildError as located_error:
                return located_error
        return error


class _GroupError(Exception):
    def __init__(self, group: Sequence[EntryPoint], error: BuildError) -> None:
        self.group = group
        self.error = error
