"""The documents of `scan`, `new` and `demo`."""

from pathlib import Path

from rgpu_core.schema.document import Document, LocationDocument, convert_document
lazy from rgpu_core.workspace.languages import suggest_rule_settings
lazy from rgpu_core.workspace.model import Crate, Workspace


class RoleReasonDocument(Document):
    role: str
    text: str
    location: LocationDocument


class SourceBindingDocument(Document):
    name: str
    set: int
    binding: int


class SourceEntryPointDocument(Document):
    name: str
    stage: str
    location: LocationDocument
    workgroup_size: list[int] | None
    bindings: list[SourceBindingDocument]
    certain: bool
    # Only a build confirms an entry point, so this is constant.
    provisional: bool = True


class ForeignSourceDocument(Document):
    path: Path
    rule: str


class CrateDocument(Document):
    name: str
    path: Path
    workspace: Path
    roles: list[str]
    evidence: list[RoleReasonDocument]
    entry_points: list[SourceEntryPointDocument]
    in_default_build: bool
    other_sources: list[ForeignSourceDocument]
    to_build_them: str | None
    error: str | None


class ScanDocument(Document):
    root: Path
    crates: list[CrateDocument]
    other_sources: list[ForeignSourceDocument]


class ProjectDocument(Document):
    root: Path
    new_workspace: bool
    shaders: str
    shared: str
    host: str
    spirv_std: str
    files: list[Path]


class DemoDocument(Document):
    path: Path


def _convert_crate(crate: Crate) -> CrateDocument:
    renamed_fields = {"workspace": crate.workspace_root, "other_sources": crate.foreign_sources}
    return convert_document(CrateDocument, crate, to_build_them=suggest_rule_settings(crate), **renamed_fields)


def create_scan_document(workspace: Workspace) -> ScanDocument:
    crates = list(map(_convert_crate, workspace.crates))
    return convert_document(ScanDocument, workspace, crates=crates, other_sources=workspace.foreign_sources)
