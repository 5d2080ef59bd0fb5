"""Edits TOML text without changing unrelated lines.

tomlkit attaches the comment above a header to the preceding table, so it would delete that comment or add keys below
it. It is therefore given only the body of a single section at a time.
"""

import re
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import contextmanager
from typing import Any

import tomli
import tomlkit
from msgspec import Struct

from rgpu_core.workspace.model import KeyPath

_HEADER = re.compile(r"""^([ \t]*\[\[?)((?:[^\]"'\n]|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')++)(\][^\n]*\n?)""", re.MULTILINE)


class _TomlSection(Struct):
    path: KeyPath
    # The header line: the text before the dotted key, the key, and the text after it.
    header: tuple[str, ...]
    body: str = ""
    # The comments and blank lines before the next header.
    trailer: str = ""

    def is_under(self, path: KeyPath) -> bool:
        return self.path[: len(path)] == path


class TomlEditor:
    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._sections = _split_sections(text if text.endswith("\n") else text + self._newline)

    def __str__(self) -> str:
        return "".join("".join(section.header) + section.body + section.trailer for section in self._sections)

    def set_values(self, path: KeyPath, values: Mapping[str, Any]) -> None:
        """Set `values` in the table at `path`, creating it if necessary."""
        for key in values:
            if any(section.is_under((*path, key)) for section in self._sections):
                self.remove_key((*path, key))
        section = self._find_section(path) or self._add_section(path)
        with self._edit_body(section) as table:
            missing_keys = list(path[len(section.path) :])
            while missing_keys and missing_keys[0] in table:
                table = table[missing_keys.pop(0)]
            for key in reversed(missing_keys):
                values = {key: _create_inline_table(values)}
            table.update(values)

    def remove_key(self, path: KeyPath) -> None:
        kept_sections: list[_TomlSection] = []
        for section in self._sections:
            if section.is_under(path):
                # Also remove the blank line before the table.
                trailer = kept_sections[-1].trailer
                kept_sections[-1].trailer = (trailer if trailer.strip() else "") + section.trailer
            else:
                kept_sections.append(section)
        self._sections = kept_sections
        self._replace_body_key(path, None)

    def rename_key(self, path: KeyPath, new_name: str) -> None:
        for section in self._sections:
            if section.is_under(path):
                section.path = (*path[:-1], new_name, *section.path[len(path) :])
                prefix, _, suffix = section.header
                section.header = (prefix, format_dotted_key(section.path), suffix)
        self._replace_body_key(path, new_name)

    def _find_section(self, path: KeyPath) -> _TomlSection | None:
        """Return the section that defines the table at `path` by its header, dotted keys or an inline table."""
        ancestors = (section for section in self._sections if path[: len(section.path)] == section.path)
        section = max(ancestors, key=lambda section: len(section.path))
        if relative_path := path[len(section.path) :]:
            try:
                # TOML rejects a header for a table that the body already defines.
                tomli.loads(f"{section.body}[{format_dotted_key(relative_path)}]")
            except tomli.TOMLDecodeError:
                return section
        return None if relative_path else section

    def _add_section(self, path: KeyPath) -> _TomlSection:
        """Insert a section after those that share the longest prefix (two or more keys) with `path`, or append it."""
        indices_by_prefix = (
            [index for index, section in enumerate(self._sections) if section.is_under(path[:length])]
            for length in range(len(path) - 1, 1, -1)
        )
        index = next(filter(None, indices_by_prefix), [len(self._sections) - 1])[-1]
        previous = self._sections[index]
        section = _TomlSection(path, ("[", format_dotted_key(path), "]" + self._newline))
        # Comments directly after the previous table, such as a commented-out key, stay with it.
        comments = re.match(r"(?:[ \t]*#[^\n]*\n)*", previous.trailer)
        end = len(previous.trailer) if previous is self._sections[-1] else comments.end() if comments else 0
        prefix, section.trailer = previous.trailer[:end], previous.trailer[end:]
        previous.trailer = prefix if prefix and not prefix.splitlines()[-1].strip() else prefix + self._newline
        self._sections.insert(index + 1, section)
        return section

    def _replace_body_key(self, path: KeyPath, new_name: str | None) -> None:
        """If a section body defines the key at `path`, rename it to `new_name`, or remove it for None."""
        if section := self._find_section(path[:-1]):
            with self._edit_body(section) as table:
                for key in path[len(section.path) : -1]:
                    table = table.get(key, {})
                if path[-1] in table:
                    value = table.pop(path[-1])
                    if new_name is not None:
                        table[new_name] = _create_inline_table(value.unwrap())

    @contextmanager
    def _edit_body(self, section: _TomlSection) -> Iterator[MutableMapping[str, Any]]:
        document = tomlkit.parse(section.body)
        yield document
        section.body = re.sub(r"\r?\n", self._newline, document.as_string())


def _create_inline_table(values: Mapping[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(values)
    return table


def format_dotted_key(path: KeyPath) -> str:
    """A key such as `cfg(target_arch = "spirv")` becomes a literal string, which needs no escapes."""
    is_literal = re.compile(r"[ -&(-~]*\"[ -&(-~]*").fullmatch
    return ".".join(f"'{key}'" if is_literal(key) else tomlkit.key(key).as_string() for key in path)


def _parse_dotted_key(dotted_key: str) -> KeyPath:
    path, table = [], tomli.loads(f"[{dotted_key}]")
    while table:
        [(key, table)] = table.items()
        path.append(key)
    return tuple(path)


def _split_sections(text: str) -> list[_TomlSection]:
    sections = [_TomlSection((), ())]
    start = 0
    for header in _HEADER.finditer(text):
        try:
            # If the match is inside a multiline array or string, the preceding text is not valid TOML.
            tomli.loads(text[start : header.start()])
        except tomli.TOMLDecodeError:
            continue
        _set_content(sections[-1], text[start : header.start()])
        sections.append(_TomlSection(_parse_dotted_key(header[2]), header.groups()))
        start = header.end()
    _set_content(sections[-1], text[start:])
    return sections


def _set_content(section: _TomlSection, text: str) -> None:
    lines = re.findall(r"[^\n]*\n", text)
    end = len(lines)
    while end and lines[end - 1].lstrip()[:1] in ("", "#") and not re.search("\"\"\"|'''", lines[end - 1]):
        end -= 1
    section.body, section.trailer = "".join(lines[:end]), "".join(lines[end:])
