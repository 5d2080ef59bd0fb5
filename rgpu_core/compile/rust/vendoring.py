"""Builds `core` in a workspace whose dependencies are vendored.

cargo resolves the standard library's lockfile against the same source replacement, and `cargo vendor` copies only the
workspace's packages. rust-src ships the others, so cargo is given a directory of symlinks to both sets.
"""

import json
import re
import shlex
import shutil
from pathlib import Path

from rgpu_core.base.errors import NotReadyError
from rgpu_core.base.processes import ProcessResult
from rgpu_core.compile.rust.build_directory import BuildDirectory
from rgpu_core.toolchain.cargo_failure import extract_first_error
from rgpu_core.workspace.cargo_config import read_cargo_configs
from rgpu_core.workspace.manifest import MANIFEST_NAME, get_subtable, read_manifest_or_empty
from rgpu_core.workspace.paths import join_normalized

_MISSING_PACKAGE = re.compile(r"no matching package|failed to select a version")
_STANDARD_LIBRARY_PACKAGE = re.compile(r"required by package `\S+ v\S+ \(.*[\\/]library[\\/]")


def prepare_vendor_arguments(directory: BuildDirectory, cwd: Path) -> list[str]:
    """Return cargo's arguments that add the standard library's dependencies to the vendored sources, if any."""
    source, library_vendor = _find_vendored_source(directory, cwd), _get_library_directory(directory) / "vendor"
    if source is None or not library_vendor.is_dir():
        return []
    name, vendor_directory = source
    packages = {path.name: path for path in vendor_directory.glob("[!.]*")}
    for path in library_vendor.glob("[!.]*"):
        # cargo's name for a vendored package has a version only if that is ambiguous.
        package_name, version = _read_package_id(path)
        if _read_package_id(vendor_directory / package_name) != (package_name, version):
            packages.setdefault(path.name, path)
    # Outside `directory.path`, whose files are not fingerprinted.
    merged_directory = directory.path.with_name(f"{directory.path.name}-vendor")
    try:
        if {path.name: path.readlink() for path in merged_directory.glob("*")} != packages:
            shutil.rmtree(merged_directory, ignore_errors=True)
            merged_directory.mkdir()
            for link_name, path in packages.items():
                (merged_directory / link_name).symlink_to(path, target_is_directory=True)
    except OSError:
        # Windows allows symlinks only in developer mode. `raise_if_library_is_not_vendored` gives the alternative.
        shutil.rmtree(merged_directory, ignore_errors=True)
        return []
    key, value = (json.dumps(text, ensure_ascii=False) for text in (name, str(merged_directory)))
    return [f"--config=source.{key}.directory={value}"]


def raise_if_library_is_not_vendored(directory: BuildDirectory, cwd: Path, result: ProcessResult) -> None:
    error, source = extract_first_error(result), _find_vendored_source(directory, cwd)
    if source and _MISSING_PACKAGE.search(error) and _STANDARD_LIBRARY_PACKAGE.search(error):
        manifest, cargo = _get_library_directory(directory) / MANIFEST_NAME, directory.compiler.toolchain.cargo
        command = shlex.join([str(cargo), "vendor", "--sync", str(manifest), str(source[1])])
        message = f"{source[1]}: the vendored sources lack the dependencies of the standard library"
        raise NotReadyError(message, hint=f"in {directory.workspace_root}, with RUSTC_BOOTSTRAP=1, run `{command}`")


def _find_vendored_source(directory: BuildDirectory, cwd: Path) -> tuple[str, Path] | None:
    """Return the name and the path of the directory source that replaces crates.io."""
    configs = read_cargo_configs(cwd, directory.context)
    name, visited_names = "crates-io", set()
    while name not in visited_names:
        visited_names.add(name)
        tables = [(file, get_subtable(config, "source", name)) for file, config in configs]
        name = next((str(table["replace-with"]) for _, table in tables if "replace-with" in table), name)
    paths = ((file, table["directory"]) for file, table in tables if "directory" in table)
    return next(((name, join_normalized(file.parent.parent, str(path))) for file, path in paths), None)


def _get_library_directory(directory: BuildDirectory) -> Path:
    return directory.compiler.toolchain.sysroot / "lib" / "rustlib" / "src" / "rust" / "library"


def _read_package_id(package_directory: Path) -> tuple[str, str]:
    package = get_subtable(read_manifest_or_empty(package_directory / MANIFEST_NAME), "package")
    return str(package.get("name", "")), str(package.get("version", ""))
