"""Links a shader crate again with a legalized module, after rust-gpu has rejected it or emitted an invalid one.

rust-gpu's linker runs twice more: to merge and inline the objects, and to finish the legalized module. It loads every
member of an rlib, so each time it receives the objects in the capability crate, linked by an empty crate.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import structs

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import InputError
from rgpu_core.compile.legalize.chain_trace import TRACE_ENVIRONMENT, ChainTrace
from rgpu_core.compile.legalize.layout import UnsupportedAccessError
from rgpu_core.compile.legalize.merged_chains import MergedChains
from rgpu_core.compile.legalize.module import legalize_module
from rgpu_core.compile.legalize.slice_constants import SLICE_CONSTANT_ERROR, label_whole_slices
from rgpu_core.compile.legalize.wide_constants import generate_probe_source, label_wide_constants
from rgpu_core.compile.rust.cargo_units import CargoUnit
from rgpu_core.compile.rust.flags import build_shader_flags
from rgpu_core.compile.rust.rustc import RustcInvocation, RustcResult, run_rustc
from rgpu_core.compile.rust.shader_linker import ShaderLinker
from rgpu_core.compile.rust.stub_rlibs import append_objects, read_objects
from rgpu_core.spirv.module import Module

# Dead code, such as the arguments of a panic, contains errors until the linker has inlined and removed it.
_DEFER_ERRORS_OPTION = "--no-early-report-zombies"
# Without storage classes every pointer parameter is illegal, so the linker inlines each function that has one.
_INLINE_OPTIONS = (_DEFER_ERRORS_OPTION, "--no-infer-storage-classes", "--dump-post-inline=dump")
_WIDE_CONSTANT_ERROR = re.compile(rb"unsupported constant of type `[iu]128`")
_MERGED_CHAIN_ERROR = (
    "rust-gpu miscompiles an index into an array that overlaps another field of an enum or union: use a struct instead"
)
# Their code is generated in the calling crate, or indexes no overlapping field.
_TRUSTED_RLIB_PREFIXES = tuple(
    f"lib{name}-" for name in ("core", "compiler_builtins", "glam", "spirv_std", "libm", "num_traits")
)


class Relinker:
    """`unit` is the shader crate's command, whose outputs are next to `module_path`."""

    def __init__(self, linker: ShaderLinker, invocation: RustcInvocation, unit: CargoUnit, module_path: Path) -> None:
        self._linker, self._invocation, self._unit, self._module_path = linker, invocation, unit, module_path
        self._directory = module_path.parent
        self._has_restored_offsets = False

    def relink(self, result: RustcResult, *, is_legal: bool) -> RustcResult:
        """Return the result that replaces `result`, or `result` itself if the legalized module is no better.

        If `is_legal`, the module is replaced only if the backend has merged an access chain incorrectly.
        """
        has_wide_constants = any(_WIDE_CONSTANT_ERROR.match(error.message.encode()) for error in result.diagnostics)
        objects = list(self._iterate_objects(has_wide_constants=has_wide_constants))
        if is_legal and not self._has_restored_offsets:
            return result
        if self._has_restored_offsets and not result.returncode:
            error = Diagnostic(level="error", message=_MERGED_CHAIN_ERROR, crate=self._unit.package)
            result = structs.replace(result, returncode=1, diagnostics=(*result.diagnostics, error))
        return self._legalize_objects(objects, result)

    def _legalize_objects(self, objects: list[bytes], result: RustcResult) -> RustcResult:
        job, directory = self._linker.job, self._directory / "legalized"
        job.log(f"legalizing {self._unit.package}")
        if any(error.message.startswith(SLICE_CONSTANT_ERROR) for error in result.diagnostics):
            objects = [label_whole_slices(data) if SLICE_CONSTANT_ERROR.encode() in data else data for data in objects]
        self._link_objects(objects, self._directory / "inlined", _INLINE_OPTIONS)
        dump_path = next(self._directory.glob("inlined/dump/*.spv"), None)
        if dump_path is None:
            return result
        try:
            module = legalize_module(Module.from_file(dump_path))
        # The backend's output for unsupported code can be malformed in any way, and its own error is the useful one.
        except (InputError, UnsupportedAccessError, LookupError, ValueError) as error:
            job.log(f"could not legalize {self._unit.package}: {error!r}", notice=True)
            return result
        relinked = self._link_objects([module.to_bytes()], directory, [_DEFER_ERRORS_OPTION])
        has_located_error = any(error.level == "error" and error.location for error in relinked.diagnostics)
        if relinked.returncode and not (result.returncode and has_located_error):
            job.log(f"rust-gpu rejected the legalized module of {self._unit.package}")
            return result
        for path in directory.glob("*.spv*"):
            path.replace(self._directory / path.name)
        warnings = (diagnostic for diagnostic in result.diagnostics if diagnostic.level != "error")
        return structs.replace(relinked, diagnostics=(*warnings, *relinked.diagnostics), inputs=result.inputs)

    def _iterate_objects(self, *, has_wide_constants: bool) -> Iterator[bytes]:
        """Yield the objects of the shader crate, and of each library that rustc loaded for it."""
        dep_info_path = self._directory / self._unit.dep_info_path.name
        lines = dep_info_path.read_text("utf-8", "surrogateescape").splitlines()
        loaded_paths = (Path(line[:-1].replace("\\ ", " ")) for line in lines if line.endswith((".rlib:", ".rmeta:")))
        names = {Path(path).name for path in self._invocation.gpu_libraries}
        local_units = {f"lib{unit.record_path.stem}.rlib": unit for unit in self._invocation.local_units}
        rlibs = sorted(
            {Path(self._unit.cwd, path.with_suffix(".rlib")) for path in loaded_paths}, key=lambda path: path.name
        )
        crates: list[tuple[CargoUnit | None, list[bytes], bool]] = [
            (self._unit, _read_loose_objects(self._directory), True)
        ]
        crates += (
            (local_units.get(rlib.name), read_objects(rlib), not rlib.name.startswith(_TRUSTED_RLIB_PREFIXES))
            for rlib in rlibs
            if rlib.name in names
        )
        for unit, objects, needs_check in crates:
            needs_probes = has_wide_constants and any(map(_WIDE_CONSTANT_ERROR.search, objects))
            probes = self._generate_probes(unit, objects) if unit and needs_probes else ""
            restored = self._restore_offsets(unit, objects, probes) if needs_check else []
            self._has_restored_offsets |= bool(restored)
            if unit and probes:
                yield from list(map(label_wide_constants, restored or self._compile_again(unit, probes))) or objects
            else:
                yield from restored or objects

    def _restore_offsets(self, unit: CargoUnit | None, objects: Sequence[bytes], probes: str) -> list[bytes]:
        """Return the corrected objects, or an empty list if the backend has merged no access chain incorrectly."""
        analyses = [MergedChains(data) for data in objects]
        if not any(analysis.suspect_ids for analysis in analyses):
            return []
        trace = ChainTrace()
        if unit and len(traced := self._compile_again(unit, probes, trace)) == 1:
            return list(filter(None, [MergedChains(*traced).restore_offsets(trace)]))
        return [
            analysis.restore_offsets(ChainTrace()) or data for analysis, data in zip(analyses, objects, strict=True)
        ]

    def _generate_probes(self, unit: CargoUnit, objects: Sequence[bytes]) -> str:
        """Return the source code that lets `label_wide_constants` identify the 128-bit constants of `unit`."""
        dep_info_path = self._directory / unit.dep_info_path.name if unit is self._unit else None
        inputs = unit.read_inputs(self._linker.directory.path, dep_info_path)
        sources = (Path(file).read_text("utf-8", "replace") for file in inputs.files if file.endswith(".rs"))
        return generate_probe_source(sources, include_signed=any(b"of type `i128`" in data for data in objects))

    def _compile_again(self, unit: CargoUnit, probes: str, trace: ChainTrace | None = None) -> list[bytes]:
        """Return the objects of `unit` with `probes` appended, and fill `trace`. No source file is modified."""
        build_directory, root = self._linker.directory, _find_crate_root(unit)
        directory = self._directory / f"{'traced' if trace else 'probed'}-{unit.hash}"
        # With these variables, rustc treats its standard input as the file `root`, for modules and diagnostics.
        environment = unit.environment | {"UNSTABLE_RUSTDOC_TEST_PATH": root, "UNSTABLE_RUSTDOC_TEST_LINE": "0"}
        args = (*("-" if argument == root else argument for argument in unit.args), "--cap-lints=allow")
        if trace:
            # The trace's ids refer to one object, and a cached object would have no trace.
            environment |= TRACE_ENVIRONMENT
            args += ("-Ccodegen-units=1", f"-Cincremental={directory / 'incremental'}")
        flags = (
            build_shader_flags(self._linker.request, self._linker.capability_rlib, ())
            if unit is self._unit
            else ["--crate-type=rlib", "--emit=dep-info,link"]
        )
        directory.mkdir()
        run_rustc(
            build_directory.compiler.toolchain.rustc,
            structs.replace(unit, args=args, environment=environment),
            flags,
            build_directory,
            directory,
            self._linker.job,
            stdin=Path(unit.cwd, root).read_bytes() + probes.encode(),
            on_trace=trace.parse_line if trace else None,
        )
        return _read_loose_objects(directory)

    def _link_objects(self, objects: Sequence[bytes], directory: Path, options: Sequence[str]) -> RustcResult:
        directory.mkdir()
        rlib, source_path = directory / self._linker.capability_rlib.name, directory / "empty.rs"
        rlib.write_bytes(append_objects(self._linker.capability_rlib, objects))
        source_path.write_text("#![feature(no_core)]\n#![no_core]\n")
        root = _find_crate_root(self._unit)
        args = (
            *(str(source_path) if argument == root else argument for argument in self._unit.args),
            "--cap-lints=allow",
        )
        # A backend option cannot contain a space, so its path is relative to `directory`.
        return self._linker.run(structs.replace(self._unit, args=args, cwd=str(directory)), directory, options, rlib)


def _read_loose_objects(directory: Path) -> list[bytes]:
    """The backend leaves a crate's objects in the output directory, even if the link fails."""
    return [path.read_bytes() for path in sorted(directory.glob("*.o"))]


def _find_crate_root(unit: CargoUnit) -> str:
    """cargo passes it before any option whose value is a path."""
    return next(
        argument for argument in unit.args if not argument.startswith("-") and Path(unit.cwd, argument).is_file()
    )
