"""The documents of `check`, `clippy` and failed commands."""

from collections.abc import Iterable, Mapping

from rgpu_core.base.diagnostics import (
    CommandFix,
    Diagnostic,
    Fix,
    ManifestFix,
    SettingFix,
    SourceFix,
    strip_color_escapes,
)
from rgpu_core.base.errors import Failure
from rgpu_core.schema.document import Document, convert_document


class SettingFixDocument(Document, tag="setting", tag_field="kind"):
    title: str
    key: str
    value: str


class CommandFixDocument(Document, tag="command", tag_field="kind"):
    title: str
    argv: list[str]
    cwd: str | None
    env: list[tuple[str, str]]


class ManifestEditDocument(Document):
    file: str
    keys: list[str]
    value: str


class ManifestFixDocument(Document, tag="manifest", tag_field="kind"):
    title: str
    edits: list[ManifestEditDocument]


class SourceEditDocument(Document):
    start: int
    end: int
    text: str


class SourceFixDocument(Document, tag="source", tag_field="kind"):
    title: str
    file: str
    edits: list[SourceEditDocument]


class DiagnosticDocument(Document):
    level: str
    message: str
    file: str | None
    line: int | None
    column: int | None
    code: str | None
    rendered: str
    # The released format of `fixes` has only these two kinds.
    fixes: list[SettingFixDocument | CommandFixDocument]
    file_fixes: list[ManifestFixDocument | SourceFixDocument]
    crate: str | None
    variant: str | None


class CheckDocument(Document):
    diagnostics: list[DiagnosticDocument]


class FailureDocument(Document):
    error: str
    hint: str | None
    diagnostics: list[DiagnosticDocument]


def convert_diagnostic(diagnostic: Diagnostic) -> DiagnosticDocument:
    position = {name: getattr(diagnostic.location, name, None) for name in ("file", "line", "column")}
    fixes = _convert_fixes(diagnostic.fixes, {SettingFix: SettingFixDocument, CommandFix: CommandFixDocument})
    file_fixes = _convert_fixes(diagnostic.fixes, {ManifestFix: ManifestFixDocument, SourceFix: SourceFixDocument})
    rendered = strip_color_escapes(str(diagnostic))
    return convert_document(
        DiagnosticDocument, diagnostic, rendered=rendered, fixes=fixes, file_fixes=file_fixes, **position
    )


def _convert_fixes(fixes: Iterable[Fix], documents: Mapping[type[Fix], type[Document]]) -> list[Document]:
    return [convert_document(documents[type(fix)], fix) for fix in fixes if type(fix) in documents]


def create_check_document(diagnostics: Iterable[Diagnostic]) -> CheckDocument:
    return CheckDocument(list(map(convert_diagnostic, diagnostics)))


def create_failure_document(failure: Failure) -> FailureDocument:
    return FailureDocument(failure.message, failure.hint, list(map(convert_diagnostic, failure.diagnostics)))
