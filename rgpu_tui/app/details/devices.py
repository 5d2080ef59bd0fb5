"""Details of a build's compatibility with the device profiles."""

from textual.content import Content

from rgpu_tui.app.content import DetailLine, fit_to_width, join_text, join_with, render_check
from rgpu_tui.app.styles import ERROR, MUTED, SUCCESS
lazy from rgpu_core import BUILT_IN_DEVICES, DeviceProfile, VariantBuild, evaluate_compatibility

# Column titles for the profiles with long names.
_SHORT_TITLES = {
    "roadmap-2022": "2022",
    "roadmap-2024": "2024",
    "android-baseline-2022": "android",
    "moltenvk": "apple",
}
_MAX_CACHE_ENTRIES = 256

# Keyed by `id(build.modules)`. The entry holds a reference to the modules, so the id cannot be reused.
_incompatibility_cache: dict[int, tuple[object, dict[str, list[str]]]] = {}


def find_incompatibilities(build: VariantBuild, device: DeviceProfile) -> list[str]:
    reasons = (reason for module in build.modules for reason in evaluate_compatibility(module.info, device).reasons)
    return list(dict.fromkeys(reasons))


def get_reasons_by_device(build: VariantBuild) -> dict[str, list[str]]:
    """Map each built-in device to the reasons why `build` is incompatible with it."""
    key = id(build.modules)
    if key not in _incompatibility_cache:
        if len(_incompatibility_cache) >= _MAX_CACHE_ENTRIES:
            del _incompatibility_cache[next(iter(_incompatibility_cache))]
        reasons = {name: find_incompatibilities(build, device) for name, device in BUILT_IN_DEVICES.items()}
        _incompatibility_cache[key] = build.modules, reasons
    _, reasons = _incompatibility_cache[key]
    return reasons


def _render_checks_by_title(build: VariantBuild) -> dict[str, Content]:
    devices = get_reasons_by_device(build).items()
    return {_SHORT_TITLES.get(name, name): render_check(not reasons) for name, reasons in devices}


def format_matrix_title(*, wide: bool) -> str:
    return " ".join(_SHORT_TITLES.get(name, name) for name in BUILT_IN_DEVICES) if wide else "runs on"


def render_matrix_cell(build: VariantBuild | None, *, wide: bool) -> Content:
    checks = _render_checks_by_title(build) if build and build.modules else {}
    if not wide:
        return join_text(*checks.values())
    cells = (fit_to_width(check.pad_left((len(title) - 1) // 2), len(title)) for title, check in checks.items())
    return join_with(" ", cells)


def render_device_checks(build: VariantBuild) -> Content:
    return join_with("  ", (check + f" {title}" for title, check in _render_checks_by_title(build).items()))


def describe_device_support(build: VariantBuild) -> list[DetailLine]:
    """List the features to enable, the compatible devices, and the incompatible devices grouped by reason."""
    names_by_reasons: dict[tuple[str, ...], list[str]] = {}
    for name, device_reasons in get_reasons_by_device(build).items():
        names_by_reasons.setdefault(tuple(device_reasons), []).append(name)
    requirements = [module.info.requires for module in build.modules]
    features = dict.fromkeys(name for host in requirements for name in (*host.features, *host.extensions))
    lines: list[DetailLine] = [("host enables", ", ".join(features))] if features else []
    if compatible_names := names_by_reasons.pop((), None):
        lines.append((SUCCESS("✓ runs on"), ", ".join(compatible_names)))
    for reasons, names in names_by_reasons.items():
        suffix = f"; and {len(reasons) - 3} more" if len(reasons) > 3 else ""
        lines.append((ERROR("✗ not on"), join_text(", ".join(names), MUTED(f": {'; '.join(reasons[:3])}{suffix}"))))
    return lines
