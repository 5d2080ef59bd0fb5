"""Links the compile results of each variant and collects them into a `VariantBuild`."""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import BuildError, Failure, InputError, create_file_error, suggest_name
from rgpu_core.base.inputs import InputSet
from rgpu_core.base.job import Job
from rgpu_core.build.link_cache import LinkCacheEntry, LinkResult
from rgpu_core.build.plan import VariantPlan
from rgpu_core.build.results import VariantBuild
from rgpu_core.compile.model import Asset, BaseModule, CompileUnit, RuleUnit, UnitResult, UnitResults
from rgpu_core.link.model import CapabilityUse
lazy from rgpu_core.build.parsed_module import ParsedModule, parse_base_module
lazy from rgpu_core.compile.rules.sources import is_source_selected
lazy from rgpu_core.link.selection import is_entry_point_selected

_MAX_PARSED_MODULES = 4


class VariantLinker:
    """Keeps the most recently used base modules parsed, so that a picker's links skip the parse."""

    def __init__(self) -> None:
        self._parsed_modules: OrderedDict[str, ParsedModule] = OrderedDict()
        self._lock = threading.Lock()

    def link_variants(
        self, plans: Sequence[VariantPlan], results: Sequence[UnitResults], job: Job
    ) -> list[VariantBuild]:
        """`results` has the compile results of each of `plans`."""
        entries = [list(self._list_entries(*pair, job)) for pair in zip(plans, results, strict=True)]
        link_results = {entry: result for group in entries for entry in group if (result := entry.load_result())}
        misses = [entry for group in entries for entry in group if entry not in link_results]
        link_results.update(zip(misses, job.map(lambda entry: self._link(entry, job), misses), strict=True))
        return [
            _collect_build(plan, list(unit_results.values()), [link_results[entry] for entry in group])
            for plan, unit_results, group in zip(plans, results, entries, strict=True)
        ]

    def parse_module(self, base_module: BaseModule) -> ParsedModule:
        with self._lock:
            parsed_module = self._parsed_modules.pop(base_module.digest, None)
            if parsed_module is None or parsed_module.base_module != base_module:
                parsed_module = parse_base_module(base_module)
            self._parsed_modules[base_module.digest] = parsed_module
            if len(self._parsed_modules) > _MAX_PARSED_MODULES:
                self._parsed_modules.popitem(last=False)
            return parsed_module

    def _list_entries(self, plan: VariantPlan, results: UnitResults, job: Job) -> Iterator[LinkCacheEntry]:
        options = plan.variant.link
        has_shared_globs = options.entry_points and plan.settings.rules
        globs_by_unit = self._distribute_globs(plan, results) if has_shared_globs else None
        for unit, result in results.items():
            if isinstance(result.output, BaseModule) and (globs_by_unit is None or unit in globs_by_unit):
                unit_options = replace(options, entry_points=globs_by_unit[unit]) if globs_by_unit else options
                yield LinkCacheEntry(plan, result.output, unit_options, result.spirv_tools, job.context)

    def _distribute_globs(self, plan: VariantPlan, results: UnitResults) -> dict[CompileUnit, tuple[str, ...]]:
        """Return the selected units with the globs that match in each. Every glob must match in at least one."""
        globs, unmatched_globs = plan.variant.link.entry_points, set(plan.variant.link.entry_points)
        globs_by_unit: dict[CompileUnit, tuple[str, ...]] = {}
        candidates: list[str] = []
        for unit, result in results.items():
            if isinstance(result.output, BaseModule):
                names = [entry.name for entry in self.parse_module(result.output).linker.index.entry_points]
                candidates += names
                if matches := [glob for glob in globs if any(is_entry_point_selected(name, [glob]) for name in names)]:
                    globs_by_unit[unit] = tuple(matches)
                    unmatched_globs.difference_update(matches)
            if isinstance(unit, RuleUnit):
                candidates.append(unit.source.name)
                if matches := [glob for glob in globs if is_source_selected(unit.source, glob)]:
                    # A glob that matches the source's name selects all its entry points.
                    globs_by_unit[unit] = ()
                    unmatched_globs.difference_update(matches)
        if unmatched_globs and not any(isinstance(result.output, Failure) for result in results.values()):
            glob = min(unmatched_globs, key=globs.index)
            message = f"no entry point and no source matches `{glob}`"
            raise create_file_error(plan.crate.manifest_path, message, suggest_name(glob, candidates))
        return globs_by_unit

    def _link(self, entry: LinkCacheEntry, job: Job) -> LinkResult:
        crate, subject, start_time = entry.plan.crate, entry.plan.subject, time.perf_counter()
        needs: tuple[CapabilityUse, ...] = ()
        try:
            with job.report_stage("link", subject):
                parsed_module = self.parse_module(entry.base_module)
                needs = parsed_module.linker.find_capability_uses(entry.options)
                name, previous = crate.lib_name or crate.name, entry.load_previous_modules()
                result = LinkResult(parsed_module.link(entry.options, name, entry.tools, job, subject, previous), needs)
        except BuildError as error:
            # Not cached: the cause can be transient, such as a killed tool.
            result = LinkResult((), needs, replace(error.failure, message=f"{subject}: {error.message}"))
        except InputError as error:
            raise create_file_error(crate.manifest_path, error.message, error.hint) from error
        else:
            entry.save_result(result)
        return replace(result, seconds=time.perf_counter() - start_time)


def _collect_build(plan: VariantPlan, unit_results: list[UnitResult], link_results: list[LinkResult]) -> VariantBuild:
    outputs = [result.output for result in unit_results]
    modules = tuple(module for result in link_results for module in result.modules)
    link_failures = [result.failure for result in link_results if result.failure]
    notes = dict.fromkeys(note for module in modules for note in module.linked.notes)
    link_diagnostics = [Diagnostic(level="note", message=note) for note in notes]
    link_diagnostics += (diagnostic for failure in link_failures for diagnostic in failure.diagnostics)
    # A directory that contains the crate can also contain the build's output.
    globs = tuple(plan.list_globs())
    directories = (path for path, _ in globs if Path(path).is_dir() and not plan.crate.path.is_relative_to(path))
    diagnostics = [diagnostic for result in unit_results for diagnostic in result.diagnostics]
    return VariantBuild(
        plan=plan,
        modules=modules,
        assets=tuple(output for output in outputs if isinstance(output, Asset)),
        needs=tuple(use for result in link_results for use in result.needs),
        diagnostics=(*diagnostics, *map(plan.label_diagnostic, link_diagnostics)),
        failures=(*(output for output in outputs if isinstance(output, Failure)), *link_failures),
        base_modules=tuple(output for output in outputs if isinstance(output, BaseModule)),
        inputs=InputSet(directories=tuple(directories), globs=globs).union(*(result.inputs for result in unit_results)),
        tools=next((result.spirv_tools for result in unit_results if result.spirv_tools), None),
        link_seconds=sum(result.seconds for result in link_results),
    )
