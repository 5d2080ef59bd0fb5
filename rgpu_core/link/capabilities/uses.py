"""Reports the capabilities that entry points use, and the errors for those that are not allowed or supported."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from rgpu_core.base.diagnostics import Diagnostic, SettingFix
from rgpu_core.base.errors import BuildError
from rgpu_core.link.analysis.source_locator import SourceLocator, create_diagnostic
from rgpu_core.link.capabilities.declare import DeclarationResult
from rgpu_core.link.capabilities.inference import RequirementInference
from rgpu_core.link.capabilities.requirement import Requirement
from rgpu_core.link.capabilities.resolution import OPENCL_CAPABILITIES, CapabilityPolicy
from rgpu_core.link.model import CapabilityUse
from rgpu_core.settings.model import POLYFILLS, LinkOptions
from rgpu_core.spirv.grammar import CAPABILITIES, Op, get_opcode_name
from rgpu_core.spirv.index import EntryPoint
from rgpu_core.spirv.targets import TARGETS, Target
lazy from rgpu_core.link.capabilities.accidental_types import explain_accidental_type

_FLAGS_BY_SETTING = frozendict(capabilities="--capability", extensions="--extension", polyfills="--polyfill")
_MAX_LISTED_NAMES = 5


def find_capability_uses(
    locator: SourceLocator, entry_points: Sequence[EntryPoint], policy: CapabilityPolicy
) -> Iterator[CapabilityUse]:
    """Shader is omitted, because every entry point requires it."""
    inference = RequirementInference(locator.index)
    for entry_point in entry_points:
        resolution = policy.resolve_requirements(inference.infer_entry_point(entry_point), locator.index.module.version)
        for name, requirements in (*resolution.capabilities.items(), *resolution.extensions.items()):
            if requirements:
                yield _locate_use(name, requirements, entry_point, locator)


def _locate_use(
    name: str, requirements: Sequence[Requirement], entry_point: EntryPoint, locator: SourceLocator
) -> CapabilityUse:
    top_requirement = requirements[0]
    causes = {requirement.instruction: requirement.cause for requirement in reversed(requirements)}
    site = None if top_requirement.instruction[0] == Op.MemoryModel else locator.find_site(entry_point, causes.keys())
    cause = causes[site.target] if site else top_requirement.cause
    if site and site.instruction != site.target:
        cause = f"{get_opcode_name(site.instruction[0])} on {cause}"
    return CapabilityUse(
        kind="extension" if name.startswith("SPV_") else "capability",
        name=name,
        entry_point=entry_point.name,
        cause=cause,
        location=site.location if site else None,
        source_text=site.source_text if site else "",
        chain=site.chain if site else (),
        external_crate=site.external_crate if site else None,
    )


def create_capability_error(
    result: DeclarationResult, target: Target, options: LinkOptions, locator: SourceLocator
) -> BuildError:
    inference, entry_points = RequirementInference(locator.index), locator.index.entry_points
    inferred_sets = [set(inference.infer_entry_point(entry_point)) for entry_point in entry_points]

    def locate_uses(name: str, requirements: Sequence[Requirement]) -> list[CapabilityUse]:
        uses = [
            _locate_use(name, matches, entry_point, locator)
            for entry_point, inferred_set in zip(entry_points, inferred_sets, strict=True)
            if (matches := [requirement for requirement in requirements if requirement in inferred_set])
        ]
        # An unused binding that is preserved belongs to no entry point.
        return uses or [_locate_use(name, requirements, entry_points[0], locator)]

    diagnostics = [
        _report_disallowed_uses(locate_uses(name, causes), options, locator)
        for name, causes in result.disallowed.items()
    ]
    unsupported_by_cause = {requirement.cause: requirement for requirement in reversed(result.resolution.unsupported)}
    for cause, requirement in unsupported_by_cause.items():
        diagnostics.append(_report_unsupported_use(requirement, locate_uses(cause, [requirement])[0], target))
    summaries = [f"required but not allowed: {', '.join(result.disallowed)}"] if result.disallowed else []
    if unsupported_by_cause:
        summaries.append(f"{target} does not support {', '.join(unsupported_by_cause)}")
    return BuildError("; ".join(summaries), location=diagnostics[0].location, diagnostics=diagnostics)


def _report_disallowed_uses(uses: Sequence[CapabilityUse], options: LinkOptions, locator: SourceLocator) -> Diagnostic:
    use = next((use for use in uses if use.location and not use.external_crate), uses[0])
    message = f"`{use.entry_point}` needs the {use.kind} {use.name}, which is not allowed"
    fixes = (
        SettingFix(f"allow {use.name}", "capabilities" if use.kind == "capability" else "extensions", use.name),
        *(SettingFix(f"polyfill {use.name}", "polyfills", name) for name in POLYFILLS if POLYFILLS[name] == use.name),
    )
    notes = _create_notes(use)
    if other_names := [f"`{other_use.entry_point}`" for other_use in uses if other_use is not use]:
        suffix = f" and {len(other_names) - _MAX_LISTED_NAMES} more" if len(other_names) > _MAX_LISTED_NAMES else ""
        notes.append(f"note: also needed by {', '.join(other_names[:_MAX_LISTED_NAMES])}{suffix}")
    fix_notes = [f"fix: {fix.title}: {_describe_fix(fix, options)}" for fix in fixes]
    if locator.base_module and (error := explain_accidental_type(use, locator.index, locator.base_module)):
        margin = " " * len(str(error.location.line if error.location else ""))
        rendered = "".join([str(error), *(f"\n{margin} = {note}" for note in fix_notes)])
        return replace(error, code=use.name, rendered=rendered, fixes=(*error.fixes, *fixes))
    diagnostic = create_diagnostic(message, use.location, use.source_text, [*notes, *fix_notes])
    return replace(diagnostic, code=use.name, fixes=fixes)


def _describe_fix(fix: SettingFix, options: LinkOptions) -> str:
    flag = f"`{_FLAGS_BY_SETTING[fix.key]} {fix.value}`"
    # Lists are not merged, so a new list would replace the current values or be overridden by the variant's list.
    if options.capabilities or options.extensions or options.polyfills:
        return f'add `"{fix.value}"` to the variant\'s `{fix.key}`, or {flag} to the flags that set them'
    return f'pass {flag}, or set `{fix.key} = ["{fix.value}"]` in [package.metadata.rgpu]'


def _report_unsupported_use(requirement: Requirement, use: CapabilityUse, target: Target) -> Diagnostic:
    versions = [CAPABILITIES[name].version for name in requirement.capabilities if name not in OPENCL_CAPABILITIES]
    min_version = min(filter(None, versions or [requirement.version]), default=None)
    notes = _create_notes(use)
    if requirement.last_version and requirement.last_version < target.spirv_version:
        reason = "was removed after SPIR-V {}.{}".format(*requirement.last_version)
    elif min_version is None or min_version <= target.spirv_version:
        reason = "is for OpenCL kernels only"
    else:
        reason = "requires SPIR-V {}.{}".format(*min_version)
        same_family = (candidate for candidate in TARGETS.values() if candidate.family == target.family)
        if min_target := next((candidate for candidate in same_family if candidate.spirv_version >= min_version), None):
            notes.append(f"fix: pass `--target {min_target}` or a later target")
    message = f"`{use.entry_point}` cannot be linked for {target}: it uses {requirement.cause}, which {reason}"
    return create_diagnostic(message, use.location, use.source_text, notes)


def _create_notes(use: CapabilityUse) -> list[str]:
    origin = f", in `{use.external_crate}` at {use.chain[-1].location}" if use.external_crate else ""
    notes = [f"note: required by {use.cause}{origin}"]
    if len(use.chain) > 1:
        notes.append(f"note: call chain: {' → '.join(frame.function for frame in use.chain)}")
    return notes
