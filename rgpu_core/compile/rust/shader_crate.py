"""The last step of a compile: rustc on the shader crate, including rust-gpu's linker."""

import time
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import msgspec
from msgspec import structs

from rgpu_core.base.diagnostics import Diagnostic, Location
from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheEntry
from rgpu_core.compile.legalize.detection import has_illegal_pointers, has_interface_enum, has_pointer_casts
from rgpu_core.compile.model import BaseModule
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo_units import CargoUnit
from rgpu_core.compile.rust.cfg_usage import CfgScan
from rgpu_core.compile.rust.errors import diagnose_rustc_failure, find_target_dependent_errors, is_environment_failure
from rgpu_core.compile.rust.module_cache import CachedModule, ModuleCache
from rgpu_core.compile.rust.progress import LinkProgress
from rgpu_core.compile.rust.request import CompileRequest, StepResult
from rgpu_core.compile.rust.rustc import ITEM_TRACE_TARGET, RustcInvocation, RustcResult, scan_shader_crate
from rgpu_core.compile.rust.shader_linker import ShaderLinker
from rgpu_core.compile.rust.stub_rlibs import StubRlibs
from rgpu_core.compile.rust.support_crates import ensure_capability_crate
lazy from rgpu_core.compile.rust.cfg_observation import enable_cfg_reports, extract_cfg_reports
lazy from rgpu_core.compile.rust.relinker import Relinker


def compile_shader_crate(
    directory: BuildDirectory, request: CompileRequest, invocation: RustcInvocation, job: Job
) -> StepResult:
    cache = ModuleCache(request)
    if entry := _revalidate_entry(cache, directory, invocation):
        return entry.result
    compiler, config, root = directory.compiler, directory.target_config, invocation.root
    capability_rlib, declared_features = ensure_capability_crate(compiler, config.target, job)
    timing_entries = (cache.directory / "timings", CacheEntry(capability_rlib.with_name("timings")))
    stubs = StubRlibs(directory, invocation, request.crate.name)
    linker = ShaderLinker(directory, request, capability_rlib, job)
    with directory.create_scratch_directory() as output_directory:
        module_path = output_directory / f"{root.record_path.stem}.spv"
        start_time_ns = time.time_ns()
        for unit in filter(None, [stubs.create_stubbed_unit(output_directory), root]):
            progress = LinkProgress(*timing_entries, request.crate.name, job)
            command = enable_cfg_reports(unit) if invocation.uses_opaque_macro else unit
            result = linker.run(command, output_directory, on_pass=progress.on_pass)
            if not stubs.record_unresolved_symbols(result.diagnostics):
                break
        is_linked = not result.returncode and module_path.is_file()
        can_relink = not is_environment_failure(result.returncode, result.output, result.diagnostics)
        if request.repair and progress.has_started and can_relink:
            data = module_path.read_bytes() if is_linked else b""
            is_legal = is_linked and not has_illegal_pointers(data)
            files = (*result.inputs.files, *invocation.fingerprint.inputs.files)
            if not is_legal or has_interface_enum(data) or has_pointer_casts(files):
                result = Relinker(linker, invocation, unit, module_path).relink(result, is_legal=is_legal)
        result, observed_scan = extract_cfg_reports(result) if invocation.uses_opaque_macro else (result, CfgScan())
        scan = scan_shader_crate(invocation, result, observed_scan)
        diagnostics = (*invocation.diagnostics, *result.diagnostics)
        if result.returncode or not module_path.is_file():
            inputs = invocation.fingerprint.inputs | result.inputs
            if "panicked" in result.output:
                diagnostics += tuple(_report_nul_characters(inputs.files, request.crate.name))
                result = _trace_crash(linker, command, result, output_directory)
            failure = diagnose_rustc_failure(request, result.returncode, result.output, diagnostics)
            cfg_usages = (*scan.cfg_usages, *find_target_dependent_errors(diagnostics))
            return StepResult(failure, failure.diagnostics, cfg_usages, inputs)
        data = module_path.read_bytes()
        entry_point_names = msgspec.json.decode(module_path.with_suffix(".spv.json").read_bytes())["entry_points"]
    progress.save_timings()
    codegen_options = _parse_codegen_options(root.args)
    codegen_features = set(config.features).intersection(compiler.release.codegen_capabilities)
    base_module = BaseModule(
        path=module_path,
        digest=compute_digest(data),
        target=config.target,
        opt_level=codegen_options.get("opt-level", "0"),
        debuginfo=not request.variant.compile.release and codegen_options.get("debuginfo", "0") not in ("0", "none"),
        overflow_checks=codegen_options.get("overflow-checks", "off") not in ("off", "no", "n", "false"),
        source_base=root.cwd,
        source_roots=invocation.source_roots,
        injected_features=(declared_features | codegen_features) - scan.asm_features,
        cfg_usages=scan.cfg_usages,
        entry_point_names=tuple(entry_point_names),
    )
    entry = CachedModule(
        base_module=base_module,
        diagnostics=diagnostics,
        target_config=config,
        fingerprint=invocation.fingerprint | directory.fingerprint_inputs(result.inputs, start_time_ns),
        invocation_digest=invocation.digest,
        marker_path=directory.path / "markers" / cache.directory.path.name,
    )
    return cache.save_entry(entry, data).result


def _revalidate_entry(
    cache: ModuleCache, directory: BuildDirectory, invocation: RustcInvocation
) -> CachedModule | None:
    """Reuse an entry if a manifest change did not alter the invocation, or if a concurrent build has just saved it."""
    for entry in cache.iterate_entries():
        if entry.target_config == directory.target_config and entry.invocation_digest == invocation.digest:
            fingerprint = structs.replace(entry.fingerprint, manifests={}) | invocation.fingerprint
            if not fingerprint.find_change(directory.environment) and (data := cache.read_module(entry)):
                return cache.save_entry(structs.replace(entry, fingerprint=fingerprint), data)
    return None


def _trace_crash(linker: ShaderLinker, unit: CargoUnit, result: RustcResult, output_directory: Path) -> RustcResult:
    """Compile again with the backend's trace, and add the function that it does not finish to the output."""
    variables = {"RUSTGPU_LOG": f"{ITEM_TRACE_TARGET}=debug", "RUSTGPU_LOG_COLOR": "never"}
    output = linker.run(structs.replace(unit, environment=unit.environment | variables), output_directory).output
    *_, last_line = "", *(line for line in output.splitlines() if " BEGIN " in line or " END " in line)
    return structs.replace(result, output=f"{result.output}\n{last_line}")


def _report_nul_characters(files: Iterable[str], crate: str) -> Iterator[Diagnostic]:
    """The backend embeds each source file in a NUL-terminated string, and crashes when it reads that back."""
    for path in (Path(file) for file in files if file.endswith(".rs")):
        text, nul, _ = (path.read_bytes() if path.is_file() else b"").partition(b"\0")
        if nul:
            message = (
                "rust-gpu cannot compile a file that contains a NUL character: delete it, or write `\\0` in a literal"
            )
            yield Diagnostic(
                level="error", message=message, location=Location(str(path), text.count(b"\n") + 1), crate=crate
            )


def _parse_codegen_options(args: Sequence[str]) -> dict[str, str]:
    """Accept both `-C name=value` and `-Cname=value`, with `_` or `-` in the name. The last value wins."""
    options = (arg.removeprefix("-C").partition("=") for previous, arg in pairwise(args) if "-C" in (previous, arg[:2]))
    return {name.replace("_", "-"): value for name, _, value in options}
