"""`run`: selects a crate, a variant and a run configuration, and runs its frames."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import BuildError, InputError, NotReadyError, suggest_name
from rgpu_core.base.inputs import InputSet
from rgpu_core.base.job import Job
from rgpu_core.build.pipeline import Pipeline
from rgpu_core.build.plan import BuildRequest, select_crates
from rgpu_core.build.results import VariantBuild
from rgpu_core.build.run_modules import build_variants, format_unrecorded_note, list_run_modules, list_wgsl_notes
from rgpu_core.gpu.configuration import RunConfiguration, find_key, override_input, read_run_configurations
from rgpu_core.gpu.devices import find_device
from rgpu_core.gpu.images import write_png
from rgpu_core.gpu.model import DEFAULT_TIMEOUT_SECONDS, Extent, VulkanDevice
from rgpu_core.gpu.run_model import FrameResult, RunModule
from rgpu_core.gpu.session import RunSession
from rgpu_core.gpu.shaders import create_default_configuration, list_shaders, match_shaders
from rgpu_core.workspace.cargo_config import create_target_directory, find_target_directory
from rgpu_core.workspace.model import Crate


class RunOptions(Struct, frozen=True, kw_only=True):
    # The name of a run configuration, or else of an entry point.
    name: str | None = None
    entry_point: str | None = None
    # Input overrides, such as `params.gravity=9.8`.
    assignments: tuple[str, ...] = ()
    # Applies to every compute pass.
    workgroups: Extent | None = None
    size: tuple[int, int] | None = None
    time: float | None = None
    frames: int | None = None
    # None selects a file under the target directory.
    image_path: Path | None = None
    gpu: str | None = None
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS


class RunResult(Struct, frozen=True, kw_only=True):
    device: VulkanDevice
    crate: str
    variant: str
    name: str
    frame: FrameResult
    image_path: Path | None
    assumptions: tuple[str, ...]
    notes: tuple[str, ...]

    def raise_for_errors(self) -> None:
        if self.frame.status == "unsupported":
            raise NotReadyError(f"`{self.name}` cannot run on {self.device.name}: {self.frame.message}")
        if not self.frame.ok:
            raise BuildError(f"`{self.name}`: {self.frame.message}")
        if panics := self.frame.records.panics:
            raise BuildError("\n".join(map(str, panics)), location=panics[0].location if panics[0].file else None)


def get_artifact_path(crate: Crate, job: Job, command: str, *name_parts: str) -> Path:
    """Return the path of a PNG file that `command` writes under the target directory."""
    name = ".".join(re.sub(r"[^\w.-]+", "-", part).strip(".") for part in name_parts)
    create_target_directory(target_directory := find_target_directory(crate.workspace_root, job.context))
    return target_directory / "rgpu" / command / crate.name / f"{name}.png"


class ShaderRunner:
    """Keeps the device and its worker process between calls of `run`."""

    def __init__(
        self, pipeline: Pipeline, request: BuildRequest, options: RunOptions, bind_job: Callable[[Job | None], Job]
    ) -> None:
        self._bind_job = bind_job
        self._pipeline, self._request, self._options = pipeline, request, options
        self._session: RunSession | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._session:
            self._session.close()

    def run(self, job: Job | None = None) -> RunResult:
        options, job = self._options, self._bind_job(job)
        build, configuration = self._select_run(job)
        modules = list_run_modules(self._pipeline, build, job, instrumented=False)
        configuration = self._apply_options(configuration, modules, build.crate)
        session = self._session = self._session or RunSession(find_device(job, options.gpu), options.timeout_seconds)
        description = session.load(modules, configuration)
        if options.image_path and not (description.has_image or session.unsupported_reason):
            raise InputError(f"`{configuration.name}` has no image to write to {options.image_path}")
        notes = list_wgsl_notes(build, build.variant.name)
        if not session.unsupported_reason and (
            note := load_instrumented(session, self._pipeline, build, configuration, job)
        ):
            notes.append(note)
            session.load(modules, configuration)
        with job.report_stage("run", configuration.name):
            frame = session.run_all_frames(job)
            if frame.records.panics and frame.buffers:
                # After a panic, the built module can continue differently from the instrumented one.
                session.load(modules, configuration)
                frame = replace(frame, buffers=session.run_all_frames(job).buffers)
        image_path = None
        if frame.image:
            image_path = options.image_path or get_artifact_path(build.crate, job, "run", configuration.name)
            write_png(frame.image, image_path)
        return RunResult(
            device=session.device,
            crate=build.crate.name,
            variant=build.variant.name,
            name=configuration.name,
            frame=frame,
            image_path=image_path and image_path.absolute(),
            assumptions=description.assumptions,
            notes=tuple(notes),
        )

    def _select_run(self, job: Job) -> tuple[VariantBuild, RunConfiguration | None]:
        """Return no configuration if an entry point runs on the defaults."""
        name, entry_point = self._options.name, self._options.entry_point
        if name is not None and entry_point is not None:
            raise InputError("a run configuration and --entry-point exclude each other")
        crates = select_crates(self._pipeline.scan(job.context), self._request.crates)
        configurations = [(crate, item) for crate in crates for item in read_run_configurations(crate).values()]
        matches = [(crate, item) for crate, item in configurations if name is None or find_key(name, [item.name])]
        matches = [(crate, item) for crate, item in matches if item.name == name] or matches
        if matches and entry_point is None:
            if len(matches) > 1:
                choices = (f"{item.name}" if name is None else f"-p {crate.name}" for crate, item in matches)
                raise InputError("there are several run configurations", hint=f"select one of {', '.join(choices)}")
            ((crate, configuration),) = matches
            return self._build_first_variants([crate], job)[0], configuration
        entry_point = entry_point or name
        builds = self._build_first_variants(crates, job) if entry_point or len(crates) == 1 else []
        shaders = [list_shaders(list_run_modules(self._pipeline, build, job, instrumented=False)) for build in builds]
        if entry_point:
            matching_builds = [
                build for build, items in zip(builds, shaders, strict=True) if match_shaders(items, entry_point)
            ]
            if not matching_builds:
                names = [item.name for _, item in configurations if name] + [
                    *(item.label for item in group) for group in shaders
                ]
                kind = "run configuration or entry point" if name else "compute, vertex or fragment entry point"
                hint = suggest_name(entry_point, names) or f"available: {', '.join(names[:20])}"
                raise InputError(f"there is no {kind} `{entry_point}`", hint=hint)
            builds, crates = matching_builds, [build.crate for build in matching_builds]
        if len(builds) != 1:
            hint = f"select one of {', '.join(crate.name for crate in crates)} with -p"
            raise InputError("there are several shader crates to run", hint=hint)
        return builds[0], None

    def _build_first_variants(self, crates: Sequence[Crate], job: Job) -> list[VariantBuild]:
        if len(self._request.variants) > 1:
            raise InputError("`run` takes one --variant", hint="`rgpu-tui test` compares variants")
        plans = self._pipeline.create_planner(job).plan_variants(crates, self._request)
        names = {plan.crate.path: plan.variant.name for plan in reversed(plans)}
        requests = (
            replace(self._request, crates=[crate], variants=[names[crate.path]])
            for crate in crates
            if crate.path in names
        )
        return [build_variants(self._pipeline, request, job)[0] for request in requests]

    def _apply_options(
        self, configuration: RunConfiguration | None, modules: Sequence[RunModule], crate: Crate
    ) -> RunConfiguration:
        options = self._options
        if configuration is None:
            configuration = create_default_configuration(modules, options.entry_point or options.name)
        passes = configuration.passes or create_default_configuration(modules).passes
        if options.workgroups:
            if not any(run_pass.compute for run_pass in passes):
                raise InputError(f"--workgroups does not apply: `{configuration.name}` has no compute pass")
            passes = tuple(replace(item, workgroups=options.workgroups) if item.compute else item for item in passes)
        changes = {name: value for name in ("size", "time", "frames") if (value := getattr(options, name)) is not None}
        configuration = replace(configuration, passes=passes, **changes)
        for assignment in options.assignments:
            configuration = override_input(configuration, assignment)
        files = (value.get("file") for value in configuration.inputs.values() if isinstance(value, dict))
        paths = tuple(str(configuration.resolve_path(file)) for file in files if isinstance(file, str))
        self._pipeline.add_watched_inputs(crate, InputSet(files=paths))
        return configuration


def load_instrumented(
    session: RunSession, pipeline: Pipeline, build: VariantBuild, configuration: RunConfiguration, job: Job
) -> str | None:
    """Load the modules that record panics and prints. Return a note if they cannot be built or run."""
    try:
        session.load(list_run_modules(pipeline, build, job, instrumented=True), configuration)
        reason = session.unsupported_reason
    except BuildError as error:
        reason = error.message
    return reason and format_unrecorded_note(build, reason)
