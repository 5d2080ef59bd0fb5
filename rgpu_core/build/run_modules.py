"""Builds the modules that `run`, `test`, `verify` and the app's preview execute."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from rgpu_core.base.job import Job
from rgpu_core.build.pipeline import Pipeline
from rgpu_core.build.plan import BuildRequest
from rgpu_core.build.results import VariantBuild
from rgpu_core.build.variant_linker import VariantLinker
from rgpu_core.compile.model import BaseModule
from rgpu_core.events import Diagnosed
from rgpu_core.gpu.run_model import RunModule
from rgpu_core.inspect.interface import InterfaceReflector


def build_variants(pipeline: Pipeline, request: BuildRequest, job: Job) -> tuple[VariantBuild, ...]:
    """Build without writing output. Raises BuildError."""
    result = pipeline.build(request, job, write=False)
    result.raise_for_errors()
    for diagnostic in result.diagnostics:
        job.emit(Diagnosed(diagnostic))
    return result.variants


def label_variants(builds: Sequence[VariantBuild]) -> list[str]:
    """Return the variant names, with the target where a name has several."""
    variants = [build.variant for build in builds]
    counts = Counter(variant.name for variant in variants)
    return [item.name if counts[item.name] == 1 else f"{item.name} {item.link.target}" for item in variants]


def list_wgsl_notes(build: VariantBuild, label: str) -> list[str]:
    has_wgsl = any(module.linked.wgsl for module in build.modules)
    return [f"the WGSL of `{label}` was not run; the SPIR-V that it was translated from was run instead"] * has_wgsl


def format_unrecorded_note(build: VariantBuild, reason: str) -> str:
    return f"panics and prints of `{build.variant.name}` were not recorded: {reason}"


def list_run_modules(pipeline: Pipeline, build: VariantBuild, job: Job, *, instrumented: bool) -> tuple[RunModule, ...]:
    """If `instrumented`, the modules record their panics and prints. Instrumenting can raise BuildError."""
    recorders = {}
    if instrumented:
        result = pipeline.instrument(build, job)
        build, recorders = result.build, result.recorders
    return tuple(
        RunModule(
            module.data,
            module.info,
            module.source,
            recorders.get(module.source),
            partial(_list_parameter_names, pipeline.linker, build.get_base_module(module)),
            module.linked.wgsl,
            {(entry.name, entry.execution_model): entry.wgsl_name for entry in module.linked.entry_points},
        )
        for module in build.modules
    )


def _list_parameter_names(linker: VariantLinker, base_module: BaseModule, entry_point_name: str) -> list[str]:
    index = linker.parse_module(base_module).linker.index
    reflector = InterfaceReflector(index)
    infos = (reflector.reflect_entry_point(entry) for entry in index.entry_points if entry.name == entry_point_name)
    parameters = (*(*info.bindings, *info.inputs, *info.spec_constants, info.push_constants) for info in infos)
    return [parameter.name for parameter in parameters if parameter]
