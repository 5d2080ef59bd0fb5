from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import click

import rgpu_core
from rgpu_core import SIZE_VIEWS, Disassembly, EntryPointInfo, InputError, ModuleInfo, SizeReport
from rgpu_tui.call_tree_formatting import format_call_path, format_copies, shorten_callee_name
from rgpu_tui.cli.module_arguments import VariantBuilder, is_file_argument
from rgpu_tui.cli.options import package_option
from rgpu_tui.cli.session import CliSession, add_common_options
from rgpu_tui.cli.tables import format_heading, format_list, format_table
from rgpu_tui.formatting import escape_line, format_count, format_size
from rgpu_tui.result_formatting import format_extent
lazy from rgpu_core import CallNode
lazy from rgpu_core.schema.inspection import create_disassembly_document, create_inspection_document

_VIEW_NAMES = [view.replace("_", "-") for view in (*SIZE_VIEWS, "calls")]


@click.command("inspect")
@click.argument("operand", metavar="FILE.spv|VARIANT")
@click.option("--sizes", "view", type=click.Choice(_VIEW_NAMES), help="Show only sizes.")
@click.option("--callers", "callee", metavar="FUNCTION", help="Show only the call paths that contain FUNCTION.")
@click.option("--top", default=20, type=click.IntRange(1), metavar="N", help="Show the N largest rows. Default: 20.")
@click.option("--disassemble", "-d", is_flag=True, help="Show the instructions, with their source lines.")
@click.option("--device", "devices", multiple=True, metavar="PROFILE", help="Default: every built-in profile.")
@package_option
@add_common_options
def run_inspect(
    session: CliSession, operand: str, view: str | None, callee: str | None, top: int, disassemble: bool, **options: Any
) -> None:
    """Show a module's entry points, requirements, sizes and device compatibility.

    A file may come from any compiler and requires no toolchain. A variant is built first, and is shown with Rust
    names and source lines.

    \b
    Examples:
      rgpu-tui inspect shader.spv --device local
      rgpu-tui inspect default --sizes functions
      rgpu-tui inspect default --sizes calls
      rgpu-tui inspect default --callers Vec3::dot
      rgpu-tui inspect mobile -p kernels --disassemble
    """
    if is_file_argument(operand):
        path, source_maps = Path(operand).absolute(), [rgpu_core.read_source_map(operand)]
        names, reflections = [operand], [rgpu_core.reflect_module(source_maps[0].index)]
    else:
        builder = VariantBuilder(session, {"packages": options["packages"]})
        build = builder.build_variant(operand)
        path, source_maps = None, list(builder.workbench.create_source_maps(build, builder.job))
        names, reflections = [module.name for module in build.modules], [module.info for module in build.modules]
    if disassemble:
        disassemblies = list(map(Disassembly, source_maps))
        session.print_result(lambda: create_disassembly_document(path, disassemblies), _format_code(disassemblies))
        return
    job = session.create_job()
    reports = [
        (
            info,
            rgpu_core.measure_sizes(source_map),
            rgpu_core.measure_call_tree([source_map]) if callee or view == "calls" else None,
            rgpu_core.check_device_compatibility(info, options["devices"], job),
        )
        for info, source_map in zip(reflections, source_maps, strict=True)
    ]
    if callee:
        _require_function([*(tree or ()) for _, _, tree, _ in reports], callee)
    lines: list[str] = []
    for name, (info, sizes, call_tree, compatibility) in zip(names, reports, strict=True):
        lines += ["", format_heading(f"{name}  {format_size(sizes.total)}  {info.target}  SPIR-V {info.spirv_version}")]
        if call_tree is not None:
            lines += _format_callers(call_tree, callee, top) if callee else _format_call_tree(call_tree, top)
            lines += map(escape_line, (rgpu_core.CALL_TREE_NOTE, *sizes.notes))
            continue
        if not view:
            rows = ((item.device, "yes" if item.runs else "no", "; ".join(item.reasons)) for item in compatibility)
            lines += [*_format_reflection(info), "", *format_table(("device", "runs", ""), rows), ""]
        lines += _format_sizes(sizes, view or "sections", top)
    session.print_result(lambda: create_inspection_document(path, reports), lines[1:])


def _format_code(disassemblies: Iterable[Disassembly]) -> Iterator[str]:
    for line in (*disassembly for disassembly in disassemblies):
        if line.starts_source_line and line.location:
            yield click.style(escape_line(f"; {line.location}  {line.source}"), dim=True)
        yield escape_line(line.text)


def _format_sizes(sizes: SizeReport, view: str, max_rows: int) -> list[str]:
    rows = rgpu_core.select_largest_rows(getattr(sizes, view.replace("-", "_")), max_rows)
    cells = ((f"{row.bytes:,}", f"{row.bytes / sizes.total:.1%}", row.name, row.source) for row in rows)
    notes = [] if view == "sections" else list(map(escape_line, sizes.notes))
    return format_table((">bytes", ">percent", view.replace("-", " "), ""), cells) + notes


def _require_function(call_tree: Sequence[CallNode], name: str) -> None:
    if not rgpu_core.list_callers(call_tree, name):
        names = {node.name for _, node in rgpu_core.walk_call_tree(call_tree)}
        suffixes = {"::".join(item.split("::")[-name.count("::") - 1 :]) for item in names}
        raise InputError(f"the module has no code of a function `{name}`", hint=rgpu_core.suggest_name(name, suffixes))


def _format_call_tree(call_tree: Sequence[CallNode], max_rows: int) -> list[str]:
    """Show the `max_rows` largest nodes. A stable sort ranks a parent before its children."""
    total = sum(node.bytes for node in call_tree)
    ranked_nodes = sorted(rgpu_core.walk_call_tree(call_tree), key=lambda item: -item[1].bytes)
    visible_paths = {(*path, node.name) for path, node in ranked_nodes[:max_rows]}

    def list_rows(nodes: Sequence[CallNode], path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        indent, visible_nodes = "  " * len(path), [node for node in nodes if (*path, node.name) in visible_paths]
        for node in visible_nodes:
            name = indent + shorten_callee_name(node.name, path)
            yield f"{node.bytes:,}", f"{node.bytes / total:.1%}", f"{node.self_bytes:,}", format_copies(node), name
            yield from list_rows(node.children, (*path, node.name))
        if visible_nodes and (omitted_items := nodes[len(visible_nodes) :]):
            size = sum(node.bytes for node in omitted_items)
            yield f"{size:,}", f"{size / total:.1%}", "", "", f"{indent}({format_count(len(omitted_items), 'other')})"

    return format_table((">bytes", ">percent", ">self", ">copies", "call tree"), list_rows(call_tree, ()))


def _format_callers(call_tree: Sequence[CallNode], name: str, max_rows: int) -> list[str]:
    callers = rgpu_core.list_callers(call_tree, name)
    rows = [
        (f"{node.bytes:,}", format_copies(node), format_call_path((*path, node.name)))
        for path, node in callers[:max_rows]
    ]
    if omitted_items := callers[max_rows:]:
        rows.append(
            (f"{sum(node.bytes for _, node in omitted_items):,}", "", f"({format_count(len(omitted_items), 'other')})")
        )
    return format_table((">bytes", ">copies", "call path"), rows)


def _format_reflection(info: ModuleInfo) -> Iterator[str]:
    yield escape_line(f"capabilities: {format_list(info.capabilities)}")
    yield escape_line(f"extensions: {format_list(info.extensions)}")
    yield f"the host must enable: {format_list((*info.requires.features, *info.requires.extensions))}"
    for entry_point in info.entry_points:
        title = f"{entry_point.name}  {entry_point.execution_model}  {format_extent(entry_point.workgroup_size)}"
        yield from ("", format_heading(title.rstrip()))
        yield from format_table(("", "name", "type", ""), _list_interface_rows(entry_point), indent=2)


def _list_interface_rows(entry_point: EntryPointInfo) -> Iterator[tuple[str, str, str, str]]:
    for direction, variables in (("input", entry_point.inputs), ("output", entry_point.outputs)):
        for variable in variables:
            yield direction, variable.name, variable.type, variable.built_in or f"location {variable.location}"
    for binding in entry_point.bindings:
        count = "" if binding.count == 1 else f" × {binding.count or 'any'}"
        alignment = f", in multiples of {binding.size_multiple} bytes" if binding.size_multiple > 1 else ""
        detail = f"{binding.descriptor_type}{count}, {binding.access}{alignment}"
        yield f"set {binding.set} binding {binding.binding}", binding.name, binding.type, detail
    if block := entry_point.push_constants:
        yield "push constants", block.name, block.layout.type, f"{block.size} bytes at offset {block.offset}"
    for constant in entry_point.spec_constants:
        yield f"spec constant {constant.id}", constant.name, constant.type, f"default {constant.default}"
    for shared_variable in entry_point.workgroup_variables:
        yield "workgroup", shared_variable.name, shared_variable.type, format_size(shared_variable.bytes)
    yield "capabilities", "", "", format_list(entry_point.capabilities)
