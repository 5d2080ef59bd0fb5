"""Writes run configurations to a crate's manifest, keeping its comments."""

import codecs
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import tomlkit

from rgpu_core.base.errors import InputError
from rgpu_core.base.files import read_text, write_atomic
from rgpu_core.gpu.configuration import RUNS_TABLE, RunConfiguration, RunTable
from rgpu_core.settings.toml_edit import TomlEditor
from rgpu_core.workspace.model import Crate

_MAX_TOML_INTEGER = 2**63 - 1


def save_run_configuration(crate: Crate, configuration: RunConfiguration) -> None:
    """Create or update the table of `configuration.name`. Keys with unchanged values keep their text."""
    if not configuration.name.strip():
        raise InputError("the name of a run configuration must not be empty")
    fields = {name: getattr(configuration, name) for name in RunTable.__struct_fields__}
    table = msgspec.to_builtins(RunTable(**fields))
    if configuration.inputs:
        table["inputs"] = {name: _relativize_file(value, crate.path) for name, value in configuration.inputs.items()}
    path = (*RUNS_TABLE, configuration.name)

    def edit_table(editor: TomlEditor) -> None:
        previous_table = tomlkit.parse(str(editor)).unwrap()
        for key in path:
            previous_table = previous_table.get(key, {})
        for key in previous_table.keys() - table.keys():
            editor.remove_key((*path, key))
        editor.set_values(
            path,
            {
                key: _convert_to_toml(value)
                for key, value in table.items()
                if _encode_value(previous_table.get(key)) != _encode_value(value)
            },
        )

    _edit_manifest(crate.manifest_path, edit_table)


def save_expected_values(configuration: RunConfiguration, name: str, values: object) -> None:
    """Replace the `values` of the expectation `name`."""
    assert configuration.manifest
    path = (*RUNS_TABLE, configuration.name, "expect")

    def edit_table(editor: TomlEditor) -> None:
        if configuration.expect[name].tolerance:
            editor.set_values((*path, name), {"values": _convert_to_toml(values)})
        else:
            editor.set_values(path, {name: _convert_to_toml({"values": values})})

    _edit_manifest(configuration.manifest, edit_table)


def _encode_value(value: object) -> bytes:
    """Return a form in which a list equals a tuple."""
    return msgspec.msgpack.encode(value, order="sorted")


def _edit_manifest(manifest: Path, edit: Callable[[TomlEditor], None]) -> None:
    editor = TomlEditor(read_text(manifest))
    edit(editor)
    prefix = codecs.BOM_UTF8 if manifest.read_bytes().startswith(codecs.BOM_UTF8) else b""
    write_atomic(manifest, prefix + str(editor).encode())


def _relativize_file(value: object, directory: Path) -> object:
    if isinstance(value, dict) and isinstance(file := value.get("file"), str) and Path(file).is_relative_to(directory):
        return value | {"file": Path(file).relative_to(directory).as_posix()}
    return value


def _convert_to_toml(value: object) -> Any:
    """Tables are inline, and an integer that TOML cannot represent is a string."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _convert_to_toml(item) for key, item in value.items()})
        return table
    if isinstance(value, list | tuple):
        array = tomlkit.array()
        array.extend(map(_convert_to_toml, value))
        return array.multiline(len(value) > 1 and isinstance(value[0], dict))
    return str(value) if isinstance(value, int) and value > _MAX_TOML_INTEGER else value
