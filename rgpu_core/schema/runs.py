"""The documents of `run` and `test`."""

import math
from typing import Any

from rgpu_core.schema.document import Document, convert_document
from rgpu_core.schema.verification import PanicDocument, VulkanDeviceDocument
lazy from rgpu_core.build.run import RunResult
lazy from rgpu_core.build.shader_tests import ShaderTestReport


class PrintDocument(Document):
    text: str
    file: str
    line: int
    invocation: list[int]
    entry_point: str


class RunResultDocument(Document):
    ok: bool
    device: VulkanDeviceDocument
    crate: str
    variant: str
    name: str
    status: str
    buffers: dict[str, Any]
    image: str | None
    panics: list[PanicDocument]
    prints: list[PrintDocument]
    dropped_prints: int
    assumptions: list[str]
    notes: list[str]


class ShaderTestDocument(Document):
    crate: str
    name: str
    variant: str
    status: str
    difference: str | None
    actual_image: str | None
    difference_image: str | None
    panics: list[PanicDocument]
    prints: list[PrintDocument]


class ShaderTestReportDocument(Document):
    ok: bool
    device: VulkanDeviceDocument
    tests: list[ShaderTestDocument]
    notes: list[str]


def create_run_document(result: RunResult, *, ok: bool) -> RunResultDocument:
    frame = result.frame
    return convert_document(
        RunResultDocument,
        result,
        ok=ok,
        status=frame.status,
        buffers={name: _replace_non_finite(buffer.decode()) for name, buffer in frame.buffers.items()},
        image=result.image_path and str(result.image_path),
        panics=frame.records.panics,
        prints=frame.records.prints,
        dropped_prints=frame.records.dropped_print_count,
    )


def create_test_document(report: ShaderTestReport, *, ok: bool) -> ShaderTestReportDocument:
    tests = [
        convert_document(
            ShaderTestDocument,
            test,
            actual_image=test.actual_image and str(test.actual_image),
            difference_image=test.difference_image and str(test.difference_image),
            panics=test.records.panics,
            prints=test.records.prints,
        )
        for test in report.tests
    ]
    return convert_document(ShaderTestReportDocument, report, ok=ok, tests=tests)


def _replace_non_finite(value: object) -> object:
    """JSON has no non-finite numbers, so they become the strings `nan`, `inf` and `-inf`."""
    if isinstance(value, list):
        return [_replace_non_finite(item) for item in value]
    if isinstance(value, dict):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
