"""Keeps the last two distinct outputs of each variant, with their base modules, for `diff`."""

import contextlib

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.context import Context
from rgpu_core.base.files import compute_digest
from rgpu_core.build.results import VariantBuild
from rgpu_core.cache.store import CacheEntry, CacheKind, CacheStore
from rgpu_core.compile.model import BaseModule
from rgpu_core.output.model import BuiltModule
from rgpu_core.settings.model import Variant
from rgpu_core.toolchain.model import SpirvTools

_RECORD_NAME = "build"


class _HistoryRecord(Struct, frozen=True):
    variant: Variant
    modules: tuple[BuiltModule, ...]
    base_modules: tuple[BaseModule, ...]
    tools: SpirvTools | None


def save_build_history(build: VariantBuild, context: Context) -> None:
    history = _get_history(build, context)
    entry, previous_entries = history / _compute_output_digest(build), history.list_children()
    if previous_entries[:1] == [entry] and (entry / _RECORD_NAME).path.exists():
        return
    for obsolete_entry in (*previous_entries[1:], entry):
        obsolete_entry.remove()
    with contextlib.suppress(OSError):  # History is optional.
        copies = []
        for module in build.base_modules:
            (blob := entry / f"{module.digest}.spv").write_blob(module.path.read_bytes())
            copies.append(replace(module, path=blob.path))
        (entry / _RECORD_NAME).save_record(_HistoryRecord(build.variant, build.modules, tuple(copies), build.tools))


def find_previous_build(build: VariantBuild, context: Context) -> VariantBuild | None:
    """Return the most recent output of the same variant that differs from `build`."""
    for entry in _get_history(build, context).list_children():
        is_different = entry.path.name != _compute_output_digest(build)
        if is_different and (record := (entry / _RECORD_NAME).load_record(_HistoryRecord)):
            plan = replace(build.plan, variant=record.variant)
            return VariantBuild(plan=plan, modules=record.modules, base_modules=record.base_modules, tools=record.tools)
    return None


def _compute_output_digest(build: VariantBuild) -> str:
    return compute_digest(*(module.data for module in build.modules))


def _get_history(build: VariantBuild, context: Context) -> CacheEntry:
    # The sizes of builds with different entry points are not comparable.
    link = build.variant.link
    key = (str(build.crate.path), build.variant.name, str(link.target), *link.entry_points)
    return CacheStore(context).get_entry(CacheKind.HISTORY, *key)
