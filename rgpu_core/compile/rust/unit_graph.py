"""The dependency graph in a build directory after a cargo run, with the inputs and cfg usages of each unit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.inputs import Fingerprint, InputSet, compute_fingerprint
from rgpu_core.base.job import Job
from rgpu_core.compile.model import TARGET_SETTING, SourceRoot
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.compile.rust.cargo_units import CargoUnit, read_script_directives
from rgpu_core.compile.rust.cfg_observation import ensure_observed_usages
from rgpu_core.compile.rust.cfg_usage import CfgScan, CodeKind, merge_scans, scan_files
from rgpu_core.compile.rust.rustc import RustcInvocation
from rgpu_core.compile.rust.unit_fingerprints import UnitFingerprints

# The argument is the set of directories of the local packages.
type CargoFingerprinter = Callable[[set[Path]], Fingerprint]


class UnitGraph:
    """Memoizes its results for each unit, because shader crates share most of their dependencies.

    The methods raise `KeyError` or `OSError` if a record or a dep-info file is missing.
    """

    def __init__(
        self, directory: BuildDirectory, units: dict[str, CargoUnit], fingerprints: UnitFingerprints, job: Job
    ) -> None:
        self._directory, self._fingerprints, self._job = directory, fingerprints, job
        self._get_dependencies = cache(lambda unit: CargoUnit.list_dependencies(unit, units))
        self._get_scan = cache(self._scan_unit)

    def create_invocation(
        self,
        root: CargoUnit,
        fingerprint_cargo_inputs: CargoFingerprinter,
        diagnostics: Mapping[Path, Sequence[Diagnostic]],
        warnings: list[Diagnostic],
    ) -> RustcInvocation:
        units = _compute_closure(self._get_dependencies(root), self._get_dependencies)
        local_units = [unit for unit in units if unit.is_local]
        # A recorded command includes these variables only if the user's environment did not have the same values.
        out_dirs = filter(None, (unit.get_out_dir(self._directory.path) for unit in (root, *local_units)))
        directives = (directive for out_dir in out_dirs for directive in read_script_directives(out_dir))
        variables = [value.partition("=")[0] for key, value in directives if key == "rustc-env"]
        fingerprint = compute_fingerprint(InputSet(variables=tuple(variables)), self._directory.environment)
        for unit in units:
            fingerprint |= self._fingerprints.get_fingerprint(unit)
        # A vendored package is reached through a symlink that this build may have created.
        package_directories = {
            unit.package_directory.resolve() if unit.source == "vendor" else unit.package_directory
            for unit in (root, *local_units)
        }
        local_diagnostics = chain.from_iterable(diagnostics.get(unit.package_directory, ()) for unit in local_units)
        return RustcInvocation(
            root=root,
            local_units=tuple(unit for unit in local_units if unit.is_gpu_code and unit.source == "path"),
            fingerprint=fingerprint_cargo_inputs(package_directories) | fingerprint,
            libraries={path: status for unit in units for path, status in unit.read_output_statuses().items()},
            gpu_libraries=tuple(str(path) for unit in units if unit.is_gpu_code for path in unit.list_outputs()),
            cfg_scan=merge_scans([_scan_manifest(root), self.scan_closure(self._get_dependencies(root))]),
            uses_opaque_macro=self._uses_opaque_macro(root),
            diagnostics=(*warnings, *dict.fromkeys(local_diagnostics)),
            source_roots=tuple(sorted({self._get_source_root(unit) for unit in (root, *units) if unit.is_gpu_code})),
        )

    def has_built_dependencies(self, root: CargoUnit, finished_hashes: set[str]) -> bool:
        try:
            libraries = _compute_closure(self._get_libraries(root), self._get_libraries)
        except KeyError:
            return False
        return all(unit.hash in finished_hashes for unit in libraries)

    def scan_closure(self, roots: Sequence[CargoUnit]) -> CfgScan:
        """Scan `roots` with their transitive libraries, proc macros and build scripts."""
        libraries = _compute_closure((unit for unit in roots if not unit.is_build_script), self._get_libraries)
        dependencies = chain.from_iterable(self._get_dependencies(unit) for unit in libraries if unit.is_gpu_code)
        scripts = (unit for unit in (*roots, *dependencies) if unit.is_build_script)
        scans = [self._get_scan(unit, "proc macro" if unit.is_proc_macro else "library") for unit in libraries]
        scans += (self._get_scan(unit, "build script") for unit in _compute_closure(scripts, self._get_libraries))
        return merge_scans(scans)

    def list_shareable_units(self, built_units: Iterable[CargoUnit]) -> list[CargoUnit]:
        """Return the units that have no input from the workspace or the capabilities, in topological order.

        A unit can be shared only if all its dependencies, including its build script, are also in the result.
        """
        return [unit for unit in _compute_closure(built_units, self._get_dependencies) if self._is_shareable(unit)]

    def _is_shareable(self, unit: CargoUnit) -> bool:
        if unit.is_local or unit.runs_unreviewed_code or self._fingerprints.get_fingerprint(unit) != Fingerprint():
            return False
        usages = self.scan_closure([unit]).cfg_usages if unit.is_gpu_code else ()
        return all(usage.setting == TARGET_SETTING for usage in usages)

    def _get_libraries(self, unit: CargoUnit) -> list[CargoUnit]:
        return [dependency for dependency in self._get_dependencies(unit) if not dependency.is_build_script]

    def _uses_opaque_macro(self, unit: CargoUnit) -> bool:
        """Any library can re-export a macro."""
        return any(library.is_opaque_macro for library in _compute_closure([unit], self._get_libraries))

    def _scan_unit(self, unit: CargoUnit, kind: CodeKind) -> CfgScan:
        if unit.is_reviewed:
            return CfgScan()
        scan = scan_files(unit.read_inputs(self._directory.path).files, unit.package, kind)
        if not unit.is_gpu_code:
            # The `asm!` and the manifest of host code do not apply to the GPU target.
            return CfgScan(scan.cfg_usages)
        scans = [scan, _scan_manifest(unit)]
        if self._uses_opaque_macro(unit):
            scans.append(ensure_observed_usages(unit, self._directory, self._job))
        return merge_scans(scans)

    def _get_source_root(self, unit: CargoUnit) -> SourceRoot:
        if unit.is_core:
            sysroot = self._directory.compiler.toolchain.sysroot
            return SourceRoot(str(sysroot if unit.is_in(sysroot) else unit.package_directory), "core", "core")
        return SourceRoot(str(unit.package_directory), unit.package, "user" if unit.source == "path" else "dependency")


def _scan_manifest(unit: CargoUnit) -> CfgScan:
    return scan_files([str(unit.package_directory / "Cargo.toml")], unit.package)


def _compute_closure(
    roots: Iterable[CargoUnit], get_dependencies: Callable[[CargoUnit], Iterable[CargoUnit]]
) -> list[CargoUnit]:
    """Return `roots` and their transitive dependencies in topological order, dependencies first."""
    visited: dict[str, CargoUnit] = {}
    stack = [(unit, False) for unit in roots]
    while stack:
        unit, is_expanded = stack.pop()
        if is_expanded:
            visited[unit.hash] = unit
        elif unit.hash not in visited:
            stack += [(unit, True), *((dependency, False) for dependency in get_dependencies(unit))]
    return list(visited.values())
