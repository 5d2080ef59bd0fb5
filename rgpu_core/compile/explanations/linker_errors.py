"""The errors of rust-gpu's linker, which name SPIR-V constructs, point into `core`, and come several to a line."""

import re

from tree_sitter import Node

from rgpu_core.base.diagnostics import Diagnostic, strip_color_escapes
from rgpu_core.compile.explanations.model import Explanation
from rgpu_core.compile.explanations.sources import RustFile, UserSources, find_ancestor, iterate_descendants
from rgpu_core.workspace.items import get_field_text, get_text

_RECURSION = re.compile(r"module has recursion.*: `(.+)` calls `(.+)`")
_INDIRECT_CALL = re.compile(r"indirect calls are not supported|function pointer types are not allowed|\*struct dyn ")
_WIDE_INTEGER = re.compile(r"`[iu]128`.* unsupported|unsupported .*`[iu]128`|OpCapability Int128")
# The backend prints a type id in place of the width.
_WIDE_INTRINSIC = re.compile(r"unsupported \d+ bit integer type")
_USER_FUNCTION = re.compile(r"used from within `(.+)`")


def explain_recursion(error: Diagnostic, sources: UserSources) -> Explanation | None:
    if not (cycle := _RECURSION.match(error.message)):
        return None
    caller, callee = map(get_function_name, cycle.groups())
    calls = (
        file.get_location(call)
        for file, function in sources.find_items(caller, "function_item")
        for call in iterate_descendants(function, "call_expression")
        if get_function_name(get_field_text(call, "function")) == callee
    )
    cause = (
        f"`{caller}` calls itself" if cycle[1] == cycle[2] else f"`{caller}` calls `{callee}`, which leads back to it"
    )
    return Explanation(
        key=("recursion", caller, callee),
        message=f"{cause}, and a GPU has no call stack for recursion",
        location=next(calls, None),
        notes=("help: write a `while` loop, and keep pending work in an array, such as `[0; 32]`",),
    )


def get_function_name(path: str) -> str:
    """Return the last segment of a path or a method call, without generic arguments."""
    while (stripped := re.sub(r"<[^<>]*>", "", path.replace("->", ""))) != path:
        path = stripped
    return next(reversed(re.findall(r"\w+", re.sub(r"\{[^{}]*\}", "", path))), "")


def explain_linker_error(error: Diagnostic, file: RustFile, node: Node) -> Explanation | None:
    """The first error on a line stands for the others, which are consequences of it."""
    rendered = strip_color_escapes(str(error))
    if error.code or not (user := _USER_FUNCTION.search(rendered)):
        return None
    function = find_ancestor(node, "function_item") or file.root
    key: tuple[object, ...] = ("linker", file.path, node.start_point[0])
    if _INDIRECT_CALL.search(error.message):
        key, message = ("indirect call",), "a GPU cannot call through a function pointer or a `dyn` reference"
        notes = ["help: `match` on an enum to select the function, or take a generic `impl Fn` or `impl Trait`"]
    elif error.message.startswith("globals are not supported"):
        key, message = ("static", file.path, function.start_byte), "rust-gpu cannot compile a `static`"
        notes = ["help: declare it as a `const`; keep mutable data in a buffer"]
    elif (_WIDE_INTEGER.search(error.message) or _WIDE_INTRINSIC.search(error.message)) and re.search(
        r"[iu]128", f"{get_text(function)} {user[1]}"
    ):
        key, message = ("u128", file.path, function.start_byte), "rust-gpu cannot compile this 128-bit operation"
        notes = ["help: compute with `u64` values; `repair` emulates only `+`, `-`, `*`, shifts, `&`, `|` and `^`"]
        if error.message.startswith("unsupported constant"):
            notes.append("help: if a 128-bit constant is computed from others, write its value as a literal")
    elif _WIDE_INTEGER.search(error.message) and re.search(
        r"\b(Some|None|Option)\b", f"{get_text(function)} {user[1]}"
    ):
        key, message = ("tag", file.path, function.start_byte), "this code needs a 128-bit integer, and a GPU has none"
        notes = ["note: an `Option` of a 16-byte-aligned type, such as `Vec4` or `Quat`, has a 128-bit tag"]
        notes.append("help: use `Option<[f32; 4]>`, or your own enum with `#[repr(u32)]`")
    else:
        cause = " ".join(error.message.split())
        message, notes = f"rust-gpu cannot compile this expression: {cause}", [f"note: in `{user[1]}`"]
        notes += dict.fromkeys(re.findall(r"(?m)^\s*(?:= )?(help: .*)", rendered))
    return Explanation(key=key, message=message, location=error.location, notes=tuple(notes))
