"""Runs rustc and rust-gpu's linker on a shader crate."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct, structs

from rgpu_core.base.errors import InputError
from rgpu_core.base.job import Job
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo_units import CargoUnit
from rgpu_core.compile.rust.flags import build_shader_flags
from rgpu_core.compile.rust.messages import PassTiming
from rgpu_core.compile.rust.request import CompileRequest
from rgpu_core.compile.rust.rustc import RustcResult, run_rustc
from rgpu_core.spirv.targets import NAGA_WGSL


class ShaderLinker(Struct, frozen=True):
    directory: BuildDirectory
    request: CompileRequest
    capability_rlib: Path
    job: Job

    def run(
        self,
        unit: CargoUnit,
        output_directory: Path,
        options: Sequence[str] = (),
        rlib: Path | None = None,
        on_pass: Callable[[PassTiming], None] = lambda _: None,
    ) -> RustcResult:
        """`options` are for the backend. `rlib` replaces the capability crate."""
        # For this target the backend runs naga, which rejects a base module because it declares every capability, and
        # 0.11.0 keeps no SPIR-V output. The post-link dump replaces it, and the link stage translates each variant.
        is_wgsl, dump_directory = self.directory.target_config.target == NAGA_WGSL.env, output_directory / "linked"
        if is_wgsl:
            options = [*options, format_dump_option(dump_directory, Path(unit.cwd))]
        flags = build_shader_flags(self.request, rlib or self.capability_rlib, options)
        rustc = self.directory.compiler.toolchain.rustc
        result = run_rustc(rustc, unit, flags, self.directory, output_directory, self.job, on_pass)
        if not is_wgsl:
            return result
        for dump_path in dump_directory.glob("*"):
            dump_path.replace(output_directory / f"{unit.record_path.stem}.spv")
        return discard_naga_errors(result)


def format_dump_option(dump_directory: Path, cwd: Path) -> str:
    """rustc splits backend options at whitespace, so a path relative to `cwd` omits the parent names."""
    path = os.path.relpath(dump_directory, cwd) if dump_directory.drive == cwd.drive else str(dump_directory)
    if len(path.split()) > 1:
        message = f"{dump_directory}: rust-gpu cannot write a module for naga-wgsl to a path with a space"
        raise InputError(message, hint="move cargo's target directory into the workspace, or to a path without spaces")
    return f"--dump-post-link={path}"


def discard_naga_errors(result: RustcResult) -> RustcResult:
    """Return `result` as if the backend had stopped before running naga."""
    diagnostics = tuple(diagnostic for diagnostic in result.diagnostics if not diagnostic.message.startswith("Naga "))
    has_errors = any(diagnostic.level == "error" for diagnostic in diagnostics)
    only_naga_failed = diagnostics != result.diagnostics and not has_errors
    return structs.replace(result, diagnostics=diagnostics, returncode=0 if only_naga_failed else result.returncode)
