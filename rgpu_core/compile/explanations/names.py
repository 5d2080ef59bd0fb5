"""Names that rustc cannot resolve without `std`: heap types, `std` paths and float methods."""

import re

from tree_sitter import Node

from rgpu_core.base.diagnostics import Diagnostic, SourceEdit, strip_color_escapes
from rgpu_core.compile.explanations.model import Explanation
from rgpu_core.compile.explanations.sources import RustFile, find_ancestor, list_attributes
from rgpu_core.workspace.items import get_text

_UNRESOLVED_NAME = re.compile(
    r"(?:cannot find|can't find|use of undeclared|use of unresolved|unresolved import)[^`]*`(\w+)"
)
_ARRAY_REWRITE = "use an array and a length, such as `([0.0; 16], 0)`, or a storage buffer for a size known at run time"
_PRINT_REWRITE = (
    'help: write `unsafe { spirv_std::macros::debug_printf!("x = %f", x) }`, '
    "add `#![feature(asm_experimental_arch)]`, and pass `--extension SPV_KHR_non_semantic_info`"
)
_HEAP_REWRITES = {
    **dict.fromkeys(("alloc", "Vec", "vec", "VecDeque", "collections", "HashMap", "BTreeMap"), _ARRAY_REWRITE),
    **dict.fromkeys(("Box", "boxed", "Rc", "rc", "Arc"), "store the value itself, and pass references to it"),
    **dict.fromkeys(("String", "string", "format"), "store numbers, and format them on the host"),
}
# The modules of `std` whose items are all re-exported from `core`.
_CORE_MODULES = re.compile(
    r"[uif](8|16|32|64|size)|array|cell|clone|cmp|convert|default|hint|iter|marker|mem|num|ops|option"
)
_MISSING_METHOD = re.compile(
    r"no (?:method|function or associated item|associated \w+.*) named `(\w+)` found for .*`&?f(?:32|64)`"
)
_SUGGESTED_TRAIT = re.compile(r"use ((?:\w+::)*num_traits::(Float|Euclid));")


def explain_missing_library(error: Diagnostic, file: RustFile, node: Node) -> Explanation | None:
    if not (unresolved := _UNRESOLVED_NAME.search(error.message)):
        return None
    name = unresolved[1]
    if name == "std" and (path := re.match(rb"std\s*::\s*(\w+)", file.data[node.start_byte : node.end_byte + 100])):
        name = path[1].decode()
        if _CORE_MODULES.fullmatch(name):
            return Explanation(
                key=("std", file.path),
                message=f"the GPU target has no `std`, but `core::{name}` has the same items",
                location=error.location,
                fix_title="replace `std` with `core`",
                edits=(SourceEdit(node.start_byte, node.start_byte + len("std"), "core"),),
            )
    if name in ("println", "print", "eprintln", "dbg") and "macro" in error.message:
        message = f"`{name}!` needs `std`, which the GPU target lacks"
        return Explanation(key=("print",), message=message, location=error.location, notes=(_PRINT_REWRITE,))
    if name == "alloc" and (path := re.match(rb"alloc::(\w+)", file.data[node.start_byte : node.end_byte + 100])):
        name = path[1].decode() if path[1].decode() in _HEAP_REWRITES else name
    if name not in _HEAP_REWRITES:
        return None
    return Explanation(
        key=("heap", _HEAP_REWRITES[name]),
        message=f"`{name}{'!' if 'macro' in error.message else ''}` needs a heap, and a GPU has none",
        location=error.location,
        notes=("note: the GPU target has neither `std` nor `alloc`", f"help: {_HEAP_REWRITES[name]}"),
    )


def explain_missing_trait(error: Diagnostic, file: RustFile, node: Node) -> Explanation | None:
    """rustc names the trait, but among candidates that do not work, and once for every call."""
    method, suggestion = _MISSING_METHOD.match(error.message), _SUGGESTED_TRAIT.search(strip_color_escapes(str(error)))
    if not (method and suggestion):
        return None
    path, trait = suggestion.groups()
    module = find_ancestor(node, "mod_item")
    body = (module.child_by_field_name("body") if module else None) or file.root
    item = next(child for child in body.named_children if not re.search("comment|attribute|shebang", child.type))
    first_node, *_ = *(node for node in reversed(list_attributes(item)) if not get_text(node).startswith("//!")), item
    # On the CPU, `std`'s methods hide those of `Float`, and would reject the reference that `Euclid` takes.
    if trait == "Float":
        edits = [file.insert_line_before(first_node, '#[cfg(target_arch = "spirv")]', f"use {path};")]
        title = f"import `{path}`"
    else:
        edits = [file.insert_line_before(first_node, f"use {path};"), *_rewrite_euclid_call(node, method[1])]
        title = f"import `{path}`, and write `Euclid::{method[1]}(&a, &b)`"
    return Explanation(
        key=(trait, file.path, body.start_byte),
        message=f"without `std`, `{method[1]}` comes from the trait `{trait}`, which is not imported",
        location=error.location,
        notes=() if len(edits) > 1 or trait == "Float" else (f"help: {title}",),
        fix_title=title,
        edits=tuple(edits) if len(edits) > 1 or trait == "Float" else (),
    )


def _rewrite_euclid_call(name: Node, method: str) -> list[SourceEdit]:
    """Return the edits that turn `a.method(b)` into `Euclid::method(&(a), &(b))`, or none for another syntax."""
    callee, call = name.parent, name.parent.parent if name.parent else None
    receiver = callee.child_by_field_name("value") if callee and callee.type == "field_expression" else None
    arguments = call.child_by_field_name("arguments") if call else None
    if not (receiver and arguments and arguments.named_child_count == 1):
        return []
    (argument,) = arguments.named_children
    is_compound = argument.type in ("binary_expression", "type_cast_expression")
    return [
        SourceEdit(receiver.start_byte, receiver.start_byte, f"Euclid::{method}(&"),
        SourceEdit(receiver.end_byte, argument.start_byte, ", &(" if is_compound else ", &"),
        *[SourceEdit(argument.end_byte, argument.end_byte, ")")] * is_compound,
    ]
