"""The user's Rust files as syntax trees. They are read only after a failure."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice
from pathlib import Path

from tree_sitter import Node

from rgpu_core.base.diagnostics import Location, SourceEdit, SourceFix
from rgpu_core.base.errors import InputError
from rgpu_core.base.files import MIB, read_bytes
from rgpu_core.base.source_edits import create_source_fix
from rgpu_core.workspace.items import get_field_text, get_line, get_text, parse_rust

MAX_FILE_COUNT, MAX_FILE_SIZE = 5000, 4 * MIB


class RustFile:
    def __init__(self, path: str, data: bytes) -> None:
        self.path, self.data = path, data

    @cached_property
    def root(self) -> Node:
        return parse_rust(self.data)

    def get_line_text(self, line: int) -> str:
        lines = self.data.split(b"\n")
        return lines[line - 1].decode("utf-8-sig", errors="replace").strip() if 0 < line <= len(lines) else ""

    def get_location(self, node: Node) -> Location:
        prefix = self.data[self.data.rfind(b"\n", 0, node.start_byte) + 1 : node.start_byte]
        return Location(self.path, get_line(node), len(prefix.decode("utf-8-sig", errors="replace")) + 1)

    def find_node(self, location: Location) -> Node:
        """Return the innermost node at `location`, whose column counts characters."""
        *previous_lines, line = self.data.split(b"\n")[: max(location.line, 1)]
        text = line.decode(errors="surrogateescape")
        prefix = text[: max(location.column - 1, 0) + text.startswith("\ufeff")].encode(errors="surrogateescape")
        offset = sum(len(previous) + 1 for previous in previous_lines) + len(prefix)
        return self.root.descendant_for_byte_range(offset, offset + 1) or self.root

    def insert_line_before(self, node: Node, *lines: str) -> SourceEdit:
        """The new lines have the indentation of `node`."""
        prefix = self.data[self.data.rfind(b"\n", 0, node.start_byte) + 1 : node.start_byte]
        separator = " " if prefix.removeprefix(b"\xef\xbb\xbf").strip() else "\n" + prefix.decode("utf-8-sig")
        return SourceEdit(node.start_byte, node.start_byte, "".join(line + separator for line in lines))

    def create_fix(self, title: str, edits: Iterable[SourceEdit]) -> SourceFix | None:
        return create_source_fix(title, self.path, self.data, edits)


class UserSources:
    """The Rust files below `roots`, apart from hidden directories and cargo's target directories."""

    def __init__(self, roots: Iterable[Path]) -> None:
        self._roots = list(roots)
        self._files: dict[str, RustFile | None] = {}

    def load_file(self, path: str) -> RustFile | None:
        """Return None if `path` is unreadable, too large or not below the roots."""
        if path not in self._files:
            try:
                is_user_file = any(Path(path).is_relative_to(root) for root in self._roots)
                self._files[path] = (
                    RustFile(path, read_bytes(Path(path), limit=MAX_FILE_SIZE)) if is_user_file else None
                )
            except InputError:
                self._files[path] = None
        return self._files[path]

    @cached_property
    def files(self) -> list[RustFile]:
        paths = dict.fromkeys(islice(self._iterate_paths(), MAX_FILE_COUNT))
        return list(filter(None, map(self.load_file, paths)))

    def _iterate_paths(self) -> Iterator[str]:
        for root in self._roots:
            for parent, directories, names in os.walk(root):
                is_cache = "CACHEDIR.TAG" in names
                directories[:] = sorted(name for name in directories if not (is_cache or name.startswith(".")))
                yield from (str(Path(parent, name)) for name in sorted(names) if name.endswith(".rs"))

    def find_items(self, name: str, *kinds: str) -> list[tuple[RustFile, Node]]:
        """Return the definitions of `name` whose node type is one of `kinds`. Paths and imports are not resolved."""
        pattern = re.compile(rb"\b(fn|struct|enum|type)\s+(r#)?" + re.escape(name.encode()) + rb"\b")
        return [
            (file, node)
            for file in self.files
            if pattern.search(file.data)
            for node in iterate_descendants(file.root, *kinds)
            if get_field_text(node, "name").removeprefix("r#") == name
        ]

    def find_unique_item(self, name: str, user: RustFile | None, *kinds: str) -> tuple[RustFile, Node] | None:
        """A definition in `user`, the file that names the item, hides those in other files."""
        items = self.find_items(name, *kinds)
        items = [item for item in items if item[0] is user] or items
        return items[0] if len(items) == 1 else None


def iterate_descendants(root: Node, *kinds: str) -> Iterator[Node]:
    """Yield the nodes of `kinds` in source order, including `root`."""
    stack = [root]
    while stack:
        if (node := stack.pop()).type in kinds:
            yield node
        stack += reversed(node.named_children)


def find_ancestor(node: Node | None, *kinds: str) -> Node | None:
    """Return the innermost node of `kinds` that is or contains `node`."""
    while node and node.type not in kinds:
        node = node.parent
    return node


def list_attributes(item: Node) -> list[Node]:
    """Return the attributes and comments that precede `item`, nearest first."""
    attributes = []
    node = item.prev_named_sibling
    while node and (node.type == "attribute_item" or node.type.endswith("_comment")):
        attributes.append(node)
        node = node.prev_named_sibling
    return attributes


def get_attribute_text(item: Node) -> str:
    return " ".join(get_text(node) for node in list_attributes(item) if node.type == "attribute_item")
