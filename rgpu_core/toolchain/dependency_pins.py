"""Dependencies of spirv-std that are locked above the highest version known to compile with it."""

from msgspec import Struct

from rgpu_core.base.diagnostics import CommandFix
from rgpu_core.toolchain.lockfile import LockedPackage, Lockfile
from rgpu_core.toolchain.model import Release
from rgpu_core.toolchain.spirv_std import find_spirv_std_packages
from rgpu_core.toolchain.version_requirement import parse_version
from rgpu_core.workspace.model import Crate


class PinViolation(Struct, frozen=True):
    """A version above the pin may still compile, for example with features that another crate enables."""

    name: str
    locked_version: str
    compatible_version: str
    # The version breaks spirv-std, and no other package in the graph can enable its features.
    is_known_incompatible: bool

    def create_fix(self, crate: Crate) -> CommandFix:
        return create_precise_update_fix(crate, LockedPackage(self.name, self.locked_version), self.compatible_version)


def create_precise_update_fix(crate: Crate, package: LockedPackage, version: str) -> CommandFix:
    spec = f"{package.name}@{package.version}"
    argv = ("cargo", "update", f"--package={spec}", f"--precise={version}")
    return CommandFix(
        f"cargo update {spec} --precise {version}", argv, str(crate.workspace_root), crate=str(crate.path)
    )


def find_pin_violations(crate: Crate, lockfile: Lockfile, release: Release) -> list[PinViolation]:
    """The suggested version is one that `crate` already uses, if spirv-std accepts it, so that their types match."""
    packages = lockfile.find_reachable_packages(crate)
    spirv_std_closure = lockfile.compute_dependency_closure(find_spirv_std_packages(crate, lockfile)[:1])
    packages_by_name = {package.name: package for package in reversed(spirv_std_closure)}
    violations = []
    for pin in release.pins:
        locked_package = packages_by_name.get(pin.name)
        if locked_package and parse_version(locked_package.version) > parse_version(pin.max_version):
            versions = (
                package.version for package in packages if package.name == pin.name and package != locked_package
            )
            accepted_versions = (
                version for version in versions if parse_version(version) >= parse_version(pin.min_version)
            )
            dependents = {package for package in packages if locked_package in lockfile.get_dependencies(package)}
            is_incompatible = pin.is_strict and dependents.issubset(spirv_std_closure)
            violations.append(
                PinViolation(
                    pin.name, locked_package.version, next(accepted_versions, pin.max_version), is_incompatible
                )
            )
    return violations
