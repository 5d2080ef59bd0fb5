"""The inputs and outputs of the compile stage, and the protocol that each compiler implements."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Protocol

from msgspec import Struct

from rgpu_core.base.diagnostics import Diagnostic, Location
from rgpu_core.base.errors import Failure
from rgpu_core.base.inputs import InputSet
from rgpu_core.base.job import Job
from rgpu_core.settings.model import InstallOptions, Variant
from rgpu_core.toolchain.model import Compiler, SpirvTools
from rgpu_core.workspace.model import Crate
lazy from rgpu_core.settings.rule_model import Rule

# Special values of `CfgUsage.setting`. Any other value is a capability name, or `ext:` and an extension name.
TARGET_SETTING = "target"
ANY_FEATURE = "*"

type ModuleOrigin = Literal["rust-gpu", "rule", "file"]


class SourceRoot(Struct, frozen=True, order=True):
    """The directory of a crate that contributed to a base module. `kind` is `user` for a path dependency."""

    path: str
    crate: str
    kind: Literal["user", "dependency", "core"]


class CfgUsage(Struct, frozen=True):
    """Code that depends on a link setting, so that the compiler must be given the setting's real value."""

    setting: str
    crate: str
    location: Location

    def __str__(self) -> str:
        descriptions = {TARGET_SETTING: "depends on the target", ANY_FEATURE: "may test any `target_feature`"}
        description = descriptions.get(self.setting, f'tests `target_feature = "{self.setting}"`')
        return f"crate `{self.crate}` {description} at {self.location}"


class BaseModule(Struct, frozen=True, kw_only=True):
    """A compiler's module with full debug information, before pruning, optimization and validation."""

    path: Path
    digest: str
    origin: ModuleOrigin = "rust-gpu"
    # The target that rust-gpu compiled for, such as `vulkan1.2`. Empty for other origins.
    target: str = ""
    # From the cargo profile. rust-gpu optimizes for speed at 1 to 3, for size at "s" and "z", and not at "0".
    opt_level: str = "3"
    # Always False in a release build: users enable `debug` there to profile the host, and it would embed the source.
    debuginfo: bool = False
    overflow_checks: bool = False
    # The directory that relative file names in the module are resolved against.
    source_base: str = ""
    source_roots: tuple[SourceRoot, ...] = ()
    # The capabilities and extensions that the compile stage declared. The target or `asm!` declared any others.
    injected_features: frozenset[str] = frozenset()
    cfg_usages: tuple[CfgUsage, ...] = ()
    # The entry points that rustc reported. None for another origin.
    entry_point_names: tuple[str, ...] | None = None
    # `RuleSource.name`, if `origin` is "rule".
    source_name: str | None = None

    def resolve_source_path(self, file: str) -> str:
        """Return the absolute path of a `file` name in the module."""
        return os.path.normpath(Path(self.source_base, file))

    def find_source_root(self, file: str) -> SourceRoot | None:
        """Return the innermost root that contains a `file` name in the module."""
        path = Path(self.resolve_source_path(file))
        roots = (root for root in self.source_roots if path.is_relative_to(root.path))
        return max(roots, key=lambda root: len(root.path), default=None)


class Asset(Struct, frozen=True):
    """A rule's output that is not SPIR-V, such as `add.cu.ptx`."""

    name: str
    data: bytes
    # None until it is written to the output directory.
    path: Path | None = None


class UnitResult(Struct, frozen=True):
    output: BaseModule | Asset | Failure
    diagnostics: tuple[Diagnostic, ...] = ()
    # A change to any of these invalidates `output`.
    inputs: InputSet = InputSet()
    # The tools to link `output` with. None if they are unavailable or unnecessary.
    spirv_tools: SpirvTools | None = None


class RustUnit(Struct, frozen=True):
    """A shader crate to compile for one variant. Units with equal compile settings share one rustc run."""

    crate: Crate
    variant: Variant
    install_options: InstallOptions
    # A result that ships with the package and replaces the compile.
    prebuilt_result: UnitResult | None = None

    def __hash__(self) -> int:
        return hash((self.crate.path, self.variant))


class RuleSource(Struct, frozen=True):
    crate: Crate
    rule: Rule
    path: Path
    # The file name, prefixed with enough directory names to be unique in the crate.
    name: str

    @property
    def is_spirv(self) -> bool:
        return self.rule.output == "spirv"

    @property
    def asset_name(self) -> str:
        return f"{self.name}.{self.rule.output}"


class RuleUnit(Struct, frozen=True):
    """A source file to compile with its rule's command."""

    source: RuleSource
    # The value of `{spirv-minor}`. None if the command does not use it, so that all targets share the unit.
    spirv_minor_version: int | None

    def __hash__(self) -> int:
        return hash((self.source.path, self.spirv_minor_version))


type CompileUnit = RustUnit | RuleUnit
type UnitResults = Mapping[CompileUnit, UnitResult]


class UnitTools(Struct, frozen=True):
    """What is installed for a unit. `compiler` is None unless rust-gpu has to run."""

    compiler: Compiler | None = None
    spirv_tools: SpirvTools | None = None


class UnitCompiler[Unit](Protocol):
    """The operations of `driver` for one kind of unit. `rust.compiler` and `rules.compiler` implement it."""

    def install_tools(self, units: Sequence[Unit], job: Job, *, require_tools: bool) -> Mapping[Unit, UnitTools]: ...

    def run_compiler(self, tools_by_unit: Mapping[Unit, UnitTools], job: Job) -> Mapping[Unit, UnitResult]: ...

    def load_results(self, units: Sequence[Unit], job: Job) -> Mapping[Unit, UnitResult] | None: ...
