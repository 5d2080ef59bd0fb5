"""Fails a variant if an entry point that its `cfg` enables is in the source and not in the module."""

from collections.abc import Set

from msgspec.structs import replace

from rgpu_core.base.diagnostics import Diagnostic
from rgpu_core.base.errors import Failure
from rgpu_core.build.results import VariantBuild
from rgpu_core.workspace.attributes import MetaItem, evaluate_cfg
from rgpu_core.workspace.features import expand_features
from rgpu_core.workspace.model import SourceEntryPoint
lazy from rgpu_core.link.selection import is_entry_point_selected

_UNKNOWN_CAUSE = "rustc generated no code for it. Make it reachable from outside the crate, without `#[inline]`"


def check_entry_points(build: VariantBuild) -> VariantBuild:
    if not build.base_modules or (names := build.base_modules[0].entry_point_names) is None:
        return build
    compiled_names = {name.replace("r#", "") for name in names}
    absent_entries = (entry for entry in build.crate.entry_points if entry.name.replace("r#", "") not in compiled_names)
    if not (missing_entries := [entry for entry in absent_entries if _is_expected(entry, build)]):
        return build
    diagnostics = [
        Diagnostic(
            level="error",
            message=f"the entry point `{entry.name}` is not in the module: {entry.omission_cause or _UNKNOWN_CAUSE}",
            location=entry.location,
            code="rgpu::lost_entry_point",
        )
        for entry in missing_entries
    ]
    suffix = f" and {len(missing_entries) - 1} more" if missing_entries[1:] else ""
    failure = Failure(
        f"rustc omitted the entry point `{missing_entries[0].name}`{suffix}", location=missing_entries[0].location
    )
    return build.add_check_result(diagnostics, failure)


def _is_expected(entry: SourceEntryPoint, build: VariantBuild) -> bool:
    """Return False unless every condition of `entry` is known to be true for this variant."""
    options, link = build.variant.compile, build.variant.link
    if entry.conditions is None or (link.entry_points and not is_entry_point_selected(entry.name, link.entry_points)):
        return False
    features = expand_features(build.crate, (*options.features, *["default"] * options.default_features))
    target_features = {*link.visible_capabilities, *(f"ext:{name}" for name in link.extensions or ())}
    conditions = (_substitute_target_features(condition, target_features) for condition in entry.conditions)
    return all(evaluate_cfg(condition, "spirv", features) for condition in conditions)


def _substitute_target_features(condition: MetaItem, target_features: Set[str]) -> MetaItem:
    """Only an enabled feature is substituted, because flags and implied extensions can enable further ones."""
    if condition.name == "target_feature" and condition.value in target_features:
        return MetaItem("true")
    if not condition.arguments:
        return condition
    arguments = (_substitute_target_features(argument, target_features) for argument in condition.arguments)
    return replace(condition, arguments=tuple(arguments))
