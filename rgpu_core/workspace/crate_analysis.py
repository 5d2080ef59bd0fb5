"""Analyzes the source of each crate, before the dependency graph is evaluated."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError
from rgpu_core.workspace.attributes import collect_cfg_conditions, is_satisfiable
from rgpu_core.workspace.builder_values import BUILDER_KEYWORDS, BuilderInvocation
from rgpu_core.workspace.entry_points import EntryPointCandidate, EntryPointMacros, collect_macros, find_entry_points
from rgpu_core.workspace.model import Crate, RoleReason
from rgpu_core.workspace.module_tree import ModuleScope, RustSourceCache
from rgpu_core.workspace.scan_cache import ScanCache
lazy from rgpu_core.workspace.builder_interpreter import find_builder_invocations


class CrateAnalysis(Struct, frozen=True):
    crate: Crate
    entry_points: Sequence[EntryPointCandidate] = ()
    device_kernel: RoleReason | None = None
    invocations: Sequence[BuilderInvocation] = ()
    # As with krnl's `#[module]`, which extracts the kernels from a crate that is itself compiled only for the CPU.
    extracts_kernels: bool = False


def analyze_crates(crates: Mapping[Path, Crate], cache: ScanCache) -> dict[Path, CrateAnalysis]:
    analyzer = _CrateAnalyzer(RustSourceCache(cache))
    macros_by_crate: dict[Path, EntryPointMacros] = {}
    analyses = {}
    for directory, crate in crates.items():
        analyses[directory], macros = cache.run_step(("targets", directory), analyzer.analyze_targets, crate)
        if macros:
            macros_by_crate[directory] = macros
    for directory, analysis in analyses.items():
        crate = analysis.crate
        if crate.lib_path and not crate.proc_macro and not crate.failure:
            visible_macros = _list_visible_macros(crate, crates, macros_by_crate)
            arguments = (analysis, crate.lib_path, *visible_macros)
            analyses[directory] = cache.run_step(("library", directory), analyzer.analyze_library, *arguments)
    return analyses


class _CrateAnalyzer:
    def __init__(self, sources: RustSourceCache) -> None:
        self._sources = sources
        self._library_scopes: dict[Path, list[ModuleScope]] = {}

    def analyze_targets(self, crate: Crate) -> tuple[CrateAnalysis, EntryPointMacros | None]:
        """Find the builder invocations in `crate`, and the entry point macros that it defines."""
        sources = self._sources
        try:
            scopes = self._library_scopes[crate.path] = sources.collect_scopes(crate.lib_path) if crate.lib_path else []
            analysis = CrateAnalysis(crate, invocations=_find_invocations(crate, scopes, sources))
        except InputError as error:
            return CrateAnalysis(replace(crate, failure=error.failure)), None
        macros = collect_macros(scopes, sources, is_proc_macro=crate.proc_macro)
        return analysis, macros if macros.names else None

    def analyze_library(self, analysis: CrateAnalysis, lib_path: Path, *visible: EntryPointMacros) -> CrateAnalysis:
        """Add the entry points and kernels to `analysis`. Later items of `visible` override earlier ones."""
        crate, sources, macros = analysis.crate, self._sources, EntryPointMacros()
        for crate_macros in visible:
            macros.spirv_aliases |= crate_macros.spirv_aliases
            macros.macro_rules |= crate_macros.macro_rules
            macros.proc_macros |= crate_macros.proc_macros
        if b"no_std" not in sources.read_source(lib_path):
            # A proc macro may emit its template conditionally, and a crate that uses `std` cannot be a shader.
            macros.proc_macros.clear()
        try:
            if (names := macros.names) or (scopes := self._library_scopes.get(crate.path)) is None:
                scopes = sources.collect_scopes(lib_path, names)
        except InputError as error:
            return CrateAnalysis(replace(crate, failure=error.failure))
        entry_points, kernel = find_entry_points(scopes, macros), _find_device_kernel(scopes, macros)
        extracts_kernels = kernel is not None and b"#[module" in sources.read_source(Path(kernel.location.file))
        return CrateAnalysis(crate, entry_points, kernel, analysis.invocations, extracts_kernels)


def _list_visible_macros(
    crate: Crate, crates: Mapping[Path, Crate], macros_by_crate: Mapping[Path, EntryPointMacros]
) -> list[EntryPointMacros]:
    """Return the macros of the transitive path dependencies, which may be re-exported, and then those of `crate`."""
    visited = {crate.path: crate}
    pending = [crate] if macros_by_crate else []
    while pending:
        for dependency in pending.pop().dependencies:
            target = crates.get(dependency.path) if dependency.path and dependency.kind == "normal" else None
            if target and target.path not in visited:
                visited[target.path] = target
                pending.append(target)
    return list(filter(None, map(macros_by_crate.get, reversed(visited))))


def _find_device_kernel(scopes: Sequence[ModuleScope], macros: EntryPointMacros) -> RoleReason | None:
    """Describe the first kernel for another GPU compiler, such as a Rust-CUDA `#[kernel]` function."""
    if "kernel" in macros.names:
        return None
    for scope in scopes:
        for function in scope.items.functions:
            metas = (attribute.meta for attribute in function.attributes)
            markers = (f"#[{meta.name}]" for meta in metas if meta.last_segment == "kernel")
            marker = function.abi if '-kernel"' in function.abi else next(markers, None)
            if marker and is_satisfiable(scope.conditions + collect_cfg_conditions(function.attributes), "nvptx64"):
                location = Location(str(scope.file), function.line)
                return RoleReason("device", f"`{function.name}` is marked `{marker}`", location)
    return None


def _find_invocations(crate: Crate, library: list[ModuleScope], sources: RustSourceCache) -> list[BuilderInvocation]:
    roots = filter(None, (crate.build_script, *crate.binaries))
    invocations = []
    for root, scopes in (*((root, sources.collect_scopes(root)) for root in roots), (crate.lib_path, library)):
        files = (scope.file for scope in scopes if is_satisfiable(scope.conditions, "host"))
        contents = {file: sources.read_source(file) for file in files}
        matches = {file: text for file, text in contents.items() if any(word in text for word in BUILDER_KEYWORDS)}
        if matches:
            # The interpreter lists directories for `read_dir`.
            sources.scan_cache.disable_step_reuse()
            # Parsing every file of a large program would slow down the scan.
            invocations += find_builder_invocations(contents if root == crate.build_script else matches, crate.path)
    return invocations
