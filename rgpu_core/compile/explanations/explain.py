"""Replaces the errors of a failed compile with their explanations."""

from collections.abc import Sequence

from rgpu_core.base.diagnostics import Diagnostic, Location, render_error
from rgpu_core.compile.explanations.buffer_types import explain_bool_parameter
from rgpu_core.compile.explanations.crashes import explain_crash, is_internal_error
from rgpu_core.compile.explanations.linker_errors import explain_linker_error, explain_recursion
from rgpu_core.compile.explanations.model import Explanation
from rgpu_core.compile.explanations.names import explain_missing_library, explain_missing_trait
from rgpu_core.compile.explanations.sources import UserSources


def explain_errors(
    diagnostics: Sequence[Diagnostic], output: str, sources: UserSources, crate: str
) -> list[Diagnostic]:
    """`output` is the compiler's text besides `diagnostics`. A diagnostic without an explanation is unchanged."""
    errors = [diagnostic for diagnostic in diagnostics if diagnostic.level == "error"]
    explanations = {error: explanation for error in errors if (explanation := _explain_error(error, sources))}
    if any(explanation.key == ("indirect call",) for explanation in explanations.values()):
        # Creating and reading a vtable cause many pointer errors, which the same rewrite removes.
        diagnostics = [error for error in diagnostics if not _is_generic(explanations.get(error))]
    groups: dict[object, tuple[Diagnostic, list[Explanation]]] = {}
    for diagnostic in diagnostics:
        explanation = explanations.get(diagnostic)
        _, group = groups.setdefault(explanation.key if explanation else diagnostic, (diagnostic, []))
        group += [explanation] if explanation else []
    results = [
        convert_explanations(group, sources, first.crate, first.code) if group else first
        for first, group in groups.values()
    ]
    if crash := explain_crash(output, errors, sources):
        results = [diagnostic for diagnostic in results if not is_internal_error(diagnostic)]
        results.append(convert_explanations([crash], sources, crate))
    return results


def _is_generic(explanation: Explanation | None) -> bool:
    return explanation is not None and explanation.key[0] == "linker"


def _explain_error(error: Diagnostic, sources: UserSources) -> Explanation | None:
    if not (error.location and (file := sources.load_file(error.location.file))):
        return explain_recursion(error, sources)
    node = file.find_node(error.location)
    return (
        explain_missing_library(error, file, node)
        or explain_missing_trait(error, file, node)
        or explain_bool_parameter(error, file, node, sources)
        or explain_linker_error(error, file, node)
    )


def convert_explanations(
    group: Sequence[Explanation], sources: UserSources, crate: str | None = None, code: str | None = None
) -> Diagnostic:
    """Return one error for `group`, whose members have the same key."""
    first, *others = sorted(group, key=lambda explanation: explanation.location or Location(""))
    location, notes = first.location, list(first.notes)
    file = sources.load_file(location.file) if location else None
    other_lines = dict.fromkeys(str(other.location) for other in others if str(other.location) != str(location))
    if other_lines:
        count = len(other_lines) - 1
        notes.insert(0, f"note: also at {next(iter(other_lines))}" + (f" and {count} more" if count else ""))
    edits = (edit for explanation in group for edit in explanation.edits)
    fixes = (fix,) if file and (fix := file.create_fix(first.fix_title, edits)) else ()
    notes += [f"help: {first.fix_title}"] * bool(first.edits)
    rendered = render_error(
        first.message, location, file.get_line_text(location.line) if file and location else "", notes
    )
    return Diagnostic(
        level="error", message=first.message, location=location, code=code, rendered=rendered, fixes=fixes, crate=crate
    )
