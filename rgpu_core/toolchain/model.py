"""Releases, toolchains and compilers."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

type CompatibilityLevel = Literal["exact", "compatible", "unusable"]


class PackageSource(Struct, frozen=True, kw_only=True):
    """The origin of a rust-gpu package. For a git or path source, `version` does not identify the commit."""

    kind: Literal["registry", "git", "path"]
    version: str
    # The registry index, the repository URL or the package directory.
    location: str = ""
    commit: str = ""

    def __str__(self) -> str:
        suffixes = {"registry": "", "git": f" ({self.location}#{self.commit[:8]})", "path": f" ({self.location})"}
        return self.version + suffixes[self.kind]


class DependencyPin(Struct, frozen=True):
    """A dependency of spirv-std: the lowest version that it accepts and the highest known to compile with it."""

    name: str
    min_version: str
    max_version: str
    # True if versions above `max_version` are known to fail; False if they are untested.
    is_strict: bool


class Release(Struct, frozen=True, kw_only=True):
    """The parameters for building and invoking one version of rust-gpu."""

    version: str
    nightly: str
    rustc_minor: int
    rustc_commit: str
    components: tuple[str, ...]
    # Passed for every crate, after `-Zcodegen-backend`.
    rustflags: tuple[str, ...]
    # Passed to `cargo rustc`, `check` and `clippy`.
    cargo_args: tuple[str, ...]
    data_layout: str
    # The supported targets, without the `spirv-unknown-` prefix.
    target_envs: tuple[str, ...]
    # Capabilities that affect code generation, so that every crate must be compiled with them.
    codegen_capabilities: tuple[str, ...]
    # The SPIRV-Tools version that upstream compiles into this backend.
    spirv_tools: str
    pins: tuple[DependencyPin, ...] = ()
    # spirv-std's requirements, for checks before its download. With several, each is a feature, the default first.
    glam_requirements: tuple[str, ...]
    # spirv-std enables `std` in its dependencies on the CPU, so it requires resolver 2.
    enables_host_std: bool = True
    # The backend copies part of rustc's sources, which may differ between its nightly and the stable release.
    builds_on_stable: bool = True
    # False if the data is derived from the nearest known release, as for a newer version or a git or path source.
    is_known: bool = True


class Toolchain(Struct, frozen=True, kw_only=True):
    """An installed Rust toolchain. `name` is the rustup name, or the sysroot path if rustup does not list it."""

    name: str
    sysroot: Path
    cargo: Path
    rustc: Path
    # From `rustc -vV`.
    version: str
    commit: str
    host: str
    # Distinguishes two builds of one commit: a backend loads only into the build that it was linked against.
    build_id: str

    @property
    def minor(self) -> int:
        return int(self.version.split(".")[1])

    @property
    def is_nightly(self) -> bool:
        return self.version.endswith(("-nightly", "-dev"))


class ToolchainCompatibility(Struct, frozen=True):
    """Whether a toolchain can run a release, once rustup has added `missing_components`."""

    toolchain: Toolchain
    level: CompatibilityLevel
    reason: str
    missing_components: tuple[str, ...] = ()


class Compiler(Struct, frozen=True, kw_only=True):
    """A toolchain and a backend that it loads. `key` changes whenever the generated code may change."""

    source: PackageSource
    release: Release
    toolchain: Toolchain
    backend: Path
    key: str

    @property
    def is_exact(self) -> bool:
        return self.toolchain.commit == self.release.rustc_commit

    @property
    def rustflags(self) -> tuple[str, ...]:
        return (f"-Zcodegen-backend={self.backend}", *self.release.rustflags)


class SpirvTools(Struct, frozen=True):
    opt: Path
    val: Path
    version: str
