"""`Workbench`, the facade of the core. Its methods bind the job to a context and delegate."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from rgpu_core.base.context import Context, read_context
from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.job import Job
from rgpu_core.settings.schema import Overrides
lazy from rgpu_core.build.build_script import run_build_script
lazy from rgpu_core.build.history import find_previous_build
lazy from rgpu_core.build.pipeline import Pipeline
lazy from rgpu_core.build.plan import BuildRequest, Drafts
lazy from rgpu_core.build.results import BuildResult, VariantBuild
lazy from rgpu_core.build.run import RunOptions, ShaderRunner
lazy from rgpu_core.build.run_modules import list_run_modules
lazy from rgpu_core.build.shader_tests import ShaderTestOptions, ShaderTestReport, run_shader_tests
lazy from rgpu_core.build.size_analysis import create_source_maps, measure_total_sizes
lazy from rgpu_core.build.verify import verify_workspace
lazy from rgpu_core.compile.driver import install_release
lazy from rgpu_core.devices.model import DeviceProfile
lazy from rgpu_core.gpu.run_model import RunModule
lazy from rgpu_core.gpu.verification import Verification, VerifyOptions
lazy from rgpu_core.inspect.diff import ModuleSnapshot
lazy from rgpu_core.inspect.sizes import SizeReport
lazy from rgpu_core.inspect.source_map import SourceMap
lazy from rgpu_core.settings.model import CrateSettings
lazy from rgpu_core.toolchain.doctor.model import DoctorCheck, DoctorFix
lazy from rgpu_core.toolchain.doctor.runner import apply_doctor_fix
lazy from rgpu_core.toolchain.model import Compiler
lazy from rgpu_core.toolchain.preference import save_toolchain_preference
lazy from rgpu_core.toolchain.status import ToolchainStatus, get_toolchain_status
lazy from rgpu_core.workspace.model import Crate, Workspace

_NO_OVERRIDES = Overrides()


class Workbench:
    """The workspace that contains the directory `start`. Methods block, and are thread-safe."""

    def __init__(self, start: str | os.PathLike[str] = ".", *, toolchain: str | None = None) -> None:
        self.start = Path(start).absolute()
        self.toolchain = toolchain

    @property
    def context(self) -> Context:
        """The current environment, with this workbench's toolchain."""
        return read_context(self.toolchain)

    @property
    def workspace(self) -> Workspace:
        """The result of the last scan."""
        return self._pipeline.get_workspace(self.context)

    def scan(self) -> Workspace:
        """Read the manifests and sources. Starts no process and downloads nothing."""
        return self._pipeline.scan(self.context)

    def settings(self, crate: str | Crate, overrides: Overrides = _NO_OVERRIDES) -> CrateSettings:
        return self._pipeline.create_planner(self._bind_job(None)).resolve_settings(self._get_crate(crate), overrides)

    def build(
        self,
        crates: Sequence[str | Crate] = (),
        variants: Sequence[str] = (),
        overrides: Overrides = _NO_OVERRIDES,
        *,
        drafts: Drafts | None = None,
        write: bool = True,
        require_tools: bool = True,
        job: Job | None = None,
    ) -> BuildResult:
        """Scan, compile and link; by default every variant of every shader crate.

        Errors in the user's code are in the result; all others are raised. If `write` is false, only the cache changes.
        If `require_tools` is false and spirv-tools is missing, modules are neither optimized nor validated.
        """
        request = BuildRequest(crates, variants, overrides, drafts)
        return self._pipeline.build(request, self._bind_job(job), write=write, require_tools=require_tools)

    def preview(
        self, crate: str | Crate, variant: str, overrides: Overrides = _NO_OVERRIDES, job: Job | None = None
    ) -> tuple[VariantBuild, ...] | None:
        """Link `variant` for each of its targets without writing output. Return None if it requires a compile."""
        request = BuildRequest(variants=[variant], overrides=overrides)
        return self._pipeline.preview(self._get_crate(crate), request, self._bind_job(job))

    def check(
        self,
        crates: Sequence[str | Crate] = (),
        variants: Sequence[str] = (),
        overrides: Overrides = _NO_OVERRIDES,
        *,
        clippy: bool = False,
        lint_args: Sequence[str] = (),
        job: Job | None = None,
    ) -> tuple[Diagnostic, ...]:
        """Check the GPU crates without linking. Return the warnings; raise `BuildError` for errors."""
        request = BuildRequest(crates, variants, overrides)
        return self._pipeline.check(request, self._bind_job(job), clippy=clippy, lint_args=lint_args)

    def verify(
        self,
        crates: Sequence[str | Crate] = (),
        variants: Sequence[str] = (),
        overrides: Overrides = _NO_OVERRIDES,
        options: VerifyOptions | None = None,
        *,
        drafts: Drafts | None = None,
        job: Job | None = None,
    ) -> Verification:
        """Run each compute entry point in every variant that contains it, and compare the results."""
        request = BuildRequest(crates, variants, overrides, drafts)
        return verify_workspace(self._pipeline, request, options or VerifyOptions(), self._bind_job(job))

    def create_runner(
        self,
        crates: Sequence[str | Crate] = (),
        variants: Sequence[str] = (),
        overrides: Overrides = _NO_OVERRIDES,
        options: RunOptions | None = None,
    ) -> ShaderRunner:
        """Return a context manager whose `run(job)` builds and runs one run configuration or entry point."""
        request = BuildRequest(crates, variants, overrides)
        return ShaderRunner(self._pipeline, request, options or RunOptions(), self._bind_job)

    def test(
        self,
        crates: Sequence[str | Crate] = (),
        variants: Sequence[str] = (),
        overrides: Overrides = _NO_OVERRIDES,
        options: ShaderTestOptions | None = None,
        job: Job | None = None,
    ) -> ShaderTestReport:
        """Run each run configuration on each variant, against its expectations and against the other variants."""
        request = BuildRequest(crates, variants, overrides)
        return run_shader_tests(self._pipeline, request, options or ShaderTestOptions(), self._bind_job(job))

    def list_run_modules(
        self, build: VariantBuild, job: Job | None = None, *, instrumented: bool = False
    ) -> tuple[RunModule, ...]:
        """Return the modules for a `RunSession`. `instrumented` ones record panics and prints."""
        return list_run_modules(self._pipeline, build, self._bind_job(job), instrumented=instrumented)

    def build_for_cargo(
        self,
        out_dir: Path,
        crates: Sequence[str | Crate] = (),
        variants: Sequence[str] = (),
        overrides: Overrides = _NO_OVERRIDES,
        job: Job | None = None,
    ) -> tuple[BuildResult | None, list[str]]:
        """Build for a `build.rs`. Return the result, or None if stub bindings suffice, and cargo's directives."""
        return run_build_script(self._pipeline, BuildRequest(crates, variants, overrides), out_dir, self._bind_job(job))

    def watch(self, crates: Sequence[str | Crate] = (), job: Job | None = None) -> Iterator[frozenset[Path]]:
        """Yield an empty set at once, and then the changed files whenever a rebuild is required."""
        return self._pipeline.watch(crates, self._bind_job(job))

    def install(
        self, crates: Sequence[str | Crate] = (), job: Job | None = None, overrides: Overrides = _NO_OVERRIDES
    ) -> tuple[Compiler, ...]:
        """Install the compilers and tools that `crates` require, with the consent of `job`."""
        return self._pipeline.install(BuildRequest(crates, overrides=overrides), self._bind_job(job))

    def install_release(self, version: str, job: Job | None = None) -> Compiler:
        return install_release(version, self._bind_job(job))

    def create_source_maps(self, build: VariantBuild, job: Job | None = None) -> tuple[SourceMap, ...]:
        return create_source_maps(build, self._pipeline.linker, self._bind_job(job))

    def sizes(self, build: VariantBuild, job: Job | None = None) -> SizeReport:
        return measure_total_sizes(self.create_source_maps(build, job))

    def create_snapshot(self, build: VariantBuild, name: str | None = None, job: Job | None = None) -> ModuleSnapshot:
        """Return `build` as an operand of a diff."""
        infos = tuple(module.info for module in build.modules)
        return ModuleSnapshot(name or build.subject, infos, self.sizes(build, job))

    def find_previous_build(self, build: VariantBuild) -> VariantBuild | None:
        """Return the most recent output of the same variant, from any process, that differs from `build`."""
        return find_previous_build(build, self.context)

    def load_device(self, name: str, job: Job | None = None) -> DeviceProfile:
        """`name` is a built-in profile, `local`, or the path of a Vulkan Profiles file."""
        return self._pipeline.devices.load_device(name, self._bind_job(job))

    def describe_toolchains(self, crate: str | Crate, job: Job | None = None) -> ToolchainStatus:
        """Report the crate's rust-gpu release and the compatibility of each installed toolchain. Installs nothing."""
        return get_toolchain_status(self._get_crate(crate), self._bind_job(job), self.settings(crate).install)

    def choose_toolchain(self, crate: str | Crate, name: str | None) -> None:
        """Save `name` as this user's toolchain for the crate's workspace. None restores automatic selection."""
        save_toolchain_preference(self._get_crate(crate).workspace_root, name)
        self.toolchain = name

    def diagnose_setup(self, job: Job | None = None) -> tuple[DoctorCheck, ...]:
        """Run the checks of `doctor`. Outside a workspace, only the machine is checked."""
        return self._pipeline.diagnose_setup(self._bind_job(job))

    def apply_doctor_fix(self, fix: DoctorFix, job: Job | None = None) -> None:
        apply_doctor_fix(fix, self._pipeline.last_workspace, self._bind_job(job))

    @cached_property
    def _pipeline(self) -> Pipeline:
        return Pipeline(self.start)

    def _bind_job(self, job: Job | None) -> Job:
        return (job or Job()).bind(self.context)

    def _get_crate(self, crate: str | Crate) -> Crate:
        return self.workspace.get_crate(crate) if isinstance(crate, str) else crate
