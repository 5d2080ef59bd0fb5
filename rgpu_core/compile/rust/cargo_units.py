"""The rustc commands that the wrapper recorded in a build directory, and the inputs of each."""

import os
import re
from collections.abc import Mapping
from itertools import pairwise
from pathlib import Path
from typing import Literal

from msgspec import Struct

from rgpu_core.base.context import Context
from rgpu_core.base.inputs import InputSet
from rgpu_core.workspace.cargo_config import get_cargo_home

# Every path of a unit contains its hash: as a file name suffix or, in cargo's newer layout, as a directory name.
UNIT_HASH = re.compile(r"[-\\/]([0-9a-f]{16})(?=[.\\/]|$)")
# The dep-info entries that are not sources: libraries, proc macros and the backend.
_BINARY_DEPENDENCY = re.compile(r"\.(rlib|rmeta):$|(-[0-9a-f]{16}|rustc_codegen_spirv)\.(so|dylib|dll):$")
_DIRECTORIES_WITHOUT_RECORDS = (".fingerprint", "fingerprint", "incremental", "scratch")
_REQUIRED_VARIABLES = {"CARGO_CRATE_NAME", "CARGO_MANIFEST_DIR", "CARGO_PKG_NAME", "CARGO_PKG_VERSION"}
# cargo's jobserver no longer exists when a recorded command is replayed.
_JOBSERVER_VARIABLES = ("CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS")

# Published packages whose build scripts and macros were reviewed. They depend only on the compiler, the package's
# features and the architecture. libm's script tests CPU features, and cfg_aliases tests only what its caller names.
_REVIEWED_PACKAGES = frozenset(
    {"libm", "compiler_builtins", "num-traits", "autocfg", "cfg_aliases", "proc-macro2", "quote", "syn"}
    | {"serde", "serde_core", "zerocopy", "spirv-std-macros"}
)

# The size and the mtime.
type FileStatus = tuple[int, int]
# `vendor` is a source replacement with a directory outside cargo's home.
type PackageSourceKind = Literal["path", "vendor", "git", "registry"]


class CargoUnit(Struct, frozen=True):
    """One rustc command from cargo: a crate with one set of options."""

    hash: str
    package: str
    version: str
    package_directory: Path
    record_path: Path
    build_id: str
    # The build directory that it was compiled in. It differs for a unit restored from the artifact cache.
    origin_directory: str
    cwd: str
    args: tuple[str, ...]
    # Only the variables that cargo set.
    environment: dict[str, str]
    source: PackageSourceKind

    def __hash__(self) -> int:
        return hash(self.hash)

    @property
    def start_time_ns(self) -> int:
        """The start time of rustc, which the wrapper writes as the prefix of `build_id`."""
        return int(self.build_id.partition("-")[0])

    @property
    def dep_info_path(self) -> Path:
        return self.record_path.with_suffix(".d")

    @property
    def is_gpu_code(self) -> bool:
        return any("spirv-unknown-" in target for target in self.get_flag_values("--target"))

    @property
    def is_build_script(self) -> bool:
        return self.environment["CARGO_CRATE_NAME"].startswith("build_script_")

    @property
    def is_proc_macro(self) -> bool:
        return "proc-macro" in self.get_flag_values("--crate-type")

    @property
    def is_published(self) -> bool:
        """cargo treats the sources in its home directory as immutable."""
        return self.source in ("git", "registry")

    @property
    def is_reviewed(self) -> bool:
        return self.is_core or (self.package in _REVIEWED_PACKAGES and self.source != "path")

    @property
    def is_opaque_macro(self) -> bool:
        """Whether the unit is a proc macro that may be project-specific, and so may have undeclared inputs."""
        return self.is_proc_macro and self.source in ("path", "git") and self.package != "spirv-std-macros"

    @property
    def runs_unreviewed_code(self) -> bool:
        return self.is_opaque_macro or (self.is_build_script and not self.is_reviewed)

    @property
    def is_core(self) -> bool:
        """cargo passes this flag only to `core` and the other sysroot crates."""
        return "force-unstable-if-unmarked" in self.args

    @property
    def is_local(self) -> bool:
        return not (self.is_core or self.is_published)

    def is_in(self, directory: Path) -> bool:
        return self.package_directory.is_relative_to(directory)

    def get_flag_values(self, flag: str) -> list[str]:
        return [value for previous, value in pairwise(self.args) if previous == flag]

    def get_out_dir(self, build_directory: Path) -> Path | None:
        """Return the `OUT_DIR` of the package's build script, relocated to `build_directory`."""
        out_dir = self.environment.get("OUT_DIR")
        return None if out_dir is None else Path(out_dir.replace(self.origin_directory, str(build_directory), 1))

    def list_dependencies(self, units: Mapping[str, CargoUnit]) -> list[CargoUnit]:
        """Return the direct dependencies and the build script. Raises `KeyError` if one is missing from `units`."""
        extern_hashes = (UNIT_HASH.findall(extern) for extern in self.get_flag_values("--extern"))
        dependencies = [units[hashes[-1]] for hashes in extern_hashes if hashes]
        if "OUT_DIR" in self.environment and not self.is_build_script:
            scripts = (script for script in units.values() if script.is_build_script)
            dependencies += (script for script in scripts if script.package_directory == self.package_directory)
        return dependencies

    def read_inputs(self, build_directory: Path, dep_info_path: Path | None = None) -> InputSet:
        """Return the source files and variables in rustc's dep-info file. Raises `OSError` if it is missing."""
        files, variables = [], []
        for line in (dep_info_path or self.dep_info_path).read_bytes().decode(errors="surrogateescape").split("\n"):
            if line.startswith("# env-dep:"):
                variables.append(line.removeprefix("# env-dep:").partition("=")[0])
            elif line.endswith(":") and not _BINARY_DEPENDENCY.search(line):
                name = line[:-1].replace("\\ ", " ").replace(self.origin_directory, str(build_directory), 1)
                files.append(str(Path(self.cwd, name)))
        # rustc rejects a module that has both `name.rs` and `name/mod.rs`.
        modules = (Path(file) for file in files[1:] if file.endswith(".rs")) if self.is_local else ()
        alternatives = (
            f"{path.parent}.rs" if path.stem == "mod" else path.with_suffix("") / "mod.rs" for path in modules
        )
        return InputSet(tuple(files), variables=tuple(variables), optional_files=tuple(map(str, alternatives)))

    def list_outputs(self) -> list[Path]:
        stem = self.record_path.stem
        library_names = (f"lib{stem}.{suffix}" for suffix in ("rlib", "rmeta", "so", "dylib"))
        paths = map(self.record_path.with_name, (*library_names, stem, f"{stem}.dll", f"{stem}.exe"))
        return [path for path in paths if path.is_file()]

    def read_output_statuses(self) -> dict[str, FileStatus]:
        return {str(path): read_file_status(path) for path in self.list_outputs()}

    def remove_outputs(self) -> None:
        """Force cargo to rebuild the unit regardless of mtimes."""
        for path in (*self.list_outputs(), self.record_path):
            path.unlink(missing_ok=True)


def read_file_status(path: Path) -> FileStatus:
    try:
        status = path.stat()
    except OSError:
        return (-1, 0)
    return (status.st_size, status.st_mtime_ns)


def read_units(directory: Path, context: Context) -> dict[str, CargoUnit]:
    """Return the units recorded below `directory`, by hash. Corrupt records are skipped."""
    cargo_home, units = get_cargo_home(context), {}
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [name for name in subdirectories if name not in _DIRECTORIES_WITHOUT_RECORDS]
        for name in names:
            if name.endswith(".rgpu") and (unit := _read_unit(Path(parent, name), cargo_home)):
                units[unit.hash] = unit
    return units


def _read_unit(record_path: Path, cargo_home: Path) -> CargoUnit | None:
    try:
        build_id, origin, cwd, argument_count, *fields = record_path.read_bytes().decode().split("\0")[:-1]
        args = tuple(fields[: int(argument_count)])
        environment = dict(assignment.split("=", 1) for assignment in fields[int(argument_count) :])
    except OSError, ValueError:
        return None
    environment = {name: value for name, value in environment.items() if name not in _JOBSERVER_VARIABLES}
    hashes = UNIT_HASH.findall(str(record_path))
    if not hashes or not build_id.partition("-")[0].isdecimal() or not environment.keys() >= _REQUIRED_VARIABLES:
        return None
    package_directory = Path(environment["CARGO_MANIFEST_DIR"])
    package = (environment["CARGO_PKG_NAME"], environment["CARGO_PKG_VERSION"], package_directory)
    source = _classify_source(package_directory, args, cargo_home)
    return CargoUnit(hashes[-1], *package, record_path, build_id, origin, cwd, args, environment, source)


def _classify_source(package_directory: Path, args: tuple[str, ...], cargo_home: Path) -> PackageSourceKind:
    # A workspace can be opened inside the registry directory, but cargo never caps the lints of a path crate.
    if "--cap-lints" not in args:
        return "path"
    if package_directory.is_relative_to(cargo_home / "git"):
        return "git"
    return "registry" if package_directory.is_relative_to(cargo_home / "registry") else "vendor"


def read_script_directives(out_dir: Path) -> list[tuple[str, str]]:
    """Return the directives that a build script printed, such as `("rerun-if-changed", "data")`."""
    for path in (out_dir.with_name("output"), out_dir.parent / "run" / "stdout"):
        if path.is_file():
            # As in cargo, lines end only at LF, are trimmed, and are skipped if they are not UTF-8.
            lines = (line.strip() for line in path.read_bytes().decode(errors="surrogateescape").split("\n"))
            matches = (re.fullmatch(r"cargo::?([^=]+)=([^\udc80-\udcff]*)", line) for line in lines)
            return [(match[1], match[2]) for match in matches if match]
    return []


def read_script_inputs(out_dir: Path, package_directory: Path) -> InputSet:
    """Return the inputs that a build script declared. If it declared none, the package directory is its input.

    cargo reruns a script for as long as a declared path is missing, so such a path is not an optional file.
    """
    directives = read_script_directives(out_dir)
    paths = [package_directory / value for key, value in directives if key == "rerun-if-changed"]
    variables = [value for key, value in directives if key == "rerun-if-env-changed"]
    return InputSet.from_paths(paths if paths or variables else [package_directory], variables)
