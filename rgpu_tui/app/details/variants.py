"""Details of a variant: its build result and its required capabilities."""

from rgpu_core import POLYFILLS, Location
from rgpu_tui.app.content import Detail, DetailLine, join_fields, join_text, render_hints, split_lines
from rgpu_tui.app.details.capabilities import describe_capability_uses
from rgpu_tui.app.details.devices import describe_device_support
from rgpu_tui.app.state.app_state import AppState
from rgpu_tui.app.state.results import group_uses_by_name, list_written_paths, resolve_source_location
from rgpu_tui.app.state.variants import VariantRow
from rgpu_tui.app.styles import BOLD, CODE, ERROR, MUTED, PRIMARY, SUCCESS, WARNING
from rgpu_tui.formatting import format_count, format_duration, format_size
lazy from rgpu_core import Target, VariantBuild, list_missing_capabilities, list_setting_fixes

# Supported by every device.
UNIVERSAL_CAPABILITIES = frozenset({"Shader", "Matrix"})
# Declared by every Vulkan module of rust-gpu, and therefore omitted from summaries.
_BASELINE_EXTENSIONS = {"SPV_KHR_vulkan_memory_model", "SPV_KHR_storage_buffer_storage_class"}
BASELINE_DECLARATIONS = UNIVERSAL_CAPABILITIES | {"VulkanMemoryModel"} | _BASELINE_EXTENSIONS


def format_target(target: Target | None) -> str:
    if target is None or target.family == "custom":
        return str(target or "")
    labels = {"vulkan": "Vulkan ", "-spv": " + SPIR-V ", "spv": "SPIR-V ", "opengl": "OpenGL ", "naga-wgsl": "WGSL"}
    title = target.name
    for name, label in labels.items():
        title = title.replace(name, label)
    return title


def list_declarations(build: VariantBuild) -> list[str]:
    return sorted({name for module in build.modules for name in module.info.capabilities} - BASELINE_DECLARATIONS)


def list_skipped_steps(build: VariantBuild) -> list[str]:
    is_optimized = all(module.linked.optimized for module in build.modules)
    is_validated = all(module.linked.validated for module in build.modules)
    return ["unoptimized"] * (not is_optimized) + ["unvalidated"] * (not is_validated)


def find_primary_location(build: VariantBuild) -> Location | None:
    """Return the location of the first error, or else of the first capability use."""
    uses, names = group_uses_by_name(build), (*list_missing_capabilities(build), *list_declarations(build))
    locations = [diagnostic.location for diagnostic in build.diagnostics if diagnostic.level == "error"]
    locations += [uses[name][0].location for name in names if name in uses]
    return resolve_source_location(build, next(filter(None, locations), None))


def describe_variant(state: AppState, row: VariantRow) -> Detail:
    title = join_fields(BOLD(row.label), MUTED(format_target(row.variant.link.target)))
    result, crate_state = state.results.by_key.get(row.key), state.crate_states[row.crate.path]
    lines: list[DetailLine] = []
    if result is None and crate_state.is_pending:
        lines.append(MUTED("Building…" if crate_state.is_building else "Linking…"))
    elif result is None:
        lines += [MUTED("Not built yet. These sources and settings require a compile."), ""]
        lines.append(render_hints(("b", "build"), ("v", "version"), ("c", "capabilities")))
    else:
        if result.is_stale:
            lines.append(join_text(WARNING("~ Out of date: showing a previous build.  "), render_hints(("b", "build"))))
        lines += _describe_output(state, result.build) if result.build.ok else _describe_failure(state, result.build)
    if row.is_draft:
        title = join_fields(title, WARNING("draft"), render_hints(("s", "save")))
    return Detail(title, lines)


def _describe_failure(state: AppState, build: VariantBuild) -> list[DetailLine]:
    names, uses = list_missing_capabilities(build), group_uses_by_name(build)
    if not names:
        message = state.shorten_paths(build.error or "")
        return [*split_lines(message, ERROR), "", render_hints(("]", "show the problem"))]
    can_polyfill = any(fix.key == "polyfills" for fix in list_setting_fixes(build))
    hints = [("a", "allow"), *[("p", "polyfill")] * can_polyfill, ("e", "open in editor")]
    lines: list[DetailLine] = [ERROR(f"✗ Used but not allowed: {', '.join(names)}"), render_hints(*hints)]
    for name in names:
        if name in uses:
            lines += [*[BOLD(name)] * (len(names) > 1), *describe_capability_uses(state, build, uses[name])]
    return lines


def _describe_output(state: AppState, build: VariantBuild) -> list[DetailLine]:
    uses, capabilities = group_uses_by_name(build), list_declarations(build)
    status = SUCCESS("✓ valid" if build.modules else "✓ built")
    if skipped_steps := list_skipped_steps(build):
        status = WARNING(f"! {' and '.join(skipped_steps)}")
    entry_point_count = sum(len(module.info.entry_points) for module in build.modules)
    entry_points = format_count(entry_point_count, "entry point") if entry_point_count else ""
    modules = format_count(len(build.modules), "module") if len(build.modules) > 1 else ""
    lines: list[DetailLine] = [("module", join_fields(status, f"{build.size:,} bytes", modules, entry_points))]
    for index, name in enumerate(capabilities):
        use = uses[name][0] if name in uses else None
        location = resolve_source_location(build, use.location) if use else None
        lines.append(("" if index else "requires", join_text(BOLD(name), "  ", PRIMARY(state.format_path(location)))))
        if use and use.source_text and len(capabilities) <= 3:
            lines.append(("", CODE(use.source_text.strip())))
    if polyfilled_names := sorted(POLYFILLS[name] for name in build.variant.link.polyfills):
        lines.append(("polyfilled", ", ".join(polyfilled_names)))
    lines += [("output", join_fields(asset.name, format_size(len(asset.data)))) for asset in build.assets]
    if paths := list_written_paths(build):
        lines.append(("written to", state.format_path(paths[0] if len(paths) == 1 else paths[0].parent)))
    if build.variant.max_bytes:
        lines.append(("budget", format_size(build.variant.max_bytes)))
    if build.modules:
        lines += describe_device_support(build)
    if build.link_seconds:
        lines.append(("linked in", format_duration(build.link_seconds)))
    notes = dict.fromkeys(note for module in build.modules for note in module.linked.notes)
    return lines + [("note", note) for note in notes]
