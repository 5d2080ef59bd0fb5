"""Resolves a dependency declaration to a package, from Cargo.lock and the manifests that are on disk."""

import glob
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError
from rgpu_core.toolchain.lockfile import LockedPackage, Lockfile
from rgpu_core.toolchain.package_lookup import (
    find_downloaded_package,
    find_path_override,
    find_path_package,
    read_package_directory,
)
from rgpu_core.toolchain.releases import RELEASES
from rgpu_core.toolchain.spirv_std import SPIRV_STD
from rgpu_core.toolchain.version_requirement import (
    get_minimum_version,
    get_version_series,
    matches_requirement,
    parse_version,
)
from rgpu_core.workspace.cargo_config import get_cargo_home
from rgpu_core.workspace.manifest import read_manifest_or_empty
from rgpu_core.workspace.model import Crate, Dependency
from rgpu_core.workspace.patches import DependencyPatches

GLAM = "glam"
HOST_PLATFORM = 'cfg(not(target_arch = "spirv"))'
# From this version, glam's vectors other than `f32` are features, which `all-types` enables.
GLAM_TYPE_FEATURES_VERSION = (0, 33)


class Package(Struct, eq=False):
    """Compared by identity. A loader returns one instance for each package."""

    crate: Crate
    locked: LockedPackage | None
    # The user's own package, whose manifest a fix may edit.
    is_local: bool = False
    # The package is not downloaded, so `crate` has only the facts that the checks need.
    is_stub: bool = False

    def __str__(self) -> str:
        return self.crate.name if self.is_local else f"{self.crate.name} {self.crate.version}"


class PackageLoader:
    """Loads the packages of the workspace of `crate`. `lockfile` may be missing or out of date."""

    def __init__(self, crate: Crate, lockfile: Lockfile | None, context: Context) -> None:
        self.context = context
        self._crate, self.lockfile = crate, lockfile
        root_manifest = read_manifest_or_empty(crate.workspace_manifest)
        self._patches = DependencyPatches(crate.workspace_root, root_manifest, context)
        self._packages: dict[object, Package | None] = {}
        self._targets: dict[tuple[Package, Dependency], Package | None] = {}

    def load_root(self, crate: Crate) -> Package:
        return self._load_directory(crate.path, is_local=True) or Package(crate, None, is_local=True)

    def load_dependency(self, dependent: Package, dependency: Dependency) -> Package | None:
        """Return None if the package's manifest is unavailable."""
        if (dependent, dependency) not in self._targets:
            self._targets[dependent, dependency] = self._resolve_dependency(dependent, dependency)
        return self._targets[dependent, dependency]

    def _resolve_dependency(self, dependent: Package, dependency: Dependency) -> Package | None:
        name, locked_package = dependency.package, self._find_locked_package(dependent, dependency)
        if directory := find_path_override(name, self._crate, self.context):
            return self._load_directory(directory, locked_package)
        if dependency.path and not (dependency.patched and locked_package and locked_package.source):
            return self._load_directory(
                dependency.path, locked_package, is_local=dependent.is_local and not dependency.patched
            )
        if locked_package and not locked_package.source:
            directory = find_path_package(name, self._crate, self.context)
            return self._load_directory(directory, locked_package) if directory else None
        if locked_package and locked_package.source.startswith("git+"):
            directory = find_downloaded_package(locked_package, self._crate, self.context)
            return self._load_directory(directory, locked_package) if directory else None
        if dependency.git and not locked_package:
            return None
        version = locked_package.version if locked_package else self._predict_version(dependency)
        # cargo selects a single version of each semver-compatible series.
        key = (name, get_version_series(version))
        if key not in self._packages:
            directory = find_downloaded_package(
                locked_package or LockedPackage(name, version), self._crate, self.context
            )
            package = self._load_directory(directory, locked_package) if directory else None
            self._packages[key] = package or _create_stub(name, version, locked_package)
        return self._packages[key]

    def _find_locked_package(self, dependent: Package, dependency: Dependency) -> LockedPackage | None:
        if (lockfile := self.lockfile) is None:
            return None
        declared_packages = lockfile.get_declared_dependencies(dependent.locked) if dependent.locked else []
        source_prefix = "git+" if dependency.git else ("registry+", "sparse+")
        other_packages = [] if dependency.path else lockfile.find_packages(dependency.package)
        for package in (
            *declared_packages,
            *(package for package in other_packages if package.source.startswith(source_prefix)),
        ):
            if package.name == dependency.package and matches_requirement(package.version, dependency.version):
                return lockfile.apply_replacement(package)
        return None

    def _predict_version(self, dependency: Dependency) -> str:
        """Return the newest known version that matches, for a dependency that Cargo.lock does not contain."""
        prefix = f"{dependency.package}-"
        directories = get_cargo_home(self.context).glob(f"registry/src/*/{glob.escape(prefix)}[0-9]*.*.*")
        versions = [directory.name.removeprefix(prefix) for directory in directories]
        versions += reversed(RELEASES) if dependency.package == SPIRV_STD else ()
        matches = (version for version in versions if matches_requirement(version, dependency.version))
        return max(matches, key=parse_version, default=get_minimum_version(dependency.version))

    def _load_directory(
        self, directory: Path, locked_package: LockedPackage | None = None, *, is_local: bool = False
    ) -> Package | None:
        key = directory.resolve()
        if key not in self._packages:
            try:
                crate = read_package_directory(directory, self.context, self._patches)
            except InputError:
                # cargo reports an invalid manifest.
                self._packages[key] = None
            else:
                same_name_packages = self.lockfile.find_packages(crate.name) if self.lockfile else []
                locked_package = locked_package or next(
                    (package for package in same_name_packages if not package.source), None
                )
                self._packages[key] = Package(crate, locked_package, is_local and crate.name not in (SPIRV_STD, GLAM))
        return self._packages[key]


def _create_stub(name: str, version: str, locked_package: LockedPackage | None) -> Package | None:
    """Describe glam and the known releases of spirv-std, so that the doctor can check them before any download."""
    features: dict[str, tuple[str, ...]]
    dependencies: tuple[Dependency, ...] = ()
    if name == GLAM:
        has_type_features = parse_version(version) >= GLAM_TYPE_FEATURES_VERSION
        features = {"default": ("std", "all-types") if has_type_features else ("std",), "std": ()}
    elif name == SPIRV_STD and version in RELEASES:
        dependencies = tuple(_list_glam_declarations(version))
        features = {dependency.name: (f"dep:{dependency.name}",) for dependency in dependencies if dependency.optional}
        features["default"] = tuple(features)[:1]
    else:
        return None
    paths = {"path": Path(), "manifest_path": Path(), "workspace_root": Path()}
    crate = Crate(name=name, version=version, features=features, dependencies=dependencies, **paths)  # type: ignore[arg-type]
    return Package(crate, locked_package, is_stub=True)


def _list_glam_declarations(spirv_std_version: str) -> Iterator[Dependency]:
    release = RELEASES[spirv_std_version]
    is_optional = len(release.glam_requirements) > 1
    for requirement in release.glam_requirements:
        name = "_".join(map(str, (GLAM, *get_version_series(requirement)))) if is_optional else GLAM
        for platform in (None, HOST_PLATFORM) if release.enables_host_std else (None,):
            yield Dependency(
                name=name,
                package=GLAM,
                platform=platform,
                version=requirement,
                optional=is_optional,
                default_features=False,
                features=("std",) if platform else (),
            )
