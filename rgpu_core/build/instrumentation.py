"""Links a variant again, with its panics and prints recorded in a buffer. The result is never written as output."""

import itertools
import os
from collections.abc import Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import BuildError, Failure
from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.build.plan import VariantPlan
from rgpu_core.build.results import VariantBuild
from rgpu_core.build.variant_linker import VariantLinker
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.compile.model import BaseModule, UnitResults
from rgpu_core.link.instrument import RECORDING_PANIC_STRATEGY
from rgpu_core.link.instrument.record_printf_calls import record_printf_calls
from rgpu_core.link.instrument.records import Recorder
from rgpu_core.spirv.grammar import Decoration
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.targets import NAGA_WGSL, VULKAN_1_3


class InstrumentedBuild(Struct, frozen=True):
    build: VariantBuild
    # Keyed by `BuiltModule.source`. A source that can neither panic nor print has no entry.
    recorders: dict[str | None, Recorder]


def create_recording_plan(plan: VariantPlan) -> VariantPlan:
    """Return `plan` with a panic strategy that keeps the messages, and without output paths."""
    options = replace(plan.variant.compile, panic_strategy=RECORDING_PANIC_STRATEGY)
    return VariantPlan(plan.crate, plan.settings, replace(plan.variant, compile=options))


def link_instrumented(plan: VariantPlan, results: UnitResults, linker: VariantLinker, job: Job) -> InstrumentedBuild:
    """`results` are the compile results of `plan`, which `create_recording_plan` returned. Raises `BuildError`."""
    if failures := [result.output for result in results.values() if isinstance(result.output, Failure)]:
        raise BuildError.from_failures(failures, [*result.diagnostics for result in results.values()])
    base_modules = {unit: result.output for unit, result in results.items() if isinstance(result.output, BaseModule)}
    indices = {unit: linker.parse_module(base_module).linker.index for unit, base_module in base_modules.items()}
    slots = _iterate_free_slots(list(indices.values()))
    results = dict(results)
    recorders: dict[str | None, Recorder] = {}
    for unit, base_module in base_modules.items():
        if instrumentation := record_printf_calls(indices[unit], base_module, next(slots)):
            module, recorders[base_module.source_name] = instrumentation
            results[unit] = replace(results[unit], output=_store_module(module.to_bytes(), base_module, plan, job))
    if plan.variant.link.target == NAGA_WGSL:
        # The module runs as SPIR-V, so its translation is not needed.
        plan = replace(plan, variant=replace(plan.variant, link=replace(plan.variant.link, target=VULKAN_1_3)))
    (build,) = linker.link_variants([plan], [results], job)
    if not build.ok:
        raise BuildError.from_failures(build.failures, build.diagnostics)
    return InstrumentedBuild(build, recorders)


def _iterate_free_slots(indices: list[ModuleIndex]) -> Iterator[tuple[int, int]]:
    """Yield the bindings of set 0 that no module declares, because one draw can combine several modules."""
    used_bindings = {
        index.get_decoration_value(variable, Decoration.Binding)
        for index in indices
        for variable in index.variables
        if not index.get_decoration_value(variable, Decoration.DescriptorSet)
    }
    return ((0, binding) for binding in itertools.count() if binding not in used_bindings)


def _store_module(data: bytes, base_module: BaseModule, plan: VariantPlan, job: Job) -> BaseModule:
    """Replace the previous instrumented module of the same source and variant, so that the cache does not grow."""
    identity = ("instrumented", plan.crate.path, base_module.source_name, plan.variant)
    key = compute_digest(msgspec.msgpack.encode(identity, order="deterministic", enc_hook=os.fsencode))
    entry, digest = CacheStore(job.context).get_entry(CacheKind.VARIANTS, key), compute_digest(data)
    if entry.read_blob(digest) is None:
        entry.write_blob(data)
    return replace(base_module, path=entry.path, digest=digest)
