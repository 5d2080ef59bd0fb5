"""Compiles a shader crate for the CPU, and links programs against it."""

from pathlib import Path

from msgspec import Struct

from rgpu_core.base.errors import BuildError
from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.compile.model import RustUnit
from rgpu_core.compile.rust.compiler import provision_compilers
from rgpu_core.compile.rust.messages import CargoMessage, convert_rustc_message, decode_message
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.model import Toolchain
from rgpu_core.workspace.cargo_config import create_target_directory, find_target_directory

# The name under which a program imports the shader crate.
LIBRARY_NAME = "shader_crate"

_HARNESS_PATH = Path(__file__).with_name("cpu_harness.rs")
# The profile's overflow checks and debug assertions stay, because they affect results. Optimization only costs time.
_PROFILE_OVERRIDES = frozendict(OPT_LEVEL="0", BUILD_OVERRIDE_OPT_LEVEL="0", DEBUG="false", LTO="off", PANIC="unwind")


class CpuLibrary(Struct, frozen=True):
    toolchain: Toolchain
    # Makes the crate and its dependencies available to rustc.
    rustc_flags: tuple[str, ...]

    def link_harness(self, invocation_source: str, directory: Path, job: Job) -> Path:
        """Build `cpu_harness.rs` in `directory`, and return the executable. Raises BuildError."""
        (directory / "invocation.rs").write_text(invocation_source, encoding="utf-8")
        (directory / "main.rs").write_bytes(_HARNESS_PATH.read_bytes())
        executable = directory / "harness.exe"
        flags = ("--edition=2021", "--cap-lints=allow", "--error-format=short", *self.rustc_flags)
        environment = build_cargo_environment(self.toolchain, job.context)
        result = job.run([self.toolchain.rustc, "main.rs", "-o", executable, *flags], cwd=directory, env=environment)
        if not result.ok:
            job.log(result.stderr_text)
            first_line, _, _ = result.stderr_text.partition("\n")
            raise BuildError(first_line[first_line.find("error") :])
        return executable


def build_cpu_library(unit: RustUnit, job: Job) -> CpuLibrary:
    """Uses the toolchain, the features and the profile of the GPU build. Raises BuildError."""
    crate, options = unit.crate, unit.variant.compile
    toolchain = provision_compilers([unit], job)[crate.path].toolchain
    target_directory = find_target_directory(crate.workspace_root, job.context)
    create_target_directory(target_directory)
    # cargo identifies path crates by relative path, so two workspaces must never share a build directory.
    directory = target_directory / "rgpu" / "cpu" / compute_digest(str(crate.workspace_root))[:10]
    profile = "release" if options.release else "dev"
    environment = build_cargo_environment(toolchain, job.context, (), directory)
    environment |= {f"CARGO_PROFILE_{profile.upper()}_{key}": value for key, value in _PROFILE_OVERRIDES.items()}
    command: list[str | Path] = [toolchain.cargo, "rustc", "--lib", "--crate-type=rlib", "--locked"]
    command += ["--manifest-path", crate.manifest_path, "--profile", profile, "--target", toolchain.host]
    command += ["--message-format=json-diagnostic-rendered-ansi", f"--features={','.join(options.features)}"]
    command += ["--no-default-features"] * (not options.default_features)
    with job.report_stage("compile", f"{crate.name} for the CPU"):
        result = job.run(command, cwd=crate.path, env=environment, on_stderr=job.log)
        messages = list(filter(None, (decode_message(line, CargoMessage) for line in result.stdout_text.splitlines())))
        if not result.ok:
            reports = (message.message for message in messages if message.message)
            diagnostics = filter(
                None, (convert_rustc_message(item, crate.workspace_root, crate.name) for item in reports)
            )
            _, _, cause = result.stderr_text.strip().rpartition("error: ")
            errors = [diagnostic for diagnostic in diagnostics if diagnostic.level == "error"]
            raise BuildError(f"cannot compile {crate.name} for the CPU: {cause}", diagnostics=errors)
    artifacts = [message for message in messages if message.reason == "compiler-artifact"]
    directories = dict.fromkeys(Path(name).parent for artifact in artifacts for name in artifact.filenames)
    # The crate's library follows its build script.
    *_, library = (artifact for artifact in artifacts if crate.manifest_path.samefile(artifact.manifest_path))
    flags = [f"--extern={LIBRARY_NAME}={name}" for name in library.filenames]
    return CpuLibrary(toolchain, (*flags, *(f"-Ldependency={path}" for path in directories)))
