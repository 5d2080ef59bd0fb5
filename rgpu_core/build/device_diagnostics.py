"""Finds the source line of each reason why a module does not run on a device."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.devices.model import Incompatibility
from rgpu_core.devices.wgpu import find_unsupported_constructs
from rgpu_core.inspect.webgpu_compatibility import format_reason
from rgpu_core.link.analysis.source_locator import SourceLocator, SourceSite, create_diagnostic, create_site_diagnostic
from rgpu_core.output.model import BuiltModule
from rgpu_core.spirv.module import Instruction


def locate_incompatibilities(
    errors: Sequence[tuple[Incompatibility, BuiltModule]], locators: Iterable[SourceLocator], prefix: str
) -> list[Diagnostic]:
    """Return an error for each of `errors`: at the instruction that causes it, or else at its entry point."""
    sites: dict[str, SourceSite] = {}
    hints = {incompatibility.message: incompatibility.hint for incompatibility, _ in errors}
    obstacles = {*map(format_reason, module.info.wgpu_obstacles) for _, module in errors}
    is_wgsl = any(module.linked.wgsl for _, module in errors)
    # Each locator costs another link.
    for locator in () if obstacles.isdisjoint(hints) else locators:
        targets_by_message: dict[str, set[Instruction]] = defaultdict(set)
        for construct in find_unsupported_constructs(locator.index, is_wgsl=is_wgsl):
            targets_by_message[message := format_reason(construct.description)].update(construct.instructions)
            hints[message] = construct.hint
        for message, targets in targets_by_message.items():
            entry_sites = (locator.find_site(entry_point, targets) for entry_point in locator.index.entry_points)
            if (site := next(filter(None, entry_sites), None)) and site.location:
                sites.setdefault(message, site)
    diagnostics = []
    for incompatibility, module in errors:
        notes = [f"help: {hint}"] if (hint := hints[incompatibility.message]) else []
        if incompatibility.message in sites:
            diagnostics.append(
                create_site_diagnostic(sites[incompatibility.message], prefix + incompatibility.message, notes)
            )
            continue
        entry_points = [
            entry_point
            for entry_point in module.info.entry_points
            if incompatibility.entry_point == entry_point.name or incompatibility.subject in entry_point.capabilities
        ]
        location = next((entry_point.source for entry_point in entry_points), None)
        diagnostics.append(create_diagnostic(prefix + incompatibility.message, location, "", notes))
    return diagnostics
