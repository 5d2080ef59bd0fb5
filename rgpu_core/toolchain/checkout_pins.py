"""The dependency pins of a rust-gpu checkout, derived from the requirements in its spirv-std manifest."""

from collections.abc import Iterator
from pathlib import Path

from rgpu_core.base.context import Context
from rgpu_core.toolchain.model import DependencyPin
from rgpu_core.toolchain.package_lookup import read_package_directory
from rgpu_core.toolchain.version_requirement import get_minimum_version, matches_requirement, parse_version
from rgpu_core.workspace.model import Dependency


def read_checkout_pins(spirv_std_directory: Path, context: Context) -> tuple[DependencyPin, ...]:
    """A pin is needed only where a requirement admits a breaking release that was published after the commit."""
    dependencies = read_package_directory(spirv_std_directory, context).dependencies
    pins = list(_derive_glam_pins([dependency for dependency in dependencies if dependency.name == "glam"]))
    # libm 0.2.12 moved the functions that the backend replaces. Every commit that accounts for it requires libm itself.
    if all(dependency.package != "libm" for dependency in dependencies):
        pins.append(DependencyPin("libm", "0.2.5", "0.2.11", is_strict=True))
    return tuple(pins)


def _derive_glam_pins(declarations: list[Dependency]) -> Iterator[DependencyPin]:
    if not declarations:
        return
    requirement = declarations[0].version
    minimum = get_minimum_version(requirement)
    has_integer_types = any("u32" in declaration.features for declaration in declarations)
    # glam 0.30.8 replaced `repr(simd)` with an attribute that older backends do not have.
    if parse_version(minimum) < (0, 30, 8) and matches_requirement("0.30.8", requirement):
        yield DependencyPin("glam", minimum, "0.30.7", is_strict=True)
    # From glam 0.33, the integer vectors are features.
    elif matches_requirement("0.33.0", requirement) and not has_integer_types:
        yield DependencyPin("glam", minimum, "0.32.1", is_strict=True)
