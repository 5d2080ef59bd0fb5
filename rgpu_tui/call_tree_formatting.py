"""Text for the call tree, shared by the app and the command line."""

from collections.abc import Sequence

from rgpu_tui.formatting import format_count
lazy from rgpu_core import CallNode


def format_copies(node: CallNode) -> str:
    return (
        format_count(node.call_count, "call") if node.call_count else f"×{node.copy_count:,}" if node.copy_count else ""
    )


def shorten_callee_name(name: str, callers: Sequence[str]) -> str:
    """Remove the leading modules and types that `name` shares with the last of `callers`."""
    *scopes, function = name.split("::")
    for caller_scope in callers[-1].split("::")[:-1] if callers else ():
        if scopes[:1] != [caller_scope]:
            break
        del scopes[0]
    return "::".join((*scopes, function))


def format_call_path(names: Sequence[str]) -> str:
    return " → ".join(shorten_callee_name(name, names[:depth]) for depth, name in enumerate(names))
