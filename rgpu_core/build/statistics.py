"""Measures the driver statistics of built variants and of SPIR-V files."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rgpu_core.base.errors import InputError, NotReadyError, suggest_name
from rgpu_core.base.files import read_bytes
from rgpu_core.base.job import Job
from rgpu_core.build.results import VariantBuild
from rgpu_core.devices.gpu_models import LOCAL_GPU
from rgpu_core.gpu.statistics.comparison import StatisticsChange, pair_statistics
from rgpu_core.gpu.statistics.compilers import get_default_gpus, install_missing_drivers
from rgpu_core.gpu.statistics.measurement import run_queries
from rgpu_core.gpu.statistics.model import EntryPointStatistics, ShaderModule, StatisticsQuery
from rgpu_core.link.selection import is_entry_point_selected
from rgpu_core.settings.model import Variant
from rgpu_core.settings.values import parse_gpus
from rgpu_core.toolchain.mesa import MESA_INSTALL_HINT
lazy from rgpu_core.inspect.reflect import reflect_module
lazy from rgpu_core.spirv.index import ModuleIndex
lazy from rgpu_core.spirv.module import MAX_BYTES, Module

# A built variant, or the path of a SPIR-V file.
type StatisticsSubject = VariantBuild | Path


def get_variant_gpus(variant: Variant | None) -> tuple[str, ...]:
    """Return the `gpus` setting of `variant`, or else the default GPUs."""
    return (variant.gpus if variant else ()) or get_default_gpus()


def measure_statistics(
    subjects: Sequence[StatisticsSubject],
    gpus: Sequence[str] = (),
    *,
    entry_points: Sequence[str] = (),
    assembly: bool = False,
    install: bool = True,
    job: Job | None = None,
) -> list[tuple[EntryPointStatistics, ...]]:
    """Return the results of each subject on `gpus`, or on its own GPUs if that is empty.

    `entry_points` are glob patterns. If `install` is true, a missing Mesa is unpacked with the consent of `job`.
    """
    job, gpus = job or Job(), parse_gpus(list(gpus))
    queries = [
        StatisticsQuery(
            _list_modules(subject),
            gpus or get_variant_gpus(subject.variant if isinstance(subject, VariantBuild) else None),
            entry_points,
            assembly,
        )
        for subject in subjects
    ]
    names = {entry.name for query in queries for module in query.modules for entry in module.info.entry_points}
    for glob in entry_points:
        if not any(is_entry_point_selected(name, [glob]) for name in names):
            raise InputError(f"no entry point matches `{glob}`", hint=suggest_name(glob, names))
    if install:
        install_missing_drivers((gpu for query in queries for gpu in query.gpus), job)
    return run_queries(queries, job)


def compare_statistics(
    old: StatisticsSubject, new: StatisticsSubject, gpus: Sequence[str] = (), job: Job | None = None
) -> list[StatisticsChange]:
    """Pair the entry points that `old` and `new` have in common, on `gpus`, which must be available.

    Without `gpus`, the available ones among the GPUs of both subjects are used, and nothing is installed.
    """
    variants = [subject.variant for subject in (old, new) if isinstance(subject, VariantBuild)]
    selected_gpus = gpus or [gpu for variant in variants for gpu in variant.gpus]
    old_results, new_results = measure_statistics([old, new], selected_gpus, install=bool(gpus), job=job)
    if gpus:
        require_available_drivers(new_results)
    return [pair for pair in pair_statistics(old_results, new_results) if pair.after.status != "unavailable"]


def require_available_drivers(results: Iterable[EntryPointStatistics]) -> None:
    for result in results:
        if result.status == "unavailable":
            hint = None if result.gpu == LOCAL_GPU else MESA_INSTALL_HINT
            raise NotReadyError(f"cannot compile for {result.gpu}: {result.message}", hint=hint)


def _list_modules(subject: StatisticsSubject) -> list[ShaderModule]:
    if isinstance(subject, VariantBuild):
        return [ShaderModule(module.data, module.info, module.source) for module in subject.modules]
    module = Module.from_bytes(read_bytes(subject, limit=MAX_BYTES), str(subject))
    # Drivers accept only the native byte order.
    return [ShaderModule(module.to_bytes(), reflect_module(ModuleIndex(module)))]
