"""Maps Rust source lines to their functions. It uses indentation, because macro bodies cannot be parsed."""

import re

from msgspec import Struct

_SIGNATURE_PATTERN = re.compile(
    r"""(?:#\[.*\]\s*)?(?:(?:pub(?:\([^)]*\))?|\$?\w+|"\w+")\s+){0,6}fn\s+(?:r#)?(?P<name>\$?\w+)"""
)


class RustFunction(Struct, frozen=True):
    # None if the name is a macro variable.
    name: str | None
    first_line: int


def map_lines_to_functions(text: str) -> list[RustFunction | None]:
    """Return the innermost enclosing function, indexed by line number. Index 0 is unused."""
    functions: list[RustFunction | None] = [None]
    open_functions: dict[int, RustFunction] = {}  # By indentation, innermost last.
    for line_number, line in enumerate(text.split("\n"), 1):
        code = line.lstrip()
        indent = len(line) - len(code)
        if signature := _SIGNATURE_PATTERN.match(code) if "fn " in code[:200] else None:
            # A declaration without a body, or with a one-line body, has no closing line.
            open_functions = {outer: function for outer, function in open_functions.items() if outer < indent}
            name = signature["name"]
            open_functions[indent] = RustFunction(None if name.startswith("$") else name, line_number)
        functions.append(next(reversed(open_functions.values())) if open_functions else None)
        if open_functions and code.startswith("}"):
            open_functions = {outer: function for outer, function in open_functions.items() if outer < indent}
    return functions
