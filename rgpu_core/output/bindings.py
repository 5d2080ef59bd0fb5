"""Generates Rust bindings: a single file that embeds the modules, for stable Rust, without dependencies or `unsafe`."""

import re
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from pathlib import Path

from msgspec import structs

from rgpu_core.base.files import require_directory, write_atomic
from rgpu_core.inspect.model import Binding, EntryPointInfo
from rgpu_core.output import rust_syntax
from rgpu_core.output.model import BuiltModule, VariantOutput
from rgpu_core.output.overwrite_guard import GENERATED_HEADER, require_overwritable_file
from rgpu_core.output.rust_syntax import assign_module_names, format_block, format_option, format_slice, format_string

_PREAMBLE = f"""{GENERATED_HEADER}

#[allow(unused_imports)]
pub use self::__rgpu::*;

#[allow(dead_code, missing_docs, non_snake_case, unreachable_pub, unused_imports, clippy::all, clippy::pedantic)]
#[rustfmt::skip]"""
_IMPORTS = "use super::{Binding, DescriptorType, Device, EntryPoint, Stage, Variant};"
_WORDS_PER_LINE = 8
_STAGES = (
    *("Vertex", "TessellationControl", "TessellationEvaluation", "Geometry", "Fragment", "Compute", "Task", "Mesh"),
    *("RayGeneration", "AnyHit", "ClosestHit", "Miss", "Intersection", "Callable"),
)

_SELECTION_FUNCTIONS = """\
/// Returns the best variant that runs on the device.
pub fn best_variant(device: &Device<'_>) -> Option<&'static Variant> {
    VARIANTS.iter().find(|variant| variant.runs_on(device))
}

/// Returns the best variant that runs on the device and has this entry point.
pub fn best_variant_with(entry_point: &str, device: &Device<'_>) -> Option<&'static Variant> {
    VARIANTS.iter().find(|variant| variant.runs_on(device) && variant.entry_point(entry_point).is_some())
}"""


def write_bindings(path: Path, outputs: Sequence[VariantOutput]) -> None:
    require_directory(path.parent)
    require_overwritable_file(path)
    write_atomic(path, generate_bindings(outputs).encode())


def generate_bindings(outputs: Sequence[VariantOutput]) -> str:
    outputs_by_crate: dict[Path, list[VariantOutput]] = defaultdict(list)
    for output in sorted(outputs, key=lambda output: (output.crate.name, output.crate.path)):
        outputs_by_crate[output.crate.path].append(output)
    body = Path(__file__).with_name("bindings_prelude.rs").read_text(encoding="utf-8").splitlines()
    module_names = assign_module_names(crate_outputs[0].crate.name for crate_outputs in outputs_by_crate.values())
    for name, crate_outputs in zip(module_names, outputs_by_crate.values(), strict=True):
        body += ["", *_format_module(name, _format_crate(crate_outputs))]
    return "\n".join([_PREAMBLE, *format_block("mod __rgpu {", body), ""])


def _format_module(name: str, body: Iterable[str]) -> list[str]:
    return format_block(f"pub mod {name} {{", [_IMPORTS, *body])


def _format_crate(outputs: list[VariantOutput]) -> list[str]:
    names = [output.variant.name for output in outputs]
    module_names = assign_module_names(
        f"{name} {output.variant.link.target}" if names.count(name) > 1 else name
        for name, output in zip(names, outputs, strict=True)
    )
    variants = dict(zip(module_names, outputs, strict=True))
    ranked_names = sorted(variants, key=lambda name: _compute_rank(variants[name]))
    variant_lines = [*_format_module(name, _format_variant(output)) for name, output in variants.items()]
    return [
        "",
        "/// Ordered by preference, best first.",
        f"pub const VARIANTS: &[Variant] = {format_slice(f'variants::{name}::VARIANT' for name in ranked_names)};",
        "",
        *_SELECTION_FUNCTIONS.splitlines(),
        "",
        *_format_module("entry_points", _format_entry_point_modules(outputs)),
        "",
        *_format_module("variants", variant_lines),
    ]


def _compute_rank(output: VariantOutput) -> tuple[int, ...]:
    """Prefer more entry points, then fewer polyfills, then more device features, then a newer Vulkan version."""
    major, minor = _get_vulkan_version(output)
    entry_point_count = sum(len(module.info.entry_points) for module in output.modules)
    feature_count = len(_merge_requirements(output, "features"))
    return -entry_point_count, len(output.variant.link.polyfills), -feature_count, -major, -minor


def _merge_requirements(output: VariantOutput, kind: str) -> list[str]:
    return sorted({name for module in output.modules for name in getattr(module.info.requires, kind)})


def _get_vulkan_version(output: VariantOutput) -> tuple[int, ...]:
    versions = (tuple(map(int, module.info.requires.vulkan_version.split("."))) for module in output.modules)
    return max(versions, default=(1, 0))


def _format_variant(output: VariantOutput) -> list[str]:
    modules = sorted(output.modules, key=lambda module: module.name)
    module_names = [module.name if output.variant.link.multimodule or module.source else "words" for module in modules]
    # `variant` and `wgsl` are reserved for the items generated below.
    asset_names = [asset.name for asset in output.assets]
    _, _, *names = rust_syntax.assign_constant_names(["variant", "wgsl", *module_names, *asset_names])
    modules_by_constant = dict(zip(names, modules, strict=False))
    requirements = ", ".join(
        f"{kind}: {format_slice(map(format_string, _merge_requirements(output, kind)))}"
        for kind in ("features", "extensions", "properties")
    )
    entry_point_lines = [
        *_format_entry_point(entry_point, name, module)
        for name, module in modules_by_constant.items()
        for entry_point in sorted(module.info.entry_points, key=lambda entry_point: entry_point.name)
    ]
    fields = [
        f"name: {format_string(output.variant.name)},",
        f"target: {format_string(str(output.variant.link.target))},",
        f"needs: Device {{ vulkan_version: {_get_vulkan_version(output)}, {requirements} }},",
        *format_block("entry_points: &[", entry_point_lines, "],"),
    ]
    lines, wgsl_lines = format_block("pub const VARIANT: Variant = Variant {", fields, "};"), []
    for name, module in modules_by_constant.items():
        words = (f"{word:#x}," for (word,) in struct.iter_unpack("<I", module.data))
        word_lines = map(" ".join, batched(words, _WORDS_PER_LINE, strict=False))
        lines += format_block(f"pub const {name}: &[u32] = &[", word_lines, "];")
        if module.linked.wgsl is not None:
            wgsl_lines.append(f"pub const {name}: &str = {format_string(module.linked.wgsl)};")
    for name, asset in zip(names[len(modules) :], output.assets, strict=True):
        lines += format_block(f'pub const {name}: &[u8] = b"\\', rust_syntax.format_byte_lines(asset.data), '";')
    return lines + format_block("mod wgsl {", wgsl_lines) if wgsl_lines else lines


def _format_entry_point(entry_point: EntryPointInfo, constant_name: str, module: BuiltModule) -> list[str]:
    block, has_wgsl = entry_point.push_constants, module.linked.wgsl is not None
    fields = [
        f"name: {format_string(entry_point.name)},",
        f"source: {format_option(module.source and format_string(module.source))},",
        f"stage: {_format_stage(entry_point)},",
        f"workgroup_size: {format_option(_format_workgroup_size(entry_point))},",
        *format_block("bindings: &[", (f"{_format_binding(binding)}," for binding in entry_point.bindings), "],"),
        f"push_constants: {format_option(f'({block.offset}, {block.size})' if block else None)},",
        f"words: {constant_name},",
        f"wgsl: {format_option(f'wgsl::{constant_name}' if has_wgsl else None)},",
    ]
    return format_block("EntryPoint {", fields, "},")


def _format_stage(entry_point: EntryPointInfo) -> str:
    """`execution_model` is either the SPIR-V name or the name of rust-gpu's attribute."""
    normalized_name = re.sub("^gl|_|(khr|nv|ext)$", "", entry_point.execution_model.lower())
    return "Stage::" + next((stage for stage in _STAGES if stage.lower() == normalized_name), "Compute")


def _format_workgroup_size(entry_point: EntryPointInfo) -> str | None:
    return str(list(entry_point.workgroup_size)) if entry_point.workgroup_size else None


def _format_binding(binding: Binding) -> str:
    return (
        f"Binding {{ name: {format_string(binding.name)}, set: {binding.set}, binding: {binding.binding}, "
        f"descriptor_type: DescriptorType::{binding.descriptor_type.title().replace('_', '')}, "
        f"count: {format_option(None if binding.count is None else str(binding.count))}, "
        f"writable: {str(binding.access != 'read').lower()}, size_multiple: {binding.size_multiple} }}"
    )


def _format_entry_point_modules(outputs: list[VariantOutput]) -> Iterator[str]:
    """A constant that differs between variants is omitted, because it would be wrong for some of them."""
    instances: dict[tuple[str, str, str], list[EntryPointInfo]] = defaultdict(list)
    for module in (*output.modules for output in outputs):
        for entry_point in module.info.entry_points:
            instances[module.source or "", entry_point.name, _format_stage(entry_point)].append(entry_point)
    keys = sorted(instances)
    # Every GLSL file has a `main`, so that entry point is named after its file.
    module_names = assign_module_names(source if source and name == "main" else name for source, name, _ in keys)
    for module_name, (source, name, stage) in zip(module_names, keys, strict=True):
        entry_points = instances[source, name, stage]
        lines = [f"pub const NAME: &str = {format_string(name)};", f"pub const STAGE: Stage = {stage};"]
        if len(sizes := set(map(_format_workgroup_size, entry_points))) == 1 and None not in sizes:
            lines.append(f"pub const WORKGROUP_SIZE: [u32; 3] = {sizes.pop()};")
        bindings = [*entry_point.bindings for entry_point in entry_points]
        max_multiples: dict[str, int] = {}
        for binding in bindings:
            max_multiples[binding.name] = max(binding.size_multiple, max_multiples.get(binding.name, 1))
        binding_values = []
        for binding in bindings:
            value = _format_binding(structs.replace(binding, size_multiple=max_multiples[binding.name]))
            binding_values.append((binding.name or f"set {binding.set} binding {binding.binding}", value))
        constants = [*entry_point.spec_constants for entry_point in entry_points]
        spec_ids = [(constant.name or f"id {constant.id}", str(constant.id)) for constant in constants]
        lines += _format_consistent_constants("bindings", "Binding", binding_values)
        lines += _format_consistent_constants("spec_constant_ids", "u32", spec_ids)
        yield from _format_module(module_name, lines)


def _format_consistent_constants(module_name: str, rust_type: str, pairs: list[tuple[str, str]]) -> list[str]:
    """Format a module with a constant for each name that has a single value in `pairs`."""
    values_by_name: dict[str, set[str]] = defaultdict(set)
    for name, value in sorted(pairs):
        values_by_name[name].add(value)
    lines = [
        f"pub const {name}: {rust_type} = {values.pop()};"
        for name, values in zip(rust_syntax.assign_constant_names(values_by_name), values_by_name.values(), strict=True)
        if len(values) == 1
    ]
    return _format_module(module_name, lines) if lines else []
