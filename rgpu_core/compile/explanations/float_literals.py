"""Float literals that default to `f64` because nothing constrains their type."""

import re
from collections.abc import Collection

from rgpu_core.base.diagnostics import Location, SourceEdit
from rgpu_core.compile.explanations.model import Explanation
from rgpu_core.compile.explanations.sources import UserSources, find_ancestor, iterate_descendants
from rgpu_core.workspace.items import get_text

# libm's functions without a suffix take `f64`.
_EXPLICIT_F64 = re.compile(rb"f64|\bD(Vec|Mat|Quat|Affine)|dvec\d|\blibm\b")
_COMMENT = re.compile(rb"//[^\n]*")


def explain_f64_literal(use: Location, constants: Collection[float], sources: UserSources) -> Explanation | None:
    """`use` computes with `f64`, and `constants` has the magnitudes of the module's `f64` constants."""
    file = sources.load_file(use.file)
    if not file or any(_EXPLICIT_F64.search(_COMMENT.sub(b"", other.data)) for other in sources.files):
        return None
    function = find_ancestor(file.find_node(use), "function_item")
    candidates = iterate_descendants(function, "float_literal") if function else ()
    texts = {node: get_text(node) for node in candidates if not get_text(node).endswith("f32")}
    if not (literals := [node for node, text in texts.items() if float(text.replace("_", "")) in constants]):
        return None
    edits = [SourceEdit(node.end_byte, node.end_byte, "0f32" if texts[node][-1] == "." else "f32") for node in literals]
    return Explanation(
        key=("f64",),
        message=f"`{texts[literals[0]]}` is an `f64`, because nothing makes it an `f32`",
        location=file.get_location(literals[0]),
        notes=(f"note: line {use.line} computes with it, which needs the capability Float64",),
        fix_title=f"write `{texts[literals[0]]}{edits[0].text}`",
        edits=tuple(edits),
    )
