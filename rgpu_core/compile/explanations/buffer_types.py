"""The `bool`s and the enums without `#[repr(u32)]` in the type of an entry point's parameter."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from rgpu_core.base.diagnostics import Diagnostic, Location, SourceEdit
from rgpu_core.compile.explanations.model import Explanation
from rgpu_core.compile.explanations.sources import (
    RustFile,
    UserSources,
    find_ancestor,
    get_attribute_text,
    iterate_descendants,
    list_attributes,
)
from rgpu_core.workspace.items import get_field_text, get_text

_BOOL_REWRITE = "help: store a `u32`, and test it with `!= 0`"
_BUFFER_ATTRIBUTE = re.compile(r"\b(storage_buffer|uniform|push_constant)\b")
_MAX_TYPE_DEPTH = 32

# A file, a `bool` type or an enum definition in it, and the field path from the parameter, such as `input.mode`.
type _Component = tuple[RustFile, Node, str]


def explain_bool_parameter(error: Diagnostic, file: RustFile, node: Node, sources: UserSources) -> Explanation | None:
    if not error.message.startswith("entry-point parameter cannot contain `bool`"):
        return None
    for owner, component, path in _iterate_components(sources, file, find_ancestor(node, "parameter")):
        if component.type != "enum_item":
            message = f"`{path}` contains `{get_text(component)}`, which has no layout in GPU memory"
            rewrite = _BOOL_REWRITE if get_text(component) == "bool" else "help: store a `UVec`, or a `u32` bit mask"
            location = owner.get_location(component)
            return Explanation(key=(location,), message=message, location=location, notes=(rewrite,))
        if len(list(iterate_descendants(component, "enum_variant"))) == 2 and (
            explanation := _explain_enum(owner, component, path)
        ):
            return explanation
    notes = ("note: rust-gpu also treats a one-byte enum tag with two values as a `bool`", _BOOL_REWRITE)
    return Explanation(key=(error.location,), message=error.message, location=error.location, notes=notes)


def explain_narrow_enum(entry_point: Location, sources: UserSources) -> Explanation | None:
    """Find an enum without `repr` in a buffer of the function at `entry_point`. Its tag needs the Int8 capability."""
    file = sources.load_file(entry_point.file)
    function = find_ancestor(file.find_node(entry_point), "function_item") if file else None
    parameters = function.child_by_field_name("parameters") if function else None
    for parameter in parameters.named_children if parameters else ():
        if file and parameter.type == "parameter" and _BUFFER_ATTRIBUTE.search(get_attribute_text(parameter)):
            for owner, component, path in _iterate_components(sources, file, parameter):
                # A tag before a payload is widened to the payload's alignment.
                is_fieldless = not any(iterate_descendants(component, "primitive_type"))
                if component.type == "enum_item" and is_fieldless and "repr" not in get_attribute_text(component):
                    return _explain_enum(owner, component, path)
    return None


def _explain_enum(file: RustFile, enum: Node, path: str) -> Explanation | None:
    name, edit = get_field_text(enum, "name"), file.insert_line_before(enum, "#[repr(u32)]")
    for attribute in (node for node in list_attributes(enum) if node.type == "attribute_item"):
        if representation := re.search(rb"\brepr\s*\(.*?\b([iu](8|16|32|64|size))\b", attribute.text or b""):
            if representation[2] != b"8":
                return None
            start, end = (attribute.start_byte + offset for offset in representation.span(1))
            edit = SourceEdit(start, end, representation[1].decode().replace("8", "32"))
    return Explanation(
        key=(file.path, enum.start_byte),
        message=f"`{path}` contains the enum `{name}`, which needs `#[repr(u32)]` in GPU memory",
        location=file.get_location(enum),
        notes=("note: its tag is now one byte; the host must then write four",),
        fix_title=f"add `#[repr(u32)]` to `{name}`",
        edits=(edit,),
    )


def _iterate_components(sources: UserSources, file: RustFile, parameter: Node | None) -> Iterator[_Component]:
    visited: set[tuple[str, int]] = set()

    def visit_type(owner: RustFile, type_node: Node | None, path: str, depth: int) -> Iterator[_Component]:
        for node in iterate_descendants(type_node, "primitive_type", "type_identifier") if type_node else ():
            name, kinds = get_text(node), ("struct_item", "enum_item", "type_item")
            if re.fullmatch(r"bool|BVec[234]", name):
                yield owner, node, path
            elif node.type == "type_identifier" and (item := sources.find_unique_item(name, owner, *kinds)):
                item_file, definition = item
                if depth < _MAX_TYPE_DEPTH and (item_file.path, definition.start_byte) not in visited:
                    visited.add((item_file.path, definition.start_byte))
                    yield from visit_definition(item_file, definition, path, depth + 1)

    def visit_definition(owner: RustFile, definition: Node, path: str, depth: int) -> Iterator[_Component]:
        if definition.type == "enum_item":
            yield owner, definition, path
        fields = list(iterate_descendants(definition, "field_declaration")) if definition.type == "struct_item" else []
        for field in fields:
            field_path = f"{path}.{get_field_text(field, 'name')}"
            yield from visit_type(owner, field.child_by_field_name("type"), field_path, depth)
        if not fields:
            body = definition.child_by_field_name("body") or definition.child_by_field_name("type")
            yield from visit_type(owner, body, path, depth)

    if parameter:
        yield from visit_type(file, parameter.child_by_field_name("type"), get_field_text(parameter, "pattern"), 0)
