"""Selects the modules that `verify` compares: the variants of a crate, or SPIR-V files."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import BuildError, InputError, suggest_name
from rgpu_core.base.files import read_bytes
from rgpu_core.base.job import Job
from rgpu_core.build.module_files import PathLike, link_file
from rgpu_core.build.pipeline import Pipeline
from rgpu_core.build.plan import BuildRequest, VariantPlan
from rgpu_core.build.results import VariantBuild
from rgpu_core.build.run_modules import (
    build_variants,
    format_unrecorded_note,
    label_variants,
    list_run_modules,
    list_wgsl_notes,
)
from rgpu_core.gpu.comparison import CpuRunner, compare_candidates
from rgpu_core.gpu.configuration import read_run_configurations
from rgpu_core.gpu.configured_inputs import apply_configuration, find_configuration
from rgpu_core.gpu.devices import find_device
from rgpu_core.gpu.inputs import collect_used_bindings, validate_input_names
from rgpu_core.gpu.model import Dispatch, DispatchResult
from rgpu_core.gpu.shaders import Shader, list_shaders
from rgpu_core.gpu.tasks import find_unsupported_bindings, list_compute_entry_points
from rgpu_core.gpu.verification import Verification, VerifyCandidate, VerifyOptions
from rgpu_core.inspect.model import EntryPointInfo, ModuleInfo
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.link.selection import is_entry_point_selected
from rgpu_core.settings.model import POLYFILLS
from rgpu_core.settings.schema import Overrides
from rgpu_core.spirv.module import MAX_BYTES, Module
lazy from rgpu_core.build.cpu_reference import CpuReference


class CandidateGroup(Struct, frozen=True):
    """The implementations of one entry point."""

    candidates: list[VerifyCandidate]
    crate: str | None = None
    source: str | None = None
    # Returns the options with the inputs of the entry point's run configuration.
    configure: Callable[[VerifyOptions], VerifyOptions] | None = None
    run_on_cpu: CpuRunner | None = None

    @property
    def name(self) -> str:
        return self.source or self.candidates[0].entry_point.name


def verify_workspace(pipeline: Pipeline, request: BuildRequest, options: VerifyOptions, job: Job) -> Verification:
    """Compare each compute entry point across its variants. A single variant is compared with its counterpart."""
    all_builds = build_variants(pipeline, request, job)
    groups: list[CandidateGroup] = []
    notes: list[str] = []
    for crate in {build.crate.path: build.crate for build in all_builds}.values():
        builds = [build for build in all_builds if build.crate.path == crate.path]
        if len(builds) == 1:
            builds = _add_counterpart(pipeline, builds[0], notes, job)
        configurations = [] if options.sets_inputs else list(read_run_configurations(crate).values())
        by_entry_point: dict[tuple[str | None, str], CandidateGroup] = {}
        for name, build in zip(label_variants(builds), builds, strict=True):
            modules = list_run_modules(pipeline, build, job, instrumented=False)
            if not (shaders := list_shaders(modules, "compute")):
                continue
            notes += list_wgsl_notes(build, name)
            recording_shaders = _list_recording_shaders(pipeline, build, notes, job)
            run_rust = CpuReference(build.plan, options.timeout_seconds, job).run_dispatch if options.cpu else None
            for shader in shaders:
                source = shader.module.source
                if (key := (source, shader.entry_point.name)) not in by_entry_point:
                    configure = None
                    if configuration := find_configuration(configurations, modules, shader):
                        notes.append(f"`{shader.label}` has the inputs of the run configuration `{configuration.name}`")
                        configure = partial(apply_configuration, configuration=configuration, shader=shader)
                    run_on_cpu = _reject_rule_source if source and options.cpu else run_rust
                    by_entry_point[key] = CandidateGroup([], crate.name, source, configure, run_on_cpu)
                recording_shader = recording_shaders.get(shader.label)
                instrumented_candidate = recording_shader and _convert_shader(name, recording_shader, build)
                by_entry_point[key].candidates.append(
                    replace(_convert_shader(name, shader, build), instrumented=instrumented_candidate)
                )
        groups += by_entry_point.values()
    return _verify_groups(groups, options, notes, job)


def _list_recording_shaders(pipeline: Pipeline, build: VariantBuild, notes: list[str], job: Job) -> dict[str, Shader]:
    """Return the instrumented compute shaders that can panic or print, by label."""
    try:
        shaders = list_shaders(list_run_modules(pipeline, build, job, instrumented=True), "compute")
    except BuildError as error:
        notes.append(format_unrecorded_note(build, error.message))
        return {}
    return {
        shader.label: shader
        for shader in shaders
        if len(shader.list_bindings()) < sum(binding.used for binding in shader.entry_point.bindings)
    }


def _convert_shader(name: str, shader: Shader, build: VariantBuild) -> VerifyCandidate:
    entry_point = replace(shader.entry_point, bindings=tuple(shader.list_bindings()))
    return VerifyCandidate(
        name, shader.module.data, entry_point, build.variant.link.validator, recorder=shader.module.recorder
    )


def _reject_rule_source(entry_point: EntryPointInfo, dispatch: Dispatch) -> DispatchResult:
    return DispatchResult(status="unsupported", message="it is not written in Rust")


def verify_files(
    files: Sequence[PathLike],
    entry_points: Sequence[str] = (),
    options: VerifyOptions | None = None,
    *,
    job: Job | None = None,
) -> Verification:
    """Compare unmodified `files`. `entry_points` are globs. A single file is compared with a polyfilled copy."""
    job = job or Job()
    if options and options.cpu:
        raise InputError("--cpu applies only to crates, because it compiles the Rust source")
    modules = [_read_candidates(Path(file)) for file in files]
    notes: list[str] = []
    groups = _group_candidates(modules, entry_points, notes)
    polyfills = _select_polyfills(name for candidate in modules[0] for name in candidate.entry_point.capabilities)
    if len(files) == 1 and polyfills:
        overrides = Overrides(polyfills=tuple(sorted(polyfills)), entry_points=tuple(group.name for group in groups))
        try:
            (linked_module,) = link_file(files[0], None, overrides, job=job)
        except BuildError as error:
            notes.append(f"cannot build the polyfilled counterpart: {error.message}")
        else:
            counterparts = _create_candidates("polyfilled", linked_module.data, linked_module.info)
            by_name = {counterpart.entry_point.name: counterpart for counterpart in counterparts}
            groups = [CandidateGroup([*group.candidates, by_name[group.name]]) for group in groups]
    return _verify_groups(groups, options or VerifyOptions(), notes, job)


def _verify_groups(groups: list[CandidateGroup], options: VerifyOptions, notes: list[str], job: Job) -> Verification:
    runnable_groups = []
    for group in groups:
        reasons = (reason for member in group.candidates for reason in find_unsupported_bindings(member.entry_point))
        if reason := next(reasons, None):
            notes.append(f"skipped `{group.name}`: {reason}")
        else:
            runnable_groups.append(group)
    if not runnable_groups:
        raise InputError("\n".join(["there is no compute entry point to verify", *notes]))
    validate_input_names([candidate for group in runnable_groups for candidate in group.candidates], options)
    device = find_device(job, options.gpu)
    comparisons = []
    for group in runnable_groups:
        with job.report_stage("verify", group.name):
            group_options = group.configure(options) if group.configure else options
            comparison = compare_candidates(group.candidates, group_options, device, job, group.run_on_cpu)
        comparisons.append(replace(comparison, crate=group.crate, source=group.source))
    return Verification(device=device, seed=options.seed, comparisons=tuple(comparisons), notes=tuple(notes))


def _create_candidates(name: str, data: bytes, info: ModuleInfo) -> list[VerifyCandidate]:
    return [VerifyCandidate(name, data, entry_point) for entry_point in list_compute_entry_points(info)]


def _select_polyfills(capabilities: Iterable[str]) -> frozenset[str]:
    required_names = set(capabilities)
    return frozenset(polyfill for polyfill, capability in POLYFILLS.items() if capability in required_names)


def _add_counterpart(pipeline: Pipeline, build: VariantBuild, notes: list[str], job: Job) -> list[VariantBuild]:
    """Return the native and the polyfilled form of `build`, in that order, or only `build` if there is no other."""
    link = build.variant.link
    if not (polyfills := _select_polyfills(use.name for use in build.needs)):
        return [build]
    if is_native := polyfills.isdisjoint(link.polyfills | link.fallback_polyfills):
        name, link = "polyfilled", replace(link, polyfills=polyfills)
    else:
        name, link = "native", replace(link, polyfills=frozenset(), fallback_polyfills=frozenset(), auto=True)
    variant = replace(build.variant, name=name, link=link, max_bytes=None, max_registers=None, max_spills=None)
    (counterpart,) = pipeline.compile_and_link([VariantPlan(build.crate, build.plan.settings, variant)], job)
    if not counterpart.ok:
        notes.append(f"cannot build the {name} counterpart: {counterpart.error}")
        return [build]
    return [build, counterpart] if is_native else [counterpart, build]


def _read_candidates(path: Path) -> list[VerifyCandidate]:
    module = Module.from_bytes(read_bytes(path, limit=MAX_BYTES), str(path))
    # Re-encoding converts the module to the host byte order, which drivers require.
    data = module.replace_instructions(module.instructions).to_bytes()
    if not (candidates := _create_candidates(str(path), data, reflect_module(module))):
        raise InputError(f"{path}: the module has no compute entry point")
    return candidates


def _group_candidates(
    modules: Sequence[list[VerifyCandidate]], globs: Sequence[str], notes: list[str]
) -> list[CandidateGroup]:
    """Group by entry point name. If every module has one selected entry point, such as `main`, names may differ."""
    names = list(dict.fromkeys(candidate.entry_point.name for module in modules for candidate in module))
    for glob in globs:
        if not any(is_entry_point_selected(name, [glob]) for name in names):
            hint = suggest_name(glob, names) or f"available: {', '.join(names)}"
            raise InputError(f"no compute entry point matches `{glob}`", hint=hint)
    selected_names = [name for name in names if is_entry_point_selected(name, globs)]
    selections = [
        [candidate for candidate in module if len(module) == 1 or candidate.entry_point.name in selected_names]
        for module in modules
    ]
    candidates = [candidate for selection in selections for candidate in selection]
    if all(len(selection) == 1 for selection in selections):
        groups = [candidates]
    else:
        groups = [
            [candidate for candidate in candidates if candidate.entry_point.name == name] for name in selected_names
        ]
    shared_groups = []
    for group in map(CandidateGroup, groups):
        if len(group.candidates) == len(modules):
            _require_same_bindings(group)
            shared_groups.append(group)
        else:
            notes.append(f"skipped `{group.name}`: it is not in every module")
    if not shared_groups:
        hint = f"select one of {', '.join(names)} with --entry-point"
        raise InputError("the modules have no compute entry point in common", hint=hint)
    return shared_groups


def _require_same_bindings(group: CandidateGroup) -> None:
    def format_bindings(candidate: VerifyCandidate) -> str:
        bindings = collect_used_bindings([candidate]).values()
        return ", ".join(f"{binding.set}.{binding.binding} {binding.descriptor_type}" for binding in bindings) or "none"

    reference, *other_candidates = group.candidates
    for other in other_candidates:
        if format_bindings(other) != format_bindings(reference):
            raise InputError(
                f"the bindings of `{group.name}` differ: "
                f"{reference.name} has {format_bindings(reference)}, and {other.name} has {format_bindings(other)}"
            )
