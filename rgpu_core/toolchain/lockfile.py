"""Reading Cargo.lock and traversing its dependency graph."""

from functools import lru_cache
from pathlib import Path

import msgspec
from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError
from rgpu_core.base.files import read_text
from rgpu_core.workspace.manifest import parse_manifest
from rgpu_core.workspace.model import Crate

_INVALID_LOCKFILE_HINT = "restore the file, or delete it to generate a new one"


class LockedPackage(Struct, frozen=True):
    """`source` is empty for a path package."""

    name: str
    version: str
    source: str = ""
    dependencies: tuple[str, ...] = ()
    # The package that a `[replace]` entry substitutes for this one.
    replace: str = ""


class _LockfileDocument(Struct, frozen=True):
    version: int = 1
    package: tuple[LockedPackage, ...] = ()


class Lockfile:
    def __init__(self, path: Path, text: str) -> None:
        try:
            document = msgspec.convert(parse_manifest(text, path), _LockfileDocument)
        except InputError as error:
            raise InputError(error.message, hint=_INVALID_LOCKFILE_HINT, location=error.location) from error
        except msgspec.ValidationError as error:
            raise InputError(f"{path}: {error}", hint=_INVALID_LOCKFILE_HINT, location=Location(str(path))) from error
        self.path = path
        self.format_version = document.version
        self._packages_by_name: dict[str, list[LockedPackage]] = {}
        for package in document.package:
            self._packages_by_name.setdefault(package.name, []).append(package)

    def find_packages(self, name: str) -> list[LockedPackage]:
        return self._packages_by_name.get(name, [])

    def get_dependencies(self, package: LockedPackage) -> list[LockedPackage]:
        return [self.apply_replacement(dependency) for dependency in self.get_declared_dependencies(package)]

    def get_declared_dependencies(self, package: LockedPackage) -> list[LockedPackage]:
        """Like `get_dependencies`, but without `[replace]` applied."""
        return list(filter(None, map(self._resolve_dependency, package.dependencies)))

    def apply_replacement(self, package: LockedPackage) -> LockedPackage:
        return (self._resolve_dependency(package.replace) if package.replace else None) or package

    def find_reachable_packages(self, crate: Crate) -> list[LockedPackage]:
        """Return `crate` and its transitive dependencies, breadth first. Empty if `crate` is not locked."""
        path_packages = [package for package in self.find_packages(crate.name) if not package.source]
        roots = [package for package in path_packages if package.version == crate.version] or path_packages[:1]
        return self.compute_dependency_closure(roots)

    def compute_dependency_closure(self, roots: list[LockedPackage]) -> list[LockedPackage]:
        """Return `roots` and their transitive dependencies, breadth first."""
        closure, visited_packages = list(roots), set(roots)
        for package in closure:
            for dependency in self.get_dependencies(package):
                if dependency not in visited_packages:
                    visited_packages.add(dependency)
                    closure.append(dependency)
        return closure

    def _resolve_dependency(self, spec: str) -> LockedPackage | None:
        """`spec` is the shortest unambiguous form of `name`, `name version` and `name version (source)`."""
        name, version, source, *_ = [*spec.split(" ", 2), "", ""]
        matches = [package for package in self.find_packages(name) if version in ("", package.version)]
        if len(matches) > 1:
            url = source[1:-1].partition("#")[0]
            matches = [package for package in matches if package.source.partition("#")[0] == url]
        return matches[0] if matches else None


_parse_lockfile = lru_cache(maxsize=8)(Lockfile)


def get_lockfile_path(crate: Crate) -> Path:
    return crate.workspace_root / "Cargo.lock"


def read_lockfile(crate: Crate) -> Lockfile:
    path = get_lockfile_path(crate)
    return _parse_lockfile(path, read_text(path))
