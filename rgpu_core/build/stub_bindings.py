"""Bindings with every name and empty modules, for tools that only type-check the host."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import astuple, replace

from rgpu_core.base.context import Context
from rgpu_core.build.plan import VariantPlan, group_by_crate
from rgpu_core.build.results import BuildResult
from rgpu_core.cache.store import CacheEntry, CacheKind, CacheStore
from rgpu_core.compile.model import Asset, RuleSource
from rgpu_core.inspect.model import Binding, EntryPointInfo, ModuleInfo
from rgpu_core.link.model import LinkedModule
from rgpu_core.output.bindings import write_bindings
from rgpu_core.output.file_names import format_source_module_name
from rgpu_core.output.model import BuiltModule, VariantOutput
from rgpu_core.spirv.targets import DEFAULT_TARGET
from rgpu_core.workspace.model import Crate, SourceEntryPoint
lazy from rgpu_core.compile.rules.sources import can_match_entry_points, find_rule_sources


def write_stub_bindings(plans: Sequence[VariantPlan], path: Path, context: Context) -> None:
    """Take the names from the scan and from the last real build. No compiler is run."""
    outputs: list[VariantOutput] = []
    for group in group_by_crate(plans):
        crate, settings = group[0].crate, group[0].settings
        sources = find_rule_sources(crate, settings) if settings.rules else []
        outputs += (_create_stub_output(plan, sources, context) for plan in group)
    write_bindings(path, outputs)


def save_entry_points(result: BuildResult, context: Context) -> None:
    """Record the built entry points, because the scan cannot detect those that macros generate."""
    records: dict[CacheEntry, dict[str, EntryPointInfo]] = {}
    for build in result.variants:
        for module in build.modules:
            record = records.setdefault(_get_cache_entry(build.crate, module.source, context), {})
            record.update((entry.name, entry) for entry in module.info.entry_points)
    for cache_entry, record in records.items():
        cache_entry.save_record(record)


def _create_stub_output(plan: VariantPlan, sources: Sequence[RuleSource], context: Context) -> VariantOutput:
    crate, options = plan.crate, plan.variant.link
    modules, assets = [], []
    if crate.is_shader or not plan.settings.rules:
        modules = _create_empty_modules(_list_entry_points(crate, None, context), plan, split=options.multimodule)
    for source in (source for source in sources if can_match_entry_points(source, options.entry_points)):
        if not source.is_spirv:
            assets.append(Asset(source.asset_name, b""))
            continue
        entry_points = _list_entry_points(crate, source.name, context)
        split = options.multimodule and len(entry_points) > 1
        for module in _create_empty_modules(entry_points, plan, split=split):
            name = format_source_module_name(source.name, module.name, split=split)
            modules.append(replace(module, name=name, source=source.name))
    return VariantOutput(crate=crate, variant=plan.variant, modules=tuple(modules), assets=tuple(assets))


def _get_cache_entry(crate: Crate, source_name: str | None, context: Context) -> CacheEntry:
    return CacheStore(context).get_entry(CacheKind.ENTRY_POINTS, str(crate.path), source_name or "")


def _list_entry_points(crate: Crate, source_name: str | None, context: Context) -> list[EntryPointInfo]:
    entry_points = _get_cache_entry(crate, source_name, context).load_record(dict[str, EntryPointInfo]) or {}
    for scanned_entry in () if source_name else crate.entry_points:
        entry_points[scanned_entry.name] = _merge_entry_point(scanned_entry, entry_points.get(scanned_entry.name))
    return list(entry_points.values())


def _merge_entry_point(scanned_entry: SourceEntryPoint, built_entry: EntryPointInfo | None) -> EntryPointInfo:
    bindings = {binding.name: binding for binding in (built_entry.bindings if built_entry else ())}
    for name, set_index, binding in map(astuple, scanned_entry.bindings):
        bindings[name] = Binding(set=set_index, binding=binding, name=name, descriptor_type="STORAGE_BUFFER")
    return EntryPointInfo(
        name=scanned_entry.name,
        execution_model=scanned_entry.stage,
        id=0,
        workgroup_size=scanned_entry.workgroup_size or (built_entry.workgroup_size if built_entry else None),
        bindings=tuple(bindings.values()),
        spec_constants=built_entry.spec_constants if built_entry else (),
    )


def _create_empty_modules(entry_points: list[EntryPointInfo], plan: VariantPlan, *, split: bool) -> list[BuiltModule]:
    target = plan.variant.link.target or DEFAULT_TARGET
    linked_module = LinkedModule(data=b"", target=target, entry_points=(), optimized=False, validated=False)
    info = ModuleInfo(
        bytes=0, target=target.name, spirv_version="", memory_model="", capabilities=(), extensions=(), entry_points=()
    )
    groups = [(entry.name, (entry,)) for entry in entry_points] if split else [("", tuple(entry_points))]
    return [BuiltModule(name, linked_module, replace(info, entry_points=members)) for name, members in groups]
