"""The recorded rustc command of a shader crate, and its replay. While the record is up to date, cargo is not run."""

import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.files import compute_digest
from rgpu_core.base.inputs import Fingerprint, InputSet
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.model import SourceRoot
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo_units import CargoUnit, FileStatus, read_file_status
from rgpu_core.compile.rust.cfg_usage import CfgScan, merge_scans, scan_files
from rgpu_core.compile.rust.messages import PassTiming, RustcMessage, convert_rustc_message, decode_message

# The module of the backend that logs the start and the end of each function.
ITEM_TRACE_TARGET = "rustc_codegen_spirv::maybe_pqp_cg_ssa::mono_item"
_REPLACED_OPTIONS = ("--crate-type", "--out-dir")
_MAX_COMMAND_LENGTH = 30_000 if sys.platform == "win32" else 500_000


class RustcInvocation(Struct, frozen=True, kw_only=True):
    # The shader crate's command, as cargo issued it.
    root: CargoUnit
    # The path dependencies for the GPU target, which clippy also checks.
    local_units: tuple[CargoUnit, ...]
    # The inputs of the command and of the dependencies.
    fingerprint: Fingerprint
    # The output files of all dependencies.
    libraries: dict[str, FileStatus]
    gpu_libraries: tuple[str, ...]
    cfg_scan: CfgScan
    # An opaque macro can generate a predicate that is in neither `cfg_scan` nor the shader crate's sources.
    uses_opaque_macro: bool
    diagnostics: tuple[Diagnostic, ...]
    source_roots: tuple[SourceRoot, ...]

    @property
    def digest(self) -> str:
        """Invocations with equal digests produce the same base module from the same sources."""
        parts = (self.root.cwd, self.root.args, self.root.environment, self.libraries, self.cfg_scan, self.diagnostics)
        return compute_digest(msgspec.json.encode(parts, order="deterministic"))

    def has_intact_libraries(self) -> bool:
        return all(read_file_status(Path(path)) == status for path, status in self.libraries.items())


def load_fresh_invocation(directory: BuildDirectory, dependency_key: str) -> RustcInvocation | None:
    invocation = get_invocation_entry(directory, dependency_key).load_record(RustcInvocation)
    if invocation is None or invocation.fingerprint.find_change(directory.environment):
        return None
    return invocation if invocation.has_intact_libraries() else None


def get_invocation_entry(directory: BuildDirectory, dependency_key: str) -> CacheEntry:
    return CacheEntry(directory.path / "records" / f"invocation-{dependency_key}")


class RustcResult(Struct, frozen=True):
    returncode: int
    diagnostics: tuple[Diagnostic, ...]
    # The text besides the diagnostics, such as a crash report.
    output: str
    inputs: InputSet


def run_rustc(
    program: Path,
    unit: CargoUnit,
    flags: Sequence[str],
    directory: BuildDirectory,
    output_directory: Path,
    job: Job,
    on_pass: Callable[[PassTiming], None] = lambda _: None,
    stdin: bytes | None = None,
    on_trace: Callable[[str], None] | None = None,
) -> RustcResult:
    """`flags` must include `--crate-type`, and `--emit` with `dep-info`. `on_trace` receives the plain text output."""
    diagnostics: list[Diagnostic] = []
    output_lines: list[str] = []

    def on_stderr(line: str) -> None:
        if line.startswith("time: ") and (timing := decode_message(line.removeprefix("time: "), PassTiming)):
            on_pass(timing)
        elif message := decode_message(_unwrap_file_names(line), RustcMessage):
            if diagnostic := convert_rustc_message(message, directory.workspace_root, unit.package):
                diagnostics.append(diagnostic)
        elif on_trace:
            on_trace(line)
        elif not line.startswith('{"'):
            output_lines.append(line)
            if ITEM_TRACE_TARGET not in line:
                job.log(line)

    args = [*_adapt_arguments(unit), *flags, "--out-dir", str(output_directory)]
    if sum(map(len, args)) > _MAX_COMMAND_LENGTH:
        (output_directory / "arguments").write_text("\n".join(args), encoding="utf-8")
        args = [f"@{output_directory / 'arguments'}"]
    # rustc would write a crash report into the workspace.
    environment = {"RUSTC_ICE": "0"} | directory.environment | unit.environment
    result = job.run(
        [program, *args], cwd=Path(unit.cwd), env=environment, stdin=stdin, on_stdout=job.log, on_stderr=on_stderr
    )
    dep_info_path = output_directory / unit.dep_info_path.name
    inputs = unit.read_inputs(directory.path, dep_info_path) if dep_info_path.is_file() else InputSet()
    return RustcResult(result.returncode, tuple(diagnostics), "\n".join(output_lines), inputs)


def _unwrap_file_names(line: str) -> str:
    """The linker names a file `<src/lib.rs>` if it has read the text from the module instead of the crate."""
    return re.sub(r'<([^<>"]+\.rs)>', r"\1", line) if '"file_name":"<' in line else line


def _adapt_arguments(unit: CargoUnit) -> Iterator[str]:
    arguments = iter(unit.args)
    for argument in arguments:
        if argument in _REPLACED_OPTIONS:
            next(arguments)
        elif argument == "--extern":
            extern = next(arguments)
            yield from ("--extern", extern)
            # For an rlib, cargo passes only the metadata of its dependencies. The linker also needs their code.
            if extern.endswith(".rmeta"):
                yield from ("--extern", extern.removesuffix(".rmeta") + ".rlib")
        elif not argument.startswith("--emit="):
            yield argument


def scan_shader_crate(invocation: RustcInvocation, result: RustcResult, *other_scans: CfgScan) -> CfgScan:
    """Scan the crate and its dependencies. After an early failure there is no dep-info, but errors name the file."""
    files = result.inputs.files or [error.location.file for error in result.diagnostics if error.location]
    return merge_scans([scan_files(files, invocation.root.package), invocation.cfg_scan, *other_scans])
