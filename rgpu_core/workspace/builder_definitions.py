"""The functions and constants in the source files of a builder, and the lookup of a path among them."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from tree_sitter import Node

from rgpu_core.workspace.items import get_field_text, parse_rust

_RELATIVE_QUALIFIERS = ("", "Self", "self", "super", "crate")


class Definition(Struct, frozen=True):
    node: Node
    file: str
    # The name of the enclosing module or type.
    owner: str


class DefinitionIndex:
    def __init__(self, sources: Mapping[Path, bytes]) -> None:
        self.functions: list[Definition] = []
        self._definitions: defaultdict[str, list[Definition]] = defaultdict(list)
        for file, source in sources.items():
            module = file.parent.name if file.stem == "mod" else file.stem
            pending = [(node, module) for node in reversed(parse_rust(source).named_children)]
            while pending:
                node, owner = pending.pop()
                name, definition = get_field_text(node, "name"), Definition(node, str(file), owner)
                if node.type in ("const_item", "static_item", "function_item"):
                    self._definitions[name].append(definition)
                if node.type == "function_item":
                    self.functions.append(definition)
                if body := node.child_by_field_name("body"):
                    owner = name or get_field_text(node, "type").partition("<")[0]
                    pending += ((child, owner) for child in reversed(body.named_children))

    def find_definition(self, path: str, file: str, *, is_function: bool) -> Definition | None:
        """Resolve `path` as used in `file`. Return None if it is ambiguous, as with two `cfg` alternatives."""
        *_, qualifier, name = ["", *path.split("::")]
        candidates = [
            definition
            for definition in self._definitions.get(name, ())
            if (definition.node.type == "function_item") == is_function
            and qualifier in (*_RELATIVE_QUALIFIERS, definition.owner)
        ]
        candidates = [definition for definition in candidates if definition.file == file] or candidates
        return candidates[0] if len(candidates) == 1 else None
