"""The cargo invocation. It builds the dependencies of shader crates, but not the shader crates themselves."""

import json
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.files import read_text, write_atomic
from rgpu_core.base.job import Job
from rgpu_core.base.processes import ProcessResult
from rgpu_core.compile.overlay.source_copy import CoreOverlay
from rgpu_core.compile.repair_keys import LIBM_OVERLAY_PATH
from rgpu_core.compile.rust.build_directory import ENCLOSING_BUILDS_VARIABLE, BuildDirectory
from rgpu_core.compile.rust.cargo_units import UNIT_HASH, CargoUnit, read_units
from rgpu_core.compile.rust.flags import build_feature_flags, list_package_flags
from rgpu_core.compile.rust.messages import CargoMessage, convert_rustc_message, decode_message
from rgpu_core.compile.rust.progress import CompileProgress
from rgpu_core.compile.rust.request import CompileRequest
from rgpu_core.compile.rust.support_crates import ensure_rustc_wrapper
from rgpu_core.compile.rust.vendoring import prepare_vendor_arguments, raise_if_library_is_not_vendored
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.lockfile import Lockfile, read_lockfile
from rgpu_core.toolchain.spirv_std import create_stale_lockfile_error, find_spirv_std_packages
from rgpu_core.toolchain.target_spec import prepare_target_arguments
from rgpu_core.workspace.model import Crate

type Batch = list[CompileRequest]

# The first minor version of cargo with `resolver.feature-unification = "package"`.
_PER_PACKAGE_FEATURES_SINCE = 90
# rust-gpu uses one codegen unit. The target always aborts and the backend has no LTO, so other values for `panic` and
# `lto` would only cause a rebuild of `core`.
_PROFILE_OVERRIDES = {"CODEGEN_UNITS": "1", "PANIC": "unwind", "LTO": "false"}
# The first minor version of cargo that is known to support `resolver.lockfile-path`.
_LOCKFILE_PATH_SINCE = 96


def group_into_batches(requests: Sequence[CompileRequest], lockfile: Lockfile) -> list[Batch]:
    """Group the requests that one cargo run can build with the same features as separate runs would."""
    closures = (lockfile.find_reachable_packages(request.crate) for request in requests)
    dependency_names = {package.name for _, *dependencies in filter(None, closures) for package in dependencies}
    batches: dict[object, Batch] = defaultdict(list)
    for request in requests:
        crate, root, options = request.crate, request.crate.workspace_root, request.variant.compile
        local_directories = (path for path in (crate.path, *crate.path.parents) if not root.is_relative_to(path))
        has_local_config = any((directory / ".cargo").is_dir() for directory in local_directories)
        has_custom_features = options.features or not options.default_features
        is_isolated = has_custom_features or has_local_config or crate.name in dependency_names
        can_batch = request.compiler.toolchain.minor >= _PER_PACKAGE_FEATURES_SINCE and not is_isolated
        batches[options.release if can_batch else request].append(request)
    return list(batches.values())


class CargoBuild:
    """One cargo run. `run` fills the public attributes from its output."""

    def __init__(
        self, directory: BuildDirectory, batch: Batch, lockfile: Lockfile, progress: CompileProgress, job: Job
    ) -> None:
        self._directory, self._requests, self._lockfile = directory, batch, lockfile
        self._progress, self._job = progress, job
        self._cwd = batch[0].crate.path if len(batch) == 1 else directory.workspace_root
        # Prepared here, because a symlink that is created after the build's start time counts as a changed input.
        self._vendor_arguments = prepare_vendor_arguments(directory, self._cwd)
        self._overlay = CoreOverlay(directory.compiler.toolchain, job) if directory.repair else None
        self._package_directories: dict[str, Path] = {}
        self._script_runs: list[tuple[str, Path]] = []
        # The unit of each shader crate that cargo reached, by resolved package directory.
        self.root_units: dict[Path, CargoUnit] = {}
        # The hashes of the units that were built or were fresh.
        self.finished_hashes: set[str] = set()
        # By package directory.
        self.diagnostics: dict[Path, list[Diagnostic]] = defaultdict(list)
        # From cargo itself and from build scripts.
        self.warnings: list[Diagnostic] = []

    def run(self) -> ProcessResult:
        self._progress.start_phase()
        cwd = self._cwd
        with self._directory.create_scratch_directory() as record_directory:
            command, env = self._build_command(), self._build_environment(record_directory)
            result = self._job.run(command, cwd=cwd, env=env, on_stdout=self._on_stdout, on_stderr=self._on_stderr)
            units = read_units(record_directory, self._job.context).values()
        if not result.ok:
            raise_if_library_is_not_vendored(self._directory, cwd, result)
        if self._overlay and self._overlay.exclude_failed_items(chain.from_iterable(self.diagnostics.values())):
            self.diagnostics.clear()
            return self.run()
        self.root_units = {unit.package_directory.resolve(): unit for unit in units}
        return result

    @property
    def script_runs(self) -> list[tuple[Path, Path]]:
        """The package directory and `OUT_DIR` of each build script that ran or was fresh."""
        directories = self._package_directories
        return [(directories[package], out_dir) for package, out_dir in self._script_runs if package in directories]

    def _build_command(self) -> list[str | Path]:
        directory, options = self._directory, self._requests[0].variant.compile
        compiler, is_single = directory.compiler, len(self._requests) == 1
        command: list[str | Path] = [compiler.toolchain.cargo, "rustc" if is_single else "build", "--lib", "--locked"]
        command += ["--message-format=json-diagnostic-rendered-ansi", *compiler.release.cargo_args]
        command += ["--profile", "release" if options.release else "dev"]
        command += prepare_target_arguments(compiler, directory.target_config.target, self._job.context)
        command += ["--target-dir", directory.path, *build_lockfile_arguments(directory, self._lockfile.path)]
        command += self._vendor_arguments
        for crate in (request.crate for request in self._requests):
            is_ambiguous = len(self._lockfile.find_packages(crate.name)) > 1
            command.append(f"--package={crate.name}@{crate.version}" if is_ambiguous else f"--package={crate.name}")
        if not is_single:
            command += ["--keep-going", "-Zfeature-unification", '--config=resolver.feature-unification="package"']
        if options.features:
            command.append(f"--features={','.join(options.features)}")
        if not options.default_features:
            command.append("--no-default-features")
        command += self._job.context.environment.get("RUSTGPU_CARGOFLAGS", "").split()
        # Any extra flag gives the unit a hash that differs from the same crate built as a dependency.
        return [*command, "--", "-Zunstable-options"] if is_single else command

    def _build_environment(self, record_directory: Path) -> dict[str, str]:
        directory, toolchain, lockfile = self._directory, self._directory.compiler.toolchain, self._lockfile
        environment = build_cargo_environment(toolchain, self._job.context, directory.rustflags, directory.path) | {
            ENCLOSING_BUILDS_VARIABLE: os.pathsep.join([*directory.enclosing_builds, str(directory.path)]),
            "RUSTC_WRAPPER": str(ensure_rustc_wrapper(toolchain, self._job)),
            # The progress bar is cargo's only report of the total number of units.
            "CARGO_TERM_PROGRESS_WHEN": "always",
            "CARGO_TERM_PROGRESS_WIDTH": "100",
            # Adds a hash to the file name of a `dylib`, so that builds with different features can coexist.
            "__CARGO_DEFAULT_LIB_METADATA": "rgpu",
        }
        for profile in ("RELEASE", "DEV"):
            environment |= {f"CARGO_PROFILE_{profile}_{key}": value for key, value in _PROFILE_OVERRIDES.items()}
        package_flags = list_package_flags(self._requests, lockfile)
        checksums = (zlib.crc32(os.fsencode(f"{name}={value}")) for name, value in environment.items())
        wrapper_settings = {
            "INHERITED_CHECKSUMS": " ".join(map(str, checksums)),
            "BUILD_DIRECTORY": str(directory.path),
            "ROOT_RECORD_DIRECTORY": str(record_directory),
            "CORE_OVERLAY": str(self._overlay.ensure_copy() or "") if self._overlay else "",
            "LIBM_OVERLAY": str(LIBM_OVERLAY_PATH) if directory.repair else "",
            "GPU_FLAGS": " ".join(build_feature_flags(directory)),
            "PACKAGE_FLAGS": " ".join(f"{name}:{flag}" for name, flag in package_flags),
        }
        return environment | {f"RGPU_WRAPPER_{name}": value for name, value in wrapper_settings.items()}

    def _on_stdout(self, line: str) -> None:
        if (message := decode_message(line, CargoMessage)) is None:
            self._job.log(line)
        elif message.message:
            package = _parse_package_name(message.package_id)
            if diagnostic := convert_rustc_message(message.message, self._directory.workspace_root, package):
                self.diagnostics[Path(message.manifest_path).parent].append(diagnostic)
        elif message.reason == "compiler-artifact":
            self._package_directories[message.package_id] = Path(message.manifest_path).parent
            self.finished_hashes.update(key for name in message.filenames for key in UNIT_HASH.findall(name)[-1:])
            self._progress.report(completed_steps=1)
        elif message.reason == "build-script-executed":
            self._script_runs.append((message.package_id, Path(message.out_dir)))
            self._progress.report(completed_steps=1)

    def _on_stderr(self, line: str) -> None:
        *progress_bars, text = re.sub(r"\x1b\[K|\x1b\][^\x1b]*\x1b\\", "", line).split("\r")
        for progress_bar in progress_bars:
            if total := re.search(r"Building .* \d+/(\d+)", progress_bar):
                self._progress.set_phase_total(int(total[1]))
        if not text.strip() or text.lstrip().startswith(("Building [", "Finished ")):
            return
        self._job.log(text.strip(), notice=text.lstrip().startswith("Blocking"))
        if text.startswith("warning: "):
            # cargo prints the warning of a build script as `name@version: text`.
            warning = text.removeprefix("warning: ")
            crate, message = warning.partition("@")[0], warning.partition(": ")[2]
            self.warnings.append(Diagnostic(level="warning", message=message, crate=crate))
        elif package := re.match(r"\s*(?:Compiling|Downloaded) (\S+)", text):
            self._progress.report(package[1])


def _parse_package_name(package_id: str) -> str:
    """`package_id` has the form `path+file:///a/b#1.0`, `registry+…#b@1.0` or, in older versions, `b 1.0 (…)`."""
    if " " in package_id:
        return package_id.partition(" ")[0]
    url, _, fragment = package_id.rpartition("#")
    return fragment.partition("@")[0] if "@" in fragment else url.partition("?")[0].rpartition("/")[2]


def build_lockfile_arguments(directory: BuildDirectory, lockfile_path: Path) -> list[str]:
    if lockfile_path.parent == directory.workspace_root:
        return []
    return ["-Zlockfile-path", f"--config=resolver.lockfile-path={json.dumps(str(lockfile_path), ensure_ascii=False)}"]


def create_updated_lockfile(directory: BuildDirectory, crate: Crate, job: Job) -> Lockfile:
    """Copy Cargo.lock into `directory` and update the copy, so that the user's file is never modified."""
    toolchain, original = directory.compiler.toolchain, read_lockfile(crate)
    if toolchain.minor >= _LOCKFILE_PATH_SINCE:
        path = directory.path / "lock" / "Cargo.lock"
        write_atomic(path, original.path.read_bytes())
        command = [str(toolchain.cargo), "update", "--workspace", *build_lockfile_arguments(directory, path)]
        environment = build_cargo_environment(toolchain, job.context, (), directory.path)
        result = job.run(command, cwd=crate.path, env=environment)
        new_lockfile = Lockfile(path, read_text(path))
        # The original spirv-std version selected the compiler, so it must not change.
        packages = find_spirv_std_packages(crate, original)
        if result.ok and find_spirv_std_packages(crate, new_lockfile)[:1] == packages[:1]:
            return new_lockfile
    raise create_stale_lockfile_error(crate, original.path)
