"""`test`: runs each run configuration on each variant, against its expectations and against the other variants."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import BuildError, InputError, NotReadyError, suggest_name
from rgpu_core.base.job import Job
from rgpu_core.build.pipeline import Pipeline
from rgpu_core.build.plan import BuildRequest, select_crates
from rgpu_core.build.results import VariantBuild
from rgpu_core.build.run import get_artifact_path, load_instrumented
from rgpu_core.build.run_modules import build_variants, label_variants, list_run_modules, list_wgsl_notes
from rgpu_core.gpu.buffer_comparison import select_reference
from rgpu_core.gpu.configuration import RunConfiguration, find_key, read_run_configurations
from rgpu_core.gpu.devices import find_device
from rgpu_core.gpu.expectations import OutputMismatch, check_expectations, compare_frames, update_expectation
from rgpu_core.gpu.images import write_png
from rgpu_core.gpu.model import DEFAULT_TIMEOUT_SECONDS, VulkanDevice
from rgpu_core.gpu.run_model import FrameResult, RunModule
from rgpu_core.gpu.session import RunSession
from rgpu_core.gpu.shaders import list_shaders, match_shaders
from rgpu_core.gpu.wgsl_session import WgslSession
from rgpu_core.link.instrument.records import ShaderRecords
from rgpu_core.workspace.model import Crate

# `ignored`: the variant lacks an entry point, or the device a feature.
type ShaderTestStatus = Literal["ok", "updated", "failed", "ignored"]


class ShaderTestOptions(Struct, frozen=True, kw_only=True):
    # The names of run configurations. An empty tuple selects all.
    names: tuple[str, ...] = ()
    # Replace the expected values and files that differ from the output.
    update: bool = False
    gpu: str | None = None
    timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS


class ShaderTest(Struct, frozen=True, kw_only=True):
    crate: str
    name: str
    variant: str
    status: ShaderTestStatus
    # The cause, if the status is `failed` or `ignored`.
    difference: str | None = None
    actual_image: Path | None = None
    difference_image: Path | None = None
    records: ShaderRecords = ShaderRecords()


class ShaderTestReport(Struct, frozen=True, kw_only=True):
    device: VulkanDevice
    tests: tuple[ShaderTest, ...]
    notes: tuple[str, ...]
    filtered_count: int
    seconds: float

    def raise_for_errors(self) -> None:
        """Raise BuildError if a test failed, and NotReadyError if a configuration ran on no variant."""
        if count := sum(test.status == "failed" for test in self.tests):
            raise BuildError(f"{count} of {len(self.tests)} tests failed")
        executed_keys = {(test.crate, test.name) for test in self.tests if test.status != "ignored"}
        for test in self.tests:
            if (test.crate, test.name) not in executed_keys:
                raise NotReadyError(f"`{test.name}` ran on no variant: {test.difference}")


class _VariantRun(Struct, frozen=True):
    name: str
    frame: FrameResult

    @property
    def is_comparable(self) -> bool:
        return self.frame.ok and not self.frame.records.panics


def run_shader_tests(
    pipeline: Pipeline, request: BuildRequest, options: ShaderTestOptions, job: Job
) -> ShaderTestReport:
    crates = select_crates(pipeline.scan(job.context), request.crates)
    all_configurations = [(crate, item) for crate in crates for item in read_run_configurations(crate).values()]
    names = [item.name for _, item in all_configurations]
    if not names:
        hint = "add a [package.metadata.rgpu.runs.NAME] table to a shader crate"
        raise InputError(f"{crates[0].manifest_path}: there is no run configuration to test", hint=hint)
    for name in options.names:
        if not find_key(name, names):
            hint = suggest_name(name, names) or f"available: {', '.join(names)}"
            raise InputError(f"there is no run configuration `{name}`", hint=hint)
    selected_configurations = [
        (crate, item) for crate, item in all_configurations if not options.names or find_key(item.name, options.names)
    ]
    builds = build_variants(pipeline, replace(request, crates=[crate for crate, _ in selected_configurations]), job)
    device, timeout_seconds = find_device(job, options.gpu), options.timeout_seconds
    with RunSession(device, timeout_seconds) as session, WgslSession(device, timeout_seconds) as wgsl_session:
        start_time, tester = time.perf_counter(), _Tester(pipeline, session, wgsl_session, job, update=options.update)
        tests = [*tester.test_configuration(crate, item, builds) for crate, item in selected_configurations]
    return ShaderTestReport(
        device=device,
        tests=tuple(tests),
        notes=tuple(dict.fromkeys(tester.notes)),
        filtered_count=len(all_configurations) - len(selected_configurations),
        seconds=time.perf_counter() - start_time,
    )


class _Tester:
    def __init__(
        self, pipeline: Pipeline, session: RunSession, wgsl_session: WgslSession, job: Job, *, update: bool
    ) -> None:
        self._wgsl_session = wgsl_session
        self._pipeline, self._session, self._job, self._update = pipeline, session, job, update
        self.notes: list[str] = []

    def test_configuration(
        self, crate: Crate, configuration: RunConfiguration, builds: Sequence[VariantBuild]
    ) -> Iterator[ShaderTest]:
        builds = [build for build in builds if build.crate.path == crate.path]
        modules = [list_run_modules(self._pipeline, build, self._job, instrumented=False) for build in builds]
        missing_names = [_find_missing_entry_point(configuration, items) for items in modules]
        runs = []
        for label, build, items, missing_name in zip(
            label_variants(builds), builds, modules, missing_names, strict=True
        ):
            # If every variant lacks the entry point, loading reports the misspelled name.
            if missing_name and not all(missing_names):
                runs.append(
                    _VariantRun(label, FrameResult(status="unsupported", message=f"it has no `{missing_name}`"))
                )
            else:
                runs.append(_VariantRun(label, self._run_variant(configuration, build, label, items)))
        reference, is_updated = self._select_reference(configuration, runs), False
        if self._update and reference:
            for mismatch in list(check_expectations(configuration, reference.frame, is_update=True)):
                update_expectation(configuration, str(mismatch.key), reference.frame)
                is_updated = True
            if is_updated:
                crate = self._pipeline.scan(self._job.context).get_crate(str(crate.path))
                configuration = read_run_configurations(crate)[configuration.name]
        for run in runs:
            test = self._evaluate_run(crate, configuration, run, reference)
            yield replace(test, status="updated") if is_updated and test.status == "ok" else test

    def _run_variant(
        self, configuration: RunConfiguration, build: VariantBuild, label: str, modules: Sequence[RunModule]
    ) -> FrameResult:
        """The outputs come from the modules that a build writes, and the records from a second, instrumented run."""
        session, job = self._session, self._job
        output_session = self._wgsl_session if any(module.wgsl for module in modules) else session
        output_session.load(modules, configuration)
        if output_session is not session and (reason := output_session.unsupported_reason):
            self.notes += [f"`{configuration.name}`: {note}: {reason}" for note in list_wgsl_notes(build, label)]
            (output_session := session).load(modules, configuration)
        frame = output_session.run_all_frames(job)
        if not frame.ok:
            return frame
        if note := load_instrumented(session, self._pipeline, build, configuration, job):
            self.notes.append(note)
        elif session.is_recording:
            recorded_frame = session.run_all_frames(job)
            return replace(frame, records=recorded_frame.records) if recorded_frame.ok else recorded_frame
        return frame

    def _select_reference(self, configuration: RunConfiguration, runs: Sequence[_VariantRun]) -> _VariantRun | None:
        if not (candidates := [run for run in runs if run.is_comparable]):
            return None
        passing_runs = [
            run for run in candidates if not any(check_expectations(configuration, run.frame, is_update=self._update))
        ]
        return select_reference(
            passing_runs or candidates, lambda left, right: not compare_frames(configuration, left.frame, right.frame)
        )

    def _evaluate_run(
        self, crate: Crate, configuration: RunConfiguration, run: _VariantRun, reference: _VariantRun | None
    ) -> ShaderTest:
        frame = run.frame
        test = ShaderTest(
            crate=crate.name, name=configuration.name, variant=run.name, status="ok", records=frame.records
        )
        actual_path, difference_path = (
            get_artifact_path(crate, self._job, "test", configuration.name, run.name, kind)
            for kind in ("actual", "difference")
        )
        for path in (actual_path, difference_path):
            path.unlink(missing_ok=True)
        if not frame.ok:
            return replace(
                test, status="ignored" if frame.status == "unsupported" else "failed", difference=frame.message
            )
        mismatches = [OutputMismatch(str(panic)) for panic in frame.records.panics]
        mismatches = mismatches or list(check_expectations(configuration, frame))
        if not mismatches and reference and (mismatch := compare_frames(configuration, reference.frame, frame)):
            mismatches = [replace(mismatch, message=f"differs from `{reference.name}`: {mismatch.message}")]
        if not mismatches:
            return test
        test = replace(test, status="failed", difference="\n".join(mismatch.message for mismatch in mismatches))
        if frame.image:
            write_png(frame.image, actual_path)
            test = replace(test, actual_image=actual_path)
        for image in filter(None, (mismatch.difference_image for mismatch in mismatches)):
            write_png(image, difference_path)
            test = replace(test, difference_image=difference_path)
        return test


def _find_missing_entry_point(configuration: RunConfiguration, modules: Sequence[RunModule]) -> str | None:
    shaders = list_shaders(modules)
    names = (name for item in configuration.passes for name in (item.compute, item.vertex, item.fragment) if name)
    return next((name for name in names if not match_shaders(shaders, name)), None)
