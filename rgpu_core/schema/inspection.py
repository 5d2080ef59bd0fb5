"""The documents of `inspect` and `diff`."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import field

from rgpu_core.devices.model import DeviceCompatibility, HostRequirements
from rgpu_core.inspect.sizes import SizeReport
from rgpu_core.schema.document import Document, LocationDocument, convert_document
from rgpu_core.schema.modules import ModuleDocument, MultimoduleDocument
from rgpu_core.schema.statistics import StatisticsChangeDocument
lazy from rgpu_core.inspect.call_tree import CallNode
lazy from rgpu_core.inspect.disassembly import DisassemblyLine
lazy from rgpu_core.inspect.model import ModuleInfo


class CompatibilityDocument(Document):
    device: str
    runs: bool
    reasons: list[str]
    requires: HostRequirements


class CallNodeDocument(Document):
    name: str
    bytes: int
    self_bytes: int
    copy_count: int = field(name="copies")
    call_count: int = field(name="calls")
    location: LocationDocument | None
    children: list[CallNodeDocument]


class InspectionDocument(ModuleDocument):
    sizes: SizeReport
    call_tree: list[CallNodeDocument] | None
    devices: list[CompatibilityDocument]


class DisassemblyLineDocument(Document):
    text: str
    function: str
    label: str
    location: LocationDocument | None
    source: str
    starts_source_line: bool = field(name="starts_source")


class DisassemblyDocument(Document):
    path: Path | None
    lines: list[DisassemblyLineDocument]


class SizeChangeDocument(Document):
    name: str
    status: str
    before: int
    after: int
    delta: int


class NameChangesDocument(Document):
    added: list[str]
    removed: list[str]


class InterfaceChangeDocument(Document):
    entry_point: str | None
    message: str
    breaking: bool


class DiffDocument(Document):
    old: str
    new: str
    before: int
    after: int
    delta: int
    sections: list[SizeChangeDocument]
    entry_points: list[SizeChangeDocument]
    crates: list[SizeChangeDocument]
    functions: list[SizeChangeDocument]
    capabilities: NameChangesDocument
    extensions: NameChangesDocument
    interface: list[InterfaceChangeDocument]
    breaking: bool
    statistics: list[StatisticsChangeDocument]


def create_inspection_document(
    path: Path | None,
    modules: Iterable[tuple[ModuleInfo, SizeReport, Sequence[CallNode] | None, Sequence[DeviceCompatibility]]],
) -> Document:
    """`path` is None for the modules of a variant."""
    documents = [
        convert_document(InspectionDocument, info, path=path, sizes=sizes, call_tree=call_tree, devices=devices)
        for info, sizes, call_tree, devices in modules
    ]
    return documents[0] if len(documents) == 1 else MultimoduleDocument(documents)


def create_disassembly_document(path: Path | None, modules: Iterable[Iterable[DisassemblyLine]]) -> Document:
    documents = [convert_document(DisassemblyDocument, None, path=path, lines=list(lines)) for lines in modules]
    return documents[0] if len(documents) == 1 else MultimoduleDocument(documents)
