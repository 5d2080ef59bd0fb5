"""Panics of rustc or of rust-gpu's backend."""

import re
from collections.abc import Sequence

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.compile.explanations.linker_errors import get_function_name
from rgpu_core.compile.explanations.model import Explanation
from rgpu_core.compile.explanations.sources import UserSources

_PANIC = re.compile(r"thread '[^'\n]*'[^\n]* panicked at (?P<origin>[^\n]*?):?\n(?P<message>[^\n]*)")
# The innermost frame of the query stack, or the backend's trace, names the item that was being compiled.
_ITEM = re.compile(r"(?m)^#0 \[\w+\] [^`\n]*`([^`\n]+)`|BEGIN \w+ 'fn (.+?) \(Fn\(")
_SYSROOT_PATH = re.compile(r"<?(core|compiler_builtins)::")
_REPORT_HELP = "help: this is a bug in rustc or rust-gpu: report it at github.com/Rust-GPU/rust-gpu/issues"
_MIXED_ENUM_HELP = (
    "help: an enum has a reference in one variant and a number in another, as `Result<&T, u32>` does; "
    "store the value or an index instead of the reference"
)


def is_internal_error(diagnostic: Diagnostic) -> bool:
    return "internal compiler error" in str(diagnostic).partition("\n")[0]


def explain_crash(output: str, errors: Sequence[Diagnostic], sources: UserSources) -> Explanation | None:
    """`output` is the compiler's text besides `errors`."""
    # cargo quotes the panic of a build script, which is not a compiler crash.
    if "failed to run custom build command" in output:
        return None
    # Any other error is the likely cause of the panic.
    if not (panic := _PANIC.search(output)) or not all(map(is_internal_error, errors)):
        return None
    location, notes = errors[0].location if errors else None, [f"note: it panicked at {panic['origin']}"]
    if not location and (item := _ITEM.search(output)):
        path = item[1] or item[2]
        notes.insert(0, f"note: while compiling `{path}`")
        function = sources.find_unique_item(get_function_name(path), None, "function_item")
        if function and not _SYSROOT_PATH.match(path):
            file, node = function
            location = file.get_location(node)
    cause = (errors[0].message if errors else panic["message"]).removeprefix(f"{panic['origin']}: ")
    # The rest is a dump of the compiler's data.
    cause = re.split(r"\n|: \w+ \{", cause)[0]
    notes.append(_MIXED_ENUM_HELP if cause.startswith("Pointer is not `&T`") else _REPORT_HELP)
    return Explanation(key=("crash",), message=f"the compiler crashed: {cause}", location=location, notes=tuple(notes))
