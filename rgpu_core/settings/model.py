"""Resolved settings. A frozenset has no stable order: sort it before using it in a cache key or a command."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from rgpu_core.settings.origin import SettingOrigin
from rgpu_core.settings.rule_model import Rule
from rgpu_core.spirv.targets import Target

DEFAULT_VARIANT = "default"
AUTO = "auto"

# The capability that each polyfill emulates.
POLYFILLS = frozendict(int8="Int8", int16="Int16", int64="Int64")

type SettingValue = str | bool | int | tuple[str, ...]

MetadataLevel = Literal["none", "name-variables", "full"]
# The values of the backend's `--abort-strategy`. `silent-exit` is selected by omitting that option.
PanicStrategy = Literal[
    "silent-exit",
    "unreachable",
    "debug-printf",
    "debug-printf+inputs",
    "debug-printf+backtrace",
    "debug-printf+inputs+backtrace",
]


class LinkOptions(Struct, frozen=True, kw_only=True):
    """How a variant is linked from a base module. None keeps the module's value, and occurs only for `link FILE`."""

    target: Target | None = None
    # The allowed capabilities, by SPIR-V name.
    capabilities: frozenset[str] | None = None
    # Also allow every capability that the code requires.
    auto: bool = False
    extensions: frozenset[str] | None = None
    # Keys of POLYFILLS. They take precedence over `capabilities` and `auto`.
    polyfills: frozenset[str] = frozenset()
    # For widths that the device supports in arithmetic but not in storage. Applied only if the module stores them.
    fallback_polyfills: frozenset[str] = frozenset()
    # Glob patterns. An empty tuple selects every entry point.
    entry_points: tuple[str, ...] = ()
    multimodule: bool = False
    preserve_bindings: bool = False
    metadata: MetadataLevel = "none"
    # The enabled spirv-val flags, without the leading `--`, in schema order.
    validator: tuple[str, ...] = ()
    optimise: bool = True
    validate: bool = True
    # Rewrite the instruction patterns that rust-gpu miscompiles.
    repair: bool = True
    # Convert the Vulkan memory model to GLSL450.
    lower_memory_model: bool = False
    # Polyfills may use OpIAddCarry, OpISubBorrow and OpUMulExtended.
    wide_instructions: bool = False
    # Lower what WebGPU rejects. The naga-wgsl target implies it.
    lower_for_webgpu: bool = False

    @property
    def visible_capabilities(self) -> frozenset[str]:
        """The capabilities that `cfg(target_feature)` reports: explicitly allowed, and not polyfilled."""
        return (self.capabilities or frozenset()) - {POLYFILLS[name] for name in self.polyfills}


class CompileOptions(Struct, frozen=True, kw_only=True):
    # Sorted.
    features: tuple[str, ...] = ()
    default_features: bool = True
    release: bool = True
    panic_strategy: PanicStrategy = "silent-exit"
    deny_warnings: bool = False
    # Backend arguments, such as `--spirt-passes=reduce`.
    extra_args: tuple[str, ...] = ()
    # cargo-gpu's `target-dir-path`: absolute, or relative to the target directory.
    target_dir: Path | None = None


class InstallOptions(Struct, frozen=True, kw_only=True):
    """The cargo-gpu settings that select the backend."""

    # `spirv-builder-version` and `spirv-builder-source`: a release, or a commit and its git repository.
    backend_version: str | None = None
    backend_source: str | None = None
    # `rustc-codegen-spirv-location`: a prebuilt backend library.
    backend_path: Path | None = None
    rebuild_backend: bool = False


class Variant(Struct, frozen=True, kw_only=True):
    """A target matrix expands to a Variant per target, all with the same name."""

    name: str = DEFAULT_VARIANT
    link: LinkOptions
    compile: CompileOptions = CompileOptions()
    # After `apply_devices`: a built-in profile name, `local`, or the absolute path of a Vulkan Profiles file.
    device: str | None = None
    max_bytes: int | None = None
    max_registers: int | None = None
    max_spills: int | None = None
    # The GPUs for statistics and their budgets. An empty tuple selects the default ones.
    gpus: tuple[str, ...] = ()


class Setting(Struct, frozen=True):
    """The normalized value of a key, in manifest notation."""

    key: str
    value: SettingValue
    origin: SettingOrigin


class CrateSettings(Struct, frozen=True, kw_only=True):
    variants: tuple[Variant, ...]
    # Absolute. None selects the default, under the target directory.
    output_dir: Path | None = None
    manifest_file: str = "manifest.json"
    # The absolute path of the Rust file to generate.
    bindings: Path | None = None
    watch: bool = False
    install: InstallOptions = InstallOptions()
    # The enabled rules, and glob patterns for their source files, relative to the crate directory.
    rules: tuple[Rule, ...] = ()
    sources: tuple[str, ...] = ()
    # By variant name: every key that a layer sets, and `target` unless a device supplies it.
    origins: dict[str, tuple[Setting, ...]] = {}
    # Messages about cargo-gpu keys that are set but ignored.
    notes: tuple[str, ...] = ()
    # Messages about settings that could not be applied as written.
    warnings: tuple[str, ...] = ()
