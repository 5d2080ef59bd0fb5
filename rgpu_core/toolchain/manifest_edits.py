"""Applies a fix's `ManifestEdit`s, preserving comments and layout."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import tomli
import tomlkit

from rgpu_core.base.diagnostics import ManifestEdit
from rgpu_core.base.errors import InputError
from rgpu_core.base.files import read_text, write_atomic
from rgpu_core.settings.toml_edit import TomlEditor, format_dotted_key
from rgpu_core.workspace.manifest import get_subtable, locate_key, parse_manifest, replace_manifest
from rgpu_core.workspace.model import KeyPath, TomlTable


def get_toml_value(table: TomlTable, keys: KeyPath) -> object:
    return get_subtable(table, *keys[:-1]).get(keys[-1])


def format_toml_value(value: object) -> str:
    """A table is formatted inline, in the style of `cargo add`."""
    if isinstance(value, dict):
        items = (f"{tomlkit.key(key).as_string()} = {format_toml_value(item)}" for key, item in value.items())
        return f"{{ {', '.join(items)} }}"
    return str(tomlkit.item(value).as_string())


def describe_edits(edits: Sequence[ManifestEdit]) -> str:
    """Return the new line of each edit under its file and table."""
    lines_by_table: defaultdict[str, str] = defaultdict(str)
    for edit in edits:
        table, key = format_dotted_key(edit.keys[:-1]), format_dotted_key(edit.keys[-1:])
        lines_by_table[f"{edit.file} [{table}]"] += f"\n  {key} = {edit.value}"
    return "\n".join(table + lines for table, lines in lines_by_table.items())


@contextmanager
def apply_manifest_edits(edits: Sequence[ManifestEdit]) -> Iterator[None]:
    """Write the manifests, and restore them if the block raises."""
    texts: dict[Path, str] = {}
    for edit in edits:
        path = Path(edit.file)
        texts[path] = _apply_edit(texts.get(path) or read_text(path), edit)
    originals = {path: path.read_bytes() for path in texts}
    try:
        for path, text in texts.items():
            replace_manifest(path, text)
        yield
    except BaseException:
        for path, content in originals.items():
            write_atomic(path, content)
        raise


def _apply_edit(text: str, edit: ManifestEdit) -> str:
    path = Path(edit.file)
    current_value = get_toml_value(parse_manifest(text, path), edit.keys)
    previous_value, value = (
        source and tomli.loads(f"value = {source}")["value"] for source in (edit.previous, edit.value)
    )
    if current_value == value:
        return text
    if current_value != previous_value:
        message = f"{path}: `{edit.keys[-1]}` has changed since the fix was computed"
        raise InputError(message, hint="build or run the doctor again", location=locate_key(path, *edit.keys))
    editor = TomlEditor(text)
    if (
        isinstance(current_value, dict)
        and isinstance(value, dict)
        and not _is_plain_inline_table(text, edit, current_value)
    ):
        editor.set_values(edit.keys, {key: item for key, item in value.items() if current_value.get(key) != item})
        for key in current_value.keys() - value.keys():
            editor.remove_key((*edit.keys, key))
    else:
        editor.set_values(edit.keys[:-1], {edit.keys[-1]: tomlkit.value(edit.value)})
    return str(editor)


def _is_plain_inline_table(text: str, edit: ManifestEdit, current_value: TomlTable) -> bool:
    """Return whether the entry is an inline table without comments, which tomlkit formats better if replaced."""
    return f"{edit.keys[-1]} = {format_toml_value(current_value)}" in text
