"""The single declaration of every setting.

A setting is a field annotated with a `SettingKey`. Its manifest key is the field name with `-` for `_`. Manifest
validation, the command-line flags and the tables in docs/settings.md are derived from `SETTING_KEYS`.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Annotated, Literal, get_origin

from msgspec import Struct

from rgpu_core.devices.gpu_models import GPU_NAMES
from rgpu_core.settings import values
from rgpu_core.settings.model import POLYFILLS, SettingValue
from rgpu_core.settings.values import parse_bool, parse_string
from rgpu_core.spirv.targets import DEFAULT_TARGET, TARGETS, Target


class SettingFlag(Struct, frozen=True):
    """A command-line flag. The flag of a boolean key sets the opposite of the key's default."""

    # The flag names, then the value placeholder, if any: "--features -F F".
    usage: str
    # Replaces the key's description in `--help`.
    help: str | None = None
    # Shell completions.
    choices: Collection[str] = ()
    # Whether a boolean flag also takes an explicit `true` or `false`.
    accepts_value: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(word for word in self.usage.split() if word.startswith("-"))

    @property
    def metavar(self) -> str | None:
        return next((word for word in self.usage.split() if not word.startswith("-")), None)


class SettingKey(Struct, frozen=True):
    # "compile", "link" and "check" keys configure that build stage, and are valid in `rgpu` and in a variant. "crate"
    # keys are not valid in a variant, and "cargo-gpu" keys are valid only in `cargo_gpu_table`.
    scope: Literal["compile", "link", "check", "crate", "cargo-gpu"]
    # The table under `rust-gpu` in which cargo-gpu accepts the key.
    cargo_gpu_table: Literal["build", "install"] | None
    parse: Callable[[object], SettingValue]
    default: SettingValue | None = None
    description: str = ""
    flag: SettingFlag | None = None
    # Why the key has no effect. It is reported if the key is set.
    ignore_reason: str | None = None
    is_validator_option: bool = False

    @property
    def is_per_variant(self) -> bool:
        return self.scope in ("compile", "link", "check")

    @property
    def value_type(self) -> type:
        """The type that `parse` returns: bool, int, tuple or str."""
        result = self.parse.__annotations__["return"]
        return next((kind for kind in (bool, int, tuple) if kind in (result, get_origin(result))), str)


_link_key = partial(SettingKey, "link", None)
_check_key = partial(SettingKey, "check", None)
_crate_key = partial(SettingKey, "crate", None)
# "Shared" keys are also read from cargo-gpu's `build` table.
_shared_link_key = partial(SettingKey, "link", "build")
_shared_compile_key = partial(SettingKey, "compile", "build")
_shared_crate_key = partial(SettingKey, "crate", "build")
_build_key = partial(SettingKey, "cargo-gpu", "build")
_install_key = partial(SettingKey, "cargo-gpu", "install")
_validator_key = partial(_shared_link_key, parse_bool, False, "Passed to `spirv-val`.", is_validator_option=True)


class Overrides(Struct, frozen=True, kw_only=True):
    """Unparsed values from flags or pickers, which replace a setting in every variant. None leaves it unchanged.

    A relative path is resolved against the working directory.
    """

    # fmt: off
    target: Annotated[str | Target | tuple[str | Target, ...] | None, _shared_link_key(
        values.parse_targets, DEFAULT_TARGET.name, "The target, such as `vulkan1.3`. Several form a matrix.",
        SettingFlag("--target T", choices=tuple(TARGETS)))] = None
    capabilities: Annotated[tuple[str, ...] | None, _shared_link_key(
        values.parse_capabilities, (), "Allowed capabilities; `auto` allows all that the code requires.",
        SettingFlag("--capability --capabilities C"))] = None
    extensions: Annotated[tuple[str, ...] | None, _shared_link_key(
        values.parse_extensions, (), "Allowed SPIR-V extensions.", SettingFlag("--extension --extensions E"))] = None
    polyfills: Annotated[tuple[str, ...] | None, _link_key(
        values.parse_polyfills, (), "Emulate `int8`, `int16` or `int64`, even if its capability is allowed.",
        SettingFlag("--polyfill P", choices=tuple(POLYFILLS)))] = None
    device: Annotated[str | None, _link_key(
        parse_string, None, "A profile name or Vulkan Profiles file that sets the target, capabilities and polyfills.",
        SettingFlag("--device PROFILE"))] = None
    entry_points: Annotated[tuple[str, ...] | None, _link_key(
        values.parse_globs, (), "Keep only the entry points that match these globs. Default: all.",
        SettingFlag("--entry-point GLOB"))] = None
    max_bytes: Annotated[int | None, _check_key(
        values.parse_byte_count, None, "Fail if a variant exceeds this size.",
        SettingFlag("--max-bytes N"))] = None
    max_registers: Annotated[int | None, _check_key(
        values.parse_count, None, "Fail if an entry point uses more registers on one of `gpus`.",
        SettingFlag("--max-registers N"))] = None
    max_spills: Annotated[int | None, _check_key(
        values.parse_count, None, "Fail if an entry point has more spills on one of `gpus`.",
        SettingFlag("--max-spills N"))] = None
    gpus: Annotated[tuple[str, ...] | None, _check_key(
        values.parse_gpus, (), "The GPUs for statistics and their budgets. Default: one of each vendor.",
        SettingFlag("--gpu ID", choices=GPU_NAMES))] = None
    multimodule: Annotated[bool | None, _shared_link_key(
        parse_bool, False, "Write one module for each entry point.", SettingFlag("--multimodule"))] = None
    preserve_bindings: Annotated[bool | None, _shared_link_key(
        parse_bool, False, "Keep unused bindings.", SettingFlag("--preserve-bindings"))] = None
    spirv_metadata: Annotated[str | None, _shared_link_key(
        values.parse_metadata_level, "none", "`none`, `name-variables`, or `full`, which embeds lines and source text.",
        SettingFlag("--spirv-metadata LEVEL"))] = None
    optimise: Annotated[bool | None, _link_key(
        parse_bool, True, "Run `spirv-opt`.", SettingFlag("--no-optimise", "Skip spirv-opt."))] = None
    validate: Annotated[bool | None, _link_key(parse_bool, True, "Run `spirv-val`.")] = None
    repair: Annotated[bool | None, _link_key(
        parse_bool, True, "Repair known rust-gpu miscompilations.",
        SettingFlag("--no-repair", "Do not repair known rust-gpu miscompilations."))] = None
    wide_instructions: Annotated[bool | None, _link_key(
        parse_bool, False, "Let polyfills use carry and extended-multiply instructions, which wgpu rejects.")] = None
    relax_struct_store: Annotated[bool | None, _validator_key(SettingFlag("--relax-struct-store"))] = None
    relax_logical_pointer: Annotated[bool | None, _validator_key(SettingFlag("--relax-logical-pointer"))] = None
    relax_block_layout: Annotated[bool | None, _validator_key(
        SettingFlag("--relax-block-layout", accepts_value=True))] = None
    uniform_buffer_standard_layout: Annotated[bool | None, _validator_key(
        SettingFlag("--uniform-buffer-standard-layout"))] = None
    scalar_block_layout: Annotated[bool | None, _validator_key(SettingFlag("--scalar-block-layout"))] = None
    skip_block_layout: Annotated[bool | None, _validator_key(SettingFlag("--skip-block-layout"))] = None

    features: Annotated[tuple[str, ...] | None, _shared_compile_key(
        values.parse_names, (), "Cargo features, separated by commas or spaces.",
        SettingFlag("--features -F F"))] = None
    default_features: Annotated[bool | None, _shared_compile_key(
        parse_bool, True, "Enable the crate's default features.",
        SettingFlag("--no-default-features", "Disable the crate's default features."))] = None
    release: Annotated[bool | None, _shared_compile_key(
        parse_bool, True, "Use cargo's `release` profile, not `dev`.",
        SettingFlag("--debug", "Use the dev profile."))] = None
    deny_warnings: Annotated[bool | None, _shared_compile_key(
        parse_bool, False, "Fail on a warning.", SettingFlag("--deny-warnings"))] = None
    shader_panic_strategy: Annotated[str | None, _shared_compile_key(
        values.parse_panic_strategy, "silent-exit", "`silent-exit`, `unreachable` or `debug-printf`.",
        SettingFlag("--panic-strategy --shader-panic-strategy S"))] = None
    extra_args: Annotated[tuple[str, ...] | None, _shared_compile_key(
        values.parse_strings, (), "Arguments for the rust-gpu backend.")] = None

    output_dir: Annotated[str | None, _shared_crate_key(
        parse_string, None, "The output directory. Default: `rgpu/out` in the target directory.",
        SettingFlag("--output-dir -o DIR"))] = None
    manifest_file: Annotated[str | None, _shared_crate_key(
        values.parse_file_name, "manifest.json", "The name of the manifest in the output directory.",
        SettingFlag("--manifest-file -m NAME"))] = None
    bindings: Annotated[str | None, _crate_key(
        values.parse_rust_path, None, "Write Rust bindings, with the modules embedded, to this file.",
        SettingFlag("--bindings FILE.rs"))] = None

    spirv_builder_version: Annotated[str | None, _install_key(
        parse_string, flag=SettingFlag("--spirv-builder-version VERSION"))] = None
    spirv_builder_source: Annotated[str | None, _install_key(
        parse_string, flag=SettingFlag("--spirv-builder-source URL"))] = None
    rebuild_codegen: Annotated[bool | None, _install_key(
        parse_bool, False, flag=SettingFlag("--rebuild-codegen"))] = None
    # fmt: on


class SettingValues(Overrides, frozen=True, kw_only=True):
    """The parsed value of every key. It declares the keys that only a manifest can set."""

    # fmt: off
    target_dir_path: Annotated[str | None, _shared_crate_key(
        parse_string, None, "The directory for cargo's output: absolute, or relative to the target directory.")] = None
    rules: Annotated[tuple[str, ...] | None, _crate_key(
        values.parse_names, (), "The enabled rules for GPU sources in other languages.")] = None
    sources: Annotated[tuple[str, ...] | None, _crate_key(
        values.parse_globs, (), "Globs for the source files of those rules.")] = None

    watch: Annotated[bool | None, _build_key(parse_bool)] = None
    rustc_codegen_spirv_location: Annotated[str | None, _build_key(parse_string)] = None
    path_to_crate: Annotated[str | None, _build_key(parse_string)] = None
    allow_no_artifacts: Annotated[bool | None, _build_key(parse_bool)] = None
    cargo_cmd: Annotated[str | None, _build_key(parse_string, ignore_reason="run `check` or `clippy` instead")] = None
    cargo_cmd_like_rustc: Annotated[bool | None, _build_key(parse_bool)] = None
    toolchain_overwrite: Annotated[str | None, _build_key(parse_string, ignore_reason="use --toolchain")] = None
    toolchain_rustc_version: Annotated[str | None, _build_key(parse_string)] = None
    shader_crate: Annotated[str | None, _install_key(parse_string)] = None
    package: Annotated[str | None, _install_key(parse_string)] = None
    clear_target: Annotated[bool | None, _install_key(parse_bool)] = None
    build_script: Annotated[bool | None, _install_key(parse_bool)] = None
    auto_install_rust_toolchain: Annotated[bool | None, _install_key(
        parse_bool, ignore_reason="a manifest cannot approve an installation; pass --yes")] = None
    force_overwrite_lockfiles_v4_to_v3: Annotated[bool | None, _install_key(
        parse_bool, ignore_reason="a build never rewrites Cargo.lock")] = None
    # fmt: on


SETTING_KEYS: frozendict[str, SettingKey] = frozendict(
    (name.replace("_", "-"), annotation.__metadata__[0])
    for name, annotation in (Overrides.__annotations__ | SettingValues.__annotations__).items()
)
VALIDATOR_OPTIONS = tuple(name for name, key in SETTING_KEYS.items() if key.is_validator_option)
# A `device` replaces these keys in lower layers.
DEVICE_KEYS = ("target", "capabilities", "extensions", "polyfills")
