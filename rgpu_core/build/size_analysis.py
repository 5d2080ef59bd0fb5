"""Attributes a built variant's bytes to source lines, and enforces `max-bytes`."""

import glob
from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import replace

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import Failure
from rgpu_core.base.job import Job
from rgpu_core.build.results import VariantBuild
from rgpu_core.build.variant_linker import VariantLinker
lazy from rgpu_core.inspect.sizes import SizeReport, measure_sizes, select_largest_rows, sum_size_reports
lazy from rgpu_core.inspect.source_map import SourceMap
lazy from rgpu_core.spirv.index import ModuleIndex
lazy from rgpu_core.spirv.module import Module

_MAX_MESSAGE_ROWS = 6


def create_source_maps(build: VariantBuild, linker: VariantLinker, job: Job) -> tuple[SourceMap, ...]:
    """Output modules have no line information, so link them again with it and match the instructions."""
    source_maps = []
    for _, group in groupby(build.modules, key=lambda module: module.source):
        modules = list(group)
        base_module = build.get_base_module(modules[0])
        globs = tuple(glob.escape(entry.name) for module in modules for entry in module.linked.entry_points)
        optimize = all(module.linked.optimized for module in modules)
        options = replace(build.variant.link, entry_points=globs, metadata="full", validate=False, optimise=optimize)
        debug_modules = linker.parse_module(base_module).linker.link(options, build.tools, job, build.subject)
        for module, debug_module in zip(modules, debug_modules, strict=True):
            index = ModuleIndex(Module.from_bytes(module.data, module.name))
            debug_index = ModuleIndex(Module.from_bytes(debug_module.data, module.name))
            source_maps.append(SourceMap(index, debug_index, base_module, module.size if module.wgsl_data else None))
    return tuple(source_maps)


def measure_total_sizes(source_maps: Sequence[SourceMap]) -> SizeReport:
    return sum_size_reports([measure_sizes(source_map) for source_map in source_maps])


def check_size_budget(build: VariantBuild, max_bytes: int, linker: VariantLinker, job: Job) -> VariantBuild:
    """Return `build`, with a failure that lists its largest parts if it exceeds `max_bytes`."""
    if build.size <= max_bytes:
        return build
    sizes = measure_total_sizes(create_source_maps(build, linker, job))
    message = f"{build.size:,} bytes is over `max-bytes` = {max_bytes:,}"
    lines = [f"error: {build.subject}: {message}"]
    for title, rows in (("entry points", sizes.entry_points), ("functions", sizes.functions)):
        lines.append(f"  largest {title}:")
        for row in select_largest_rows(rows, _MAX_MESSAGE_ROWS):
            lines.append(f"  {row.bytes:>10,}  {row.name}" + (f"  {row.location}" if row.location else ""))
    lines += (f"  {len(asset.data):>10,}  {asset.name}" for asset in build.assets)
    function = next((row for row in sizes.functions if row.location), None)
    location, suffix = (function.location, f"; the largest function is {function.name}") if function else (None, "")
    diagnostic = Diagnostic(level="error", message=message + suffix, location=location, rendered="\n".join(lines))
    return build.add_check_result([diagnostic], Failure(message, location=location))
