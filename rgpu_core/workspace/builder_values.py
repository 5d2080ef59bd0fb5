"""The abstract values of the builder interpreter.

A value is a str (also used for a path or an enum variant), a bool, a list, a tuple, a ListedDirectory or a
BuilderInvocation. None represents an unknown value, and propagates through every operation.
"""

from collections.abc import Sequence
from pathlib import Path, PurePath

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.diagnostics import Location
from rgpu_core.workspace.model import BuilderSetting

# The maximum length of a string or a list.
MAX_LENGTH = 4096

# A file that contains none of these cannot start a shader build.
BUILDER_KEYWORDS = (
    *(b"SpirvBuilder", b"spirv-unknown-", b"from_shader_crate", b"KhalBuilder", b"CudaBuilder"),
    *(b'"gpu"', b"cargo-gpu", b"rgpu-tui"),
)

# Setting keys by builder method or field name, grouped by argument type.
_BOOL_MEMBERS = (
    *("multimodule", "release", "deny_warnings", "preserve_bindings", "relax_struct_store", "relax_logical_pointer"),
    *("relax_block_layout", "uniform_buffer_standard_layout", "scalar_block_layout", "skip_block_layout"),
)
_BOOL_KEYS = {name: name.replace("_", "-") for name in _BOOL_MEMBERS}
_BOOL_KEYS |= dict.fromkeys(("default_features", "shader_crate_default_features"), "default-features")
_STRING_KEYS = {name: name.replace("_", "-") for name in ("target", "spirv_metadata", "shader_panic_strategy")}
_ITEM_KEYS = frozendict(capability="capabilities", extension="extensions", extra_arg="extra-args", feature="features")
_LIST_KEYS = {key.replace("-", "_"): key for key in _ITEM_KEYS.values()} | {"shader_crate_features": "features"}
_KEY_BY_MEMBER = _BOOL_KEYS | _STRING_KEYS | _ITEM_KEYS | _LIST_KEYS
# Adding to these keys only allows more, so their values are accepted even from a conditional branch.
_PERMISSIVE_KEYS = ("capabilities", "extensions")
_OTHER_METHODS = (
    *("build", "watch", "check", "clippy", "print_metadata", "rustc_codegen_spirv_location", "target_dir_path"),
    *("path_to_target_spec", "toolchain_overwrite"),
)
_MEMBER_BY_FLAG = {"--target": "target", "--capabilities": "capability", "--extensions": "extension"}


class ListedDirectory(Struct, frozen=True):
    """A directory returned by `read_dir`, which the builder may filter out."""

    path: str


class BuilderInvocation(Struct, kw_only=True):
    """The state of a builder object or a `Command` during interpretation."""

    tool: str
    location: Location
    # The number of conditional branches that enclose its construction.
    branch_depth: int
    # The shader crate's directory or name, as written in the source.
    directory: str | ListedDirectory | None = None
    packages: list[str] = []
    settings: dict[str, BuilderSetting] = {}
    # The keys that are, or may be, set to values that are known only at run time.
    unresolved: dict[str, BuilderSetting] = {}
    is_started: bool = False
    # It has been started, and a clone records the settings of that build.
    is_superseded: bool = False
    # The arguments of a `Command`. An item is None if its value is unknown.
    argv: list[str | None] | None = None

    @property
    def builds_spirv(self) -> bool:
        return self.tool != "CudaBuilder"

    @property
    def is_shader_build(self) -> bool:
        if self.argv is None:
            return True
        program = Path(self.argv[0] or "").stem
        return "build" in self.argv and (program in ("cargo-gpu", "rgpu-tui") or "gpu" in self.argv[1:3])

    @property
    def is_independent_build(self) -> bool:
        """Whether it builds SPIR-V with its own settings. A command that runs rgpu-tui builds the variants instead."""
        if self.argv is not None:
            return Path(self.argv[0] or "").stem != "rgpu-tui"
        return self.builds_spirv and (self.is_started or any(item.unknown_callee for item in self.unresolved.values()))

    def clone(self, *, is_started: bool = False) -> BuilderInvocation:
        """`Command` is not `Clone`, so `argv` and `packages` do not need to be copied."""
        settings, unresolved = dict(self.settings), dict(self.unresolved)
        return replace(self, settings=settings, unresolved=unresolved, is_started=is_started, is_superseded=False)

    def has_method(self, name: str) -> bool:
        """Only the methods of `SpirvBuilder` are known, so every name is accepted for another tool."""
        return self.tool != "SpirvBuilder" or name in _KEY_BY_MEMBER or name in _OTHER_METHODS

    def mark_unknown(self, callee: str, location: Location) -> None:
        """Record that `callee` may change any setting. The target stands for all of them."""
        if self.tool == "SpirvBuilder":
            self.unresolved["target"] = BuilderSetting("target", None, location, callee)

    def set_member(self, name: str, value: object, location: Location, depth: int, *, extend: bool = False) -> None:
        """Record a call of the method `name`, or an assignment to the field `name`, at the branch depth `depth`."""
        if name == "path_to_crate":
            self.directory = value if isinstance(value, ListedDirectory) else join_path_values([value])
        if (key := _KEY_BY_MEMBER.get(name)) is None:
            return
        is_conditional = depth > self.branch_depth
        if is_conditional and key not in _PERMISSIVE_KEYS:
            is_known = False
        elif name in _ITEM_KEYS or name in _LIST_KEYS:
            is_known = self._set_list(key, value, location, extend=extend or name in _ITEM_KEYS or is_conditional)
        elif is_known := isinstance(value, bool if name in _BOOL_KEYS else str):
            self.settings[key] = BuilderSetting(key, value, location)
            if key in self.unresolved and not self.unresolved[key].unknown_callee:
                del self.unresolved[key]
        else:
            self.settings.pop(key, None)
        if not is_known:
            self.unresolved[key] = BuilderSetting(key, None, location)

    def _set_list(self, key: str, value: object, location: Location, *, extend: bool) -> bool:
        """Return whether every item of `value` is known."""
        values = value if isinstance(value, list) else [value]
        known_items = items = tuple(item for item in values if isinstance(item, str))
        if extend and (previous := self.settings.get(key)) and isinstance(previous.value, tuple):
            items, location = (previous.value + known_items)[:MAX_LENGTH], previous.location
        self.settings[key] = BuilderSetting(key, items, location)
        return len(known_items) == len(values)

    def add_arguments(self, arguments: Sequence[object], location: Location) -> None:
        assert self.argv is not None
        for argument in arguments:
            flag, text = self.argv[-1], argument if isinstance(argument, str) else None
            self.argv.append(text)
            if text and text.startswith("--") and "=" in text:
                flag, _, text = text.partition("=")
            if flag == "--shader-crate":
                self.directory = argument if isinstance(argument, ListedDirectory) else text
            elif flag in ("-p", "--package") and text:
                self.packages.append(text)
            elif flag in _MEMBER_BY_FLAG:
                self.set_member(_MEMBER_BY_FLAG[flag], text, location, self.branch_depth)
            elif text == "--multimodule":
                self.set_member("multimodule", True, location, self.branch_depth)


def join_path_values(values: Sequence[object]) -> str | None:
    """Join `values` into a path. A list is an array of segments that was collected into a `PathBuf`."""
    segments = [segment for value in values for segment in (value if isinstance(value, list) else [value])]
    strings = [segment for segment in segments if isinstance(segment, str)]
    return str(PurePath(*strings)) if len(strings) == len(segments) else None
