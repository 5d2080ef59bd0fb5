"""The document of `verify`."""

from msgspec import field

from rgpu_core.schema.document import Document


class VulkanDeviceDocument(Document):
    name: str
    kind: str
    vulkan_version: str
    driver: str


class PanicDocument(Document):
    message: str
    file: str
    line: int
    column: int
    count: int
    invocation: list[int]
    entry_point: str


class DifferenceDocument(Document, kw_only=True):
    set: int
    binding: int
    offset: int
    actual: str = field(name="found")
    expected: str
    before: str
    field: str
    type: str
    differing_bytes: int


class RunDocument(Document):
    name: str
    status: str
    message: str
    reference: bool
    difference: DifferenceDocument | None
    seconds: list[float]
    median_seconds: float | None
    panics: list[PanicDocument]


class ComparisonDocument(Document, kw_only=True):
    entry_point: str
    crate: str | None
    source: str | None
    status: str = field(name="verdict")
    summary: str
    workgroups: list[int]
    changed_bytes: int
    runs: list[RunDocument]


class VerificationDocument(Document):
    device: VulkanDeviceDocument
    seed: int
    comparisons: list[ComparisonDocument]
    notes: list[str]
    ok: bool
