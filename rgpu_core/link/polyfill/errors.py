"""Reports an instruction that has no exact lowering, with its source location."""

from collections.abc import Iterable

from rgpu_core.base.errors import BuildError
from rgpu_core.link.analysis.source_locator import SourceLocator, create_site_diagnostic
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
lazy from rgpu_core.compile.model import BaseModule


class LoweringError(Exception):
    """`reason` follows "cannot polyfill int64: ". The caller that iterates over instructions sets `instruction`."""

    def __init__(self, reason: str, instruction: Instruction = ()) -> None:
        self.reason = reason
        self.instruction = instruction

    def to_build_error(self, widths: Iterable[int], index: ModuleIndex, base_module: BaseModule | None) -> BuildError:
        capabilities = " and ".join(f"Int{width}" for width in sorted(widths))
        locator = SourceLocator(index, base_module)
        sites = ((entry, locator.find_site(entry, [self.instruction])) for entry in index.entry_points)
        entry_point, site = next(((entry, site) for entry, site in sites if site), (None, None))
        message = f"cannot polyfill {capabilities.lower()}: {self.reason}"
        notes = [f"note: reachable from entry point `{entry_point.name}`"] if entry_point else []
        hint = f"use 32-bit integers here, or remove the polyfill and allow {capabilities}"
        if not capabilities:
            message = f"cannot repack a buffer whose layout WGSL does not allow: {self.reason}"
            hint = "give every field of the buffer the alignment that WGSL requires, with no other padding"
        diagnostic = create_site_diagnostic(site, message, notes)
        return BuildError(message, hint=hint, location=diagnostic.location, diagnostics=[diagnostic])
