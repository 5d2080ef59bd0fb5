"""The result of a workspace scan. All paths are absolute."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from msgspec import Struct

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import Failure, InputError, suggest_name
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.workspace.attributes import CfgConditions
from rgpu_core.workspace.paths import find_same_directory, join_normalized

Role = Literal["shader", "gpu-lib", "shared", "builder", "device", "cpu"]
ROLES: tuple[Role, ...] = get_args(Role)

type DependencyKind = Literal["normal", "build", "dev"]
type KeyPath = tuple[str, ...]
TomlTable = dict[str, Any]


class RoleReason(Struct, frozen=True):
    """Why a crate has `role`, and the source location that shows it."""

    role: Role
    text: str
    location: Location


class SourceBinding(Struct, frozen=True):
    """An entry point parameter with a `descriptor_set` and a `binding` attribute."""

    name: str
    set: int
    binding: int


class SourceEntryPoint(Struct, frozen=True, kw_only=True):
    """An entry point detected in the source. Macros can generate more, so only a build gives the complete list."""

    # The name in the SPIR-V module: `post::blur`, or the `entry_point_name`.
    name: str
    # The name in the attribute: `vertex`, `compute`, `mesh_ext`.
    stage: str
    location: Location
    workgroup_size: tuple[int, int, int] | None = None
    bindings: tuple[SourceBinding, ...] = ()
    # No cfg or macro can rename or remove it, so its absence from a compiled module indicates a fault.
    certain: bool = True
    # The `cfg` conditions under which it is compiled. None if a macro can rename or remove it.
    conditions: CfgConditions | None = None
    # The reason why rustc may generate no code for it, and the correction.
    omission_cause: str | None = None


class Dependency(Struct, frozen=True, kw_only=True):
    """An entry of a dependency table, with workspace inheritance applied."""

    # The key in the table. It differs from `package` for a renamed dependency.
    name: str
    package: str
    kind: DependencyKind = "normal"
    # The `cfg(…)` or target triple of a `[target.….dependencies]` table.
    platform: str | None = None
    version: str | None = None
    path: Path | None = None
    # `path` comes from a `[patch]`, which does not add a workspace member.
    patched: bool = False
    git: str | None = None
    # ("rev" | "tag" | "branch", value)
    git_reference: tuple[str, str] | None = None
    optional: bool = False
    default_features: bool = True
    features: tuple[str, ...] = ()

    @property
    def requested_features(self) -> tuple[str, ...]:
        return (*self.features, "default") if self.default_features else self.features


class BuilderSetting(Struct, frozen=True):
    """A setting assigned in the source code of a builder."""

    key: str
    # None if the value is known only at run time.
    value: object
    location: Location
    # For an unknown value: the function that receives the builder and whose source is unavailable.
    unknown_callee: str | None = None


class ForeignSource(Struct, frozen=True):
    """A GPU source file in a language other than Rust, and the rule for its extension."""

    path: Path
    rule: str


class Crate(Struct, frozen=True, kw_only=True):
    name: str
    version: str = "0.0.0"
    path: Path
    manifest_path: Path
    # The root directory of its cargo workspace. It equals `path` for a standalone or excluded package.
    workspace_root: Path
    edition: str = "2015"
    # The workspace uses resolver 1, which unifies host and dev-dependency features with those of the GPU build.
    unifies_features: bool = False
    # cargo's configuration for the workspace root has `paths` overrides.
    has_path_overrides: bool = False
    # The library target's name, with `_` for `-`, and its root file. None if the package has no library.
    lib_name: str | None = None
    lib_path: Path | None = None
    proc_macro: bool = False
    build_script: Path | None = None
    binaries: tuple[Path, ...] = ()
    features: dict[str, tuple[str, ...]] = {}
    dependencies: tuple[Dependency, ...] = ()

    roles: tuple[Role, ...] = ()
    evidence: tuple[RoleReason, ...] = ()
    # Excludes the entry points of dependencies.
    entry_points: tuple[SourceEntryPoint, ...] = ()
    # The directories of the scanned crates in its GPU build, in breadth-first order.
    gpu_dependencies: tuple[Path, ...] = ()
    foreign_sources: tuple[ForeignSource, ...] = ()
    in_default_build: bool = False
    # Set if the crate could not be read. Such a crate has no roles.
    failure: Failure | None = None

    # `[package.metadata]`, `[workspace.metadata]`, and the settings from the builder that references the crate.
    metadata: TomlTable = {}
    workspace_metadata: TomlTable = {}
    builder_settings: tuple[BuilderSetting, ...] = ()
    # By variant name, if builders build the crate with several distinct settings.
    builder_variants: dict[str, tuple[BuilderSetting, ...]] = {}

    @property
    def error(self) -> str | None:
        return self.failure.message if self.failure else None

    @property
    def is_shader(self) -> bool:
        return "shader" in self.roles

    @property
    def workspace_manifest(self) -> Path:
        return self.workspace_root / "Cargo.toml"

    def raise_if_unreadable(self) -> None:
        if self.failure:
            raise InputError(self.failure.message, hint=self.failure.hint, location=self.failure.location)


class Workspace(Struct, frozen=True, kw_only=True, dict=True):
    """The packages under `root` and their path dependencies, sorted by path."""

    root: Path
    crates: tuple[Crate, ...]
    # The cargo workspaces that contain `crates`. If `root` is not among them, the user can select any of them.
    workspace_roots: tuple[Path, ...] = ()
    # The source files outside every crate directory.
    foreign_sources: tuple[ForeignSource, ...] = ()

    @cached_property
    def crates_by_path(self) -> dict[Path, Crate]:
        return {crate.path: crate for crate in self.crates}

    def list_gpu_crates(self, crate: Crate) -> tuple[Crate, ...]:
        """Return `crate` and the scanned crates in its GPU build."""
        return (crate, *filter(None, map(self.crates_by_path.get, sorted(crate.gpu_dependencies))))

    def get_crate(self, name: str) -> Crate:
        """Look up a crate by `name` (ignoring case and `-` versus `_`), or by its directory relative to `root`."""
        if os.path.isabs(name) and (crate := self.crates_by_path.get(Path(name))):  # noqa: PTH117
            return crate
        matches = [crate for crate in self.crates if crate.name == name]
        matches = matches or [crate for crate in self.crates if normalize_name(crate.name) == normalize_name(name)]
        if not matches:
            directory = find_same_directory(join_normalized(self.root, name), [crate.path for crate in self.crates])
            matches = [crate for crate in self.crates if crate.path == directory]
        matches = [crate for crate in matches if crate.workspace_root == self.root] or matches
        if not matches:
            hint = suggest_name(name, (crate.name for crate in self.crates))
            raise InputError(f"{self.root}: no crate is named `{name}`", hint=hint)
        if len(matches) > 1:
            paths = ", ".join(str(crate.path) for crate in matches)
            raise InputError(f"several crates are named `{name}`: {paths}", hint="specify the crate by its directory")
        return matches[0]
