"""Runs the stages in order: scan, plan, install, compile, link, check and write."""

import contextlib
import importlib
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import InputError
from rgpu_core.base.job import Job
from rgpu_core.build.device_loader import DeviceProfileLoader
from rgpu_core.workspace.cargo_config import find_target_directory
from rgpu_core.workspace.model import Crate, Workspace
from rgpu_core.workspace.scan import scan_workspace
from rgpu_core.workspace.scan_cache import ScanCache
lazy from rgpu_core.base.inputs import ABSENT, UNKNOWN, InputSet, compute_fingerprint
lazy from rgpu_core.build.cargo_gpu_output import reject_cargo_gpu_output
lazy from rgpu_core.build.cost_budgets import check_cost_budgets
lazy from rgpu_core.build.device_compatibility import check_variant_device
lazy from rgpu_core.build.entry_point_check import check_entry_points
lazy from rgpu_core.build.instrumentation import InstrumentedBuild, create_recording_plan, link_instrumented
lazy from rgpu_core.build.output_layout import assign_output_paths
lazy from rgpu_core.build.output_writing import claim_output_directories, write_outputs
lazy from rgpu_core.build.plan import BuildPlan, BuildRequest, Planner, VariantPlan, group_by_crate, select_crates
lazy from rgpu_core.build.results import BuildResult, VariantBuild
lazy from rgpu_core.build.size_analysis import check_size_budget
lazy from rgpu_core.build.variant_linker import VariantLinker
lazy from rgpu_core.build.watch import list_source_inputs, watch_inputs
lazy from rgpu_core.compile import driver
lazy from rgpu_core.compile.model import CompileUnit, RustUnit, UnitResults
lazy from rgpu_core.demo.prebuilt import find_prebuilt_result
lazy from rgpu_core.gpu.statistics.compilers import check_mesa_drivers
lazy from rgpu_core.toolchain.doctor.model import DoctorCheck
lazy from rgpu_core.toolchain.doctor.runner import run_doctor_checks
lazy from rgpu_core.toolchain.model import Compiler


class Pipeline:
    """Keeps what later builds of the workspace at `start` reuse: the scan, parsed modules and known inputs."""

    def __init__(self, start: Path) -> None:
        self.start = start
        self.devices = DeviceProfileLoader()
        self.last_workspace: Workspace | None = None
        self._scan_cache: ScanCache | None = None
        self._inputs_by_crate: dict[Path, InputSet] = {}

    @cached_property
    def linker(self) -> VariantLinker:
        return VariantLinker()

    def scan(self, context: Context) -> Workspace:
        cache = ScanCache(self._scan_cache)
        workspace = scan_workspace(self.start, context, cache)
        self.last_workspace, self._scan_cache = workspace, cache
        return workspace

    def get_workspace(self, context: Context) -> Workspace:
        return self.last_workspace or self.scan(context)

    def create_planner(self, job: Job) -> Planner:
        return Planner(job, partial(self.devices.load_device, job=job))

    def plan_build(self, request: BuildRequest, job: Job) -> BuildPlan:
        workspace = self.scan(job.context)
        crates = select_crates(workspace, request.crates)
        return BuildPlan(workspace, self.create_planner(job).plan_variants(crates, request))

    def install(self, request: BuildRequest, job: Job) -> tuple[Compiler, ...]:
        units = _list_units(self.plan_build(request, job).variants, job, use_prebuilt=False)
        unit_tools = driver.install_units(chain(*units), job, require_tools=True).values()
        return tuple({tools.compiler.key: tools.compiler for tools in unit_tools if tools.compiler}.values())

    def check(
        self, request: BuildRequest, job: Job, *, clippy: bool, lint_args: Sequence[str]
    ) -> tuple[Diagnostic, ...]:
        units: list[RustUnit] = []
        for group in group_by_crate(self.plan_build(request, job).variants):
            crate, settings = group[0].crate, group[0].settings
            if settings.rules:
                job.log(f"{crate.name}: sources in other languages are checked only by a build", notice=True)
            variants = [plan.variant for plan in group]
            units += chain(*driver.list_rust_units(crate, settings, variants, job, None).values())
        return driver.check_units(units, job, clippy=clippy, lint_args=lint_args)

    def preview(self, crate: Crate, request: BuildRequest, job: Job) -> tuple[VariantBuild, ...] | None:
        plans = self.create_planner(job).plan_variants([crate], request)
        self._record_inputs((plan, plan.inputs) for plan in plans)
        units = _list_units(plans, job)
        results = driver.find_cached_results(chain(*units), job)
        return None if results is None else tuple(self._link_and_check(plans, units, results, job))

    def build(self, request: BuildRequest, job: Job, *, write: bool = True, require_tools: bool = True) -> BuildResult:
        has_retried = False
        while True:
            start_time_ns = time.time_ns()
            plan = self.plan_build(request, job)
            if write:
                if request.overrides.bindings is None:
                    plan = self.create_planner(job).add_bindings_members(plan, request.overrides)
                plan = assign_output_paths(plan, job.context, is_exclusive=request.overrides.output_dir is not None)
                reject_cargo_gpu_output(plan, self.start)
            builds = self.compile_and_link(plan.variants, job, require_tools=require_tools)
            inputs = InputSet().union(*(build.inputs for build in builds))
            target_directory = find_target_directory(plan.workspace.root, job.context)
            if modified_path := _find_modified_input(inputs, start_time_ns, target_directory):
                # One retry, because a build script may rewrite a source on every run.
                outcome = "the next build compiles it again" if has_retried else "building again"
                job.log(f"{modified_path} changed during the build; {outcome}", notice=True)
                if not has_retried:
                    has_retried = True
                    continue
            if not write:
                break
            job.raise_if_cancelled()
            directories = {variant.output_directory for variant in plan.variants if variant.output_directory}
            if claim_output_directories(directories, start_time_ns, job.context):
                builds = write_outputs(plan.workspace, builds, job)
                # A later build can also have claimed the directories during the write.
                if claim_output_directories(directories, start_time_ns, job.context):
                    break
            job.log("a later build has written the output; reading the inputs again")
        return BuildResult(tuple(builds))

    def compile_and_link(
        self, plans: Sequence[VariantPlan], job: Job, *, require_tools: bool = True
    ) -> list[VariantBuild]:
        self._record_inputs((plan, plan.inputs) for plan in plans)
        for note in dict.fromkeys(note for plan in plans for note in plan.settings.notes):
            job.log(note)
        for warning in dict.fromkeys(warning for plan in plans for warning in plan.settings.warnings):
            job.log(warning, notice=True)
        units = _list_units(plans, job)
        tools_by_unit = driver.install_units(chain(*units), job, require_tools=require_tools)
        # Importing the linker takes as long as a small link, so it overlaps with the compile. A no-op build skips it.
        job.defer_until_next_command(partial(importlib.import_module, "rgpu_core.build.parsed_module"))
        results = driver.compile_units(tools_by_unit, job)
        job.defer_until_next_command(None)
        return self._link_and_check(plans, units, results, job)

    def instrument(self, build: VariantBuild, job: Job) -> InstrumentedBuild:
        """Compile and link the variant of `build` so that it records panics and prints. Raises `BuildError`."""
        plan = create_recording_plan(build.plan)
        (units,) = _list_units([plan], job)
        tools_by_unit = driver.install_units(units, job, require_tools=build.tools is not None)
        results = driver.compile_units(tools_by_unit, job)
        return link_instrumented(plan, {unit: results[unit] for unit in units}, self.linker, job)

    def diagnose_setup(self, job: Job) -> tuple[DoctorCheck, ...]:
        try:
            workspace = self.scan(job.context)
        except InputError as error:
            if any((directory / "Cargo.toml").exists() for directory in (self.start, *self.start.parents)):
                raise
            warning = DoctorCheck("workspace", "warning", "not found, so only the machine is checked", error.message)
            return (*run_doctor_checks(None, job), check_mesa_drivers(job), warning)
        return (*run_doctor_checks(workspace, job), check_mesa_drivers(job))

    def watch(self, crates: Sequence[str | Crate], job: Job) -> Iterator[frozenset[Path]]:
        inputs = InputSet()

        def collect_inputs() -> InputSet:
            nonlocal inputs
            # An invalid manifest hides inputs from the scan, so the set only grows.
            with contextlib.suppress(InputError):
                workspace = self.get_workspace(job.context)
                inputs |= InputSet(files=tuple(str(crate.manifest_path) for crate in workspace.crates))
                selected_crates = select_crates(workspace, crates)
                recorded_inputs = (self._inputs_by_crate.get(crate.path, InputSet()) for crate in selected_crates)
                inputs = inputs.union(list_source_inputs(workspace, selected_crates), *recorded_inputs)
            manifests = (str(directory / "Cargo.toml") for directory in (self.start, *self.start.parents))
            return inputs if inputs.paths else InputSet(files=tuple(manifests))

        return watch_inputs(collect_inputs, job)

    def _link_and_check(
        self, plans: Sequence[VariantPlan], units: Sequence[Sequence[CompileUnit]], results: UnitResults, job: Job
    ) -> list[VariantBuild]:
        builds, results_by_plan = [], [{unit: results[unit] for unit in plan_units} for plan_units in units]
        for build in self.linker.link_variants(plans, results_by_plan, job):
            build = check_entry_points(build)
            if build.variant.device:
                build = check_variant_device(
                    build, self.devices.load_device(build.variant.device, job), self.linker, job
                )
            if build.ok and build.variant.max_bytes is not None:
                build = check_size_budget(build, build.variant.max_bytes, self.linker, job)
            if build.ok and (build.variant.max_registers, build.variant.max_spills) != (None, None):
                build = check_cost_budgets(build, job)
            builds.append(build)
        self._record_inputs((build.plan, build.inputs) for build in builds)
        return builds

    def add_watched_inputs(self, crate: Crate, inputs: InputSet) -> None:
        self._inputs_by_crate[crate.path] = self._inputs_by_crate.get(crate.path, InputSet()) | inputs

    def _record_inputs(self, inputs_by_plan: Iterable[tuple[VariantPlan, InputSet]]) -> None:
        for plan, inputs in inputs_by_plan:
            self.add_watched_inputs(plan.crate, inputs)


def _list_units(plans: Sequence[VariantPlan], job: Job, *, use_prebuilt: bool = True) -> list[tuple[CompileUnit, ...]]:
    """Return the compile units of each of `plans`."""
    units, find_prebuilt = {}, find_prebuilt_result if use_prebuilt else None
    for group in group_by_crate(plans):
        crate, settings, variants = group[0].crate, group[0].settings, [plan.variant for plan in group]
        units[crate.path] = driver.list_units(crate, settings, variants, job, find_prebuilt)
    return [units[plan.crate.path][plan.variant] for plan in plans]


def _find_modified_input(inputs: InputSet, start_time_ns: int, target_directory: Path) -> Path | None:
    """Return the first file modified or deleted since `start_time_ns`, except those that a build itself writes."""
    files = InputSet(optional_files=inputs.files + inputs.manifests)
    states = compute_fingerprint(files, {}, start_time_ns, by_status=True).paths

    def was_deleted(file: str) -> bool:
        """A file that a build script declares need never have existed, and then its directory is unchanged."""
        with contextlib.suppress(OSError):
            return next(filter(Path.is_dir, Path(file).parents), Path()).stat().st_mtime_ns >= start_time_ns
        return False

    changed_files = [file for file, state in states.items() if state == UNKNOWN]
    changed_files += (file for file in inputs.files if states[file] == ABSENT and was_deleted(file))
    paths = (path for path in map(Path, changed_files) if not path.is_relative_to(target_directory))
    return next((path for path in paths if path.name != "Cargo.lock"), None)
