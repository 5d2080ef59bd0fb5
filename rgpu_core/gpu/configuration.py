"""Run configurations: the `[package.metadata.rgpu.runs.NAME]` tables of a crate."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import tomli
from msgspec import Meta, Struct
from msgspec.structs import replace

from rgpu_core.base.errors import InputError, suggest_name
from rgpu_core.base.name_normalization import normalize_name
from rgpu_core.workspace.manifest import locate_key
from rgpu_core.workspace.model import Crate

DEFAULT_SIZE = (640, 360)
MAX_IMAGE_SIDE = 8192
MAX_FRAMES = 1_000_000
RUNS_TABLE = ("package", "metadata", "rgpu", "runs")

type Count = Annotated[int, Meta(ge=1, le=2**32 - 1)]
type Index = Annotated[int, Meta(ge=0, le=2**32 - 1)]
type ImageSide = Annotated[int, Meta(ge=1, le=MAX_IMAGE_SIDE)]
type FiniteFloat = Annotated[float, Meta(ge=-1e30, le=1e30)]
# The keys and list indices that lead to a value.
type ValuePath = tuple[str | int, ...]

_MAX_NESTING = 64
_TYPE_NAMES = frozendict(
    int="an integer", float="a number", str="a string", bool="a boolean", array="a list", object="a table"
)


class ConfigurationTable(Struct, frozen=True, kw_only=True, rename="kebab", omit_defaults=True):
    """A TOML table that `RunConfiguration.convert_table` validates."""


class RunPass(ConfigurationTable, frozen=True):
    """Sets `compute`, or `fragment` and optionally `vertex`. None selects a default that depends on the shaders."""

    compute: str | None = None
    vertex: str | None = None
    fragment: str | None = None
    # Run only in the first frame.
    once: bool = False
    workgroups: Count | Annotated[tuple[Count, ...], Meta(min_length=1, max_length=3)] | None = None
    vertices: Count | None = None
    instances: Count | None = None
    indices: tuple[Index, ...] = ()
    # The vertex inputs that advance per instance.
    per_instance: tuple[str, ...] = ()
    topology: Literal["triangle-list", "triangle-strip", "line-list", "line-strip", "point-list"] = "triangle-list"
    depth: bool | None = None
    blend: Literal["none", "alpha", "add"] = "none"
    # The texture input to draw into, instead of the run's image.
    target: str | None = None
    # Maps the name of a shader parameter to the name of its input.
    bind: dict[str, str] = {}


class Expectation(ConfigurationTable, frozen=True):
    """Sets `values` or `file`. `tolerance` is absolute; for an image, it is a fraction of a channel's range."""

    values: Any = None
    file: str | None = None
    tolerance: Annotated[float, Meta(ge=0)] = 0


class RunTable(ConfigurationTable, frozen=True):
    size: tuple[ImageSide, ImageSide] | None = None
    frames: Annotated[int, Meta(ge=1, le=MAX_FRAMES)] = 1
    # The time of the first frame, in seconds.
    time: FiniteFloat = 0
    cursor: tuple[FiniteFloat, FiniteFloat] | None = None
    clear_color: tuple[FiniteFloat, FiniteFloat, FiniteFloat] = (0, 0, 0)
    # The direction of +y in clip space. None means up for Rust, as in wgpu, and down for other languages.
    y_axis: Literal["up", "down"] | None = None
    # The storage image or texture that is the run's image.
    image: str | None = None
    # The difference that is allowed between the outputs of two variants.
    tolerance: Annotated[float, Meta(ge=0)] = 0
    inputs: dict[str, Any] = {}
    passes: tuple[RunPass, ...] = ()
    expect: dict[str, Expectation] = {}


class RunConfiguration(RunTable, frozen=True, kw_only=True):
    name: str
    # None unless the configuration was read from a manifest.
    manifest: Path | None = None
    # The paths in `inputs` that `override_input` has set.
    overridden_paths: tuple[ValuePath, ...] = ()

    def resolve_path(self, file: str) -> Path:
        return (self.manifest.parent if self.manifest else Path.cwd()) / Path(file).expanduser()

    def create_error(self, path: ValuePath, message: str, hint: str | None = None) -> InputError:
        """Return an error that names the manifest line and the key at `path`, which is relative to this table."""
        input_path = path[1:] if path[:1] == ("inputs",) else None
        if input_path and any(
            all(map(_is_same_key, input_path, other, strict=False)) for other in self.overridden_paths
        ):
            return InputError(f"`{format_value_path(input_path)}`: {message}", hint=hint)
        if not self.manifest:
            return InputError(
                message if path[:1] == ("passes",) else f"`{format_value_path(path)}`: {message}", hint=hint
            )
        location = locate_key(self.manifest, *RUNS_TABLE, self.name, *map(str, path))
        key = format_value_path(("runs", self.name, *path))
        return InputError(f"{location}: `{key}`: {message}", hint=hint, location=location)

    def convert_table[Table: ConfigurationTable](
        self, value: object, table_type: type[Table], path: ValuePath
    ) -> Table:
        """Validate the TOML `value` at `path`. Keys are independent of letter case, and of `-` or `_`."""
        if isinstance(value, table_type):
            return value
        if isinstance(value, dict):
            valid_keys = table_type.__struct_encode_fields__
            for key in value:
                if normalize_name(key) not in valid_keys:
                    hint = suggest_name(key, valid_keys) or f"use {', '.join(valid_keys)}"
                    raise self.create_error((*path, key), "unknown key", hint)
            if len(normalized_table := {normalize_name(key): item for key, item in value.items()}) < len(value):
                raise self.create_error(path, "a key is set twice, in different spellings")
            value = normalized_table
        try:
            return msgspec.convert(value, table_type)
        except msgspec.ValidationError as error:
            message, _, location = str(error).partition(" - at `$")
            keys = (key or int(index) for key, index in re.findall(r"\.([\w-]+)|\[(\d+)\]", location))
            message = re.sub(r"`([\w |]+)`", _format_type_names, message).replace("enum value", "value")
            raise self.create_error((*path, *keys), message[0].lower() + message[1:]) from None


def _is_same_key(left: str | int, right: str | int) -> bool:
    return normalize_name(str(left)) == normalize_name(str(right))


def _format_type_names(match: re.Match[str]) -> str:
    return " or ".join(_TYPE_NAMES.get(name, name) for name in match[1].split(" | ") if name != "null")


def format_value_path(path: Sequence[str | int]) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def find_key(name: str, keys: Sequence[str] | dict[str, Any]) -> str | None:
    """Return the key that equals `name`, else one that differs only in letter case or in `-` and `_`."""
    return name if name in keys else next((key for key in keys if _is_same_key(key, name)), None)


def read_run_configurations(crate: Crate) -> dict[str, RunConfiguration]:
    settings = crate.metadata.get("rgpu")
    tables = settings.get(find_key("runs", settings), {}) if isinstance(settings, dict) else {}
    if not isinstance(tables, dict):
        location = locate_key(crate.manifest_path, *RUNS_TABLE)
        raise InputError(f"{location}: `runs` must be a table of run configurations", location=location)
    return {name: parse_run_configuration(name, table, crate.manifest_path) for name, table in tables.items()}


def parse_run_configuration(name: str, table: object, manifest: Path | None = None) -> RunConfiguration:
    origin = RunConfiguration(name=name, manifest=manifest)
    if isinstance(table, dict):
        table = dict(table)
        if isinstance(passes := table.get(key := find_key("passes", table)), list):
            table[key] = [_parse_pass(origin, item, ("passes", index)) for index, item in enumerate(passes)]
        if isinstance(expect := table.get(key := find_key("expect", table)), dict):
            table[key] = {name: _parse_expectation(origin, item, ("expect", name)) for name, item in expect.items()}
    return replace(origin, **msgspec.structs.asdict(origin.convert_table(table, RunTable, ())))


def _parse_pass(origin: RunConfiguration, table: object, path: ValuePath) -> RunPass:
    run_pass = origin.convert_table(table, RunPass, path)
    if bool(run_pass.compute) == bool(run_pass.vertex or run_pass.fragment):
        raise origin.create_error(path, "expected either `compute`, or `vertex` and `fragment`")
    compute_keys = {"compute", "workgroups", "once", "bind"}
    for key in msgspec.to_builtins(run_pass):
        if key not in compute_keys if run_pass.compute else key == "workgroups":
            raise origin.create_error(
                (*path, key), f"does not apply to a {'compute' if run_pass.compute else 'draw'} pass"
            )
    return run_pass


def _parse_expectation(origin: RunConfiguration, value: object, path: ValuePath) -> Expectation:
    expectation = origin.convert_table(value if isinstance(value, dict) else {"values": value}, Expectation, path)
    if (expectation.values is None) == (expectation.file is None):
        raise origin.create_error(path, "expected either `values` or `file`")
    return expectation


def override_input(configuration: RunConfiguration, assignment: str) -> RunConfiguration:
    """Apply an `assignment` such as `params.gravity=9.8`. A `file` is relative to the current directory."""
    dotted_key, _, text = assignment.partition("=")
    try:
        path = tuple(key for key, _ in _list_nested_tables(tomli.loads(f"{dotted_key}=0")))
    except tomli.TOMLDecodeError, RecursionError:
        path = (dotted_key.strip(),)
    try:
        (value,) = tomli.loads(f"value={text}").values()
    except ValueError, RecursionError:
        message = f"`{assignment}`: expected INPUT=VALUE, where VALUE is TOML"
        raise InputError(message, hint="for example, params.gravity=9.8 or 'albedo={file=\"a.png\"}'") from None
    if not 0 < len(path) <= _MAX_NESTING:
        raise InputError(f"`{assignment}`: expected an input name with at most {_MAX_NESTING} keys")
    inputs = _set_nested_value(configuration.inputs, path, value)
    name = find_key(path[0], inputs)
    assert name is not None
    sets_file = path[1:] == ("file",) or (len(path) == 1 and isinstance(value, dict))
    if sets_file and isinstance(file := inputs[name].get("file"), str):
        inputs[name] = inputs[name] | {"file": str(Path(file).expanduser().absolute())}
    return replace(configuration, inputs=inputs, overridden_paths=(*configuration.overridden_paths, path))


def _list_nested_tables(table: object) -> list[tuple[str, object]]:
    items = []
    while isinstance(table, dict) and table:
        items.append(item := next(iter(table.items())))
        _, table = item
    return items


def _set_nested_value(table: object, path: Sequence[str], value: object) -> dict[str, Any]:
    table = table if isinstance(table, dict) else {}
    key = find_key(path[0], table) or path[0]
    return table | {key: _set_nested_value(table.get(key), path[1:], value) if path[1:] else value}
