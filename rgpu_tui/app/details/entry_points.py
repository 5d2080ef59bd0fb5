from collections.abc import Iterable, Iterator

from textual.content import Content

from rgpu_tui.app.content import DetailLine, join_fields, join_text
from rgpu_tui.app.styles import BOLD, CODE, MUTED
lazy from rgpu_core import Binding, EntryPointInfo, InterfaceVariable, TypeLayout

_STAGE_NAMES = {"GLCompute": "compute", "TessellationControl": "tess control", "TessellationEvaluation": "tess eval"}


def get_stage_name(execution_model: str) -> str:
    return _STAGE_NAMES.get(execution_model) or execution_model.removesuffix("KHR").removesuffix("EXT").lower()


def describe_interface(entry: EntryPointInfo) -> list[DetailLine]:
    lines: list[DetailLine] = []
    for binding in entry.bindings:
        lines.append((f"set {binding.set} binding {binding.binding}", _render_binding(binding)))
        lines += [("", field) for field in _render_fields(binding.layout)]
    if block := entry.push_constants:
        byte_range = MUTED(f"bytes {block.offset}..{block.offset + block.size}")
        lines.append(("push constants", join_fields(_render_declaration(block.name, block.layout.type), byte_range)))
        lines += [("", field) for field in _render_fields(block.layout)]
    lines += [*_describe_variables("in", entry.inputs), *_describe_variables("out", entry.outputs)]
    for constant in entry.spec_constants:
        declaration = _render_declaration(constant.name, constant.type)
        lines.append((f"spec constant {constant.id}", declaration + f" = {constant.default}"))
    for variable in entry.workgroup_variables:
        declaration = _render_declaration(variable.name, variable.type)
        lines.append(("shared", join_fields(declaration, MUTED(f"{variable.bytes} bytes"))))
    modes = (" ".join([mode.name, *map(str, mode.operands)]) for mode in entry.execution_modes)
    for label, values in (("modes", list(modes)), ("capabilities", entry.capabilities)):
        if values:
            lines.append((label, ", ".join(values)))
    return [*lines, ("ids", join_fields(f"%{entry.id}", " ".join(f"%{id}" for id in entry.interface_ids)))]


def _render_declaration(name: str, type_name: str) -> Content:
    return join_text(BOLD(name), ": " if name else "", CODE(type_name))


def _render_binding(binding: Binding) -> Content:
    attributes = [
        binding.descriptor_type,
        "" if binding.count == 1 else f"× {binding.count or 'unbounded'}",
        binding.access,
        "" if binding.used else "unused",
        f"bind a multiple of {binding.size_multiple} bytes" if binding.size_multiple > 1 else "",
    ]
    return join_fields(_render_declaration(binding.name, binding.type), *map(MUTED, attributes))


def _render_fields(layout: TypeLayout | None, depth: int = 1) -> Iterator[Content]:
    if layout is None or depth > 4:
        return
    indent = " " * depth
    if layout.element:
        if layout.stride:
            yield MUTED(f"{indent}stride {layout.stride}")
        yield from _render_fields(layout.element, depth)
    for member in layout.members:
        yield join_text(MUTED(f"{indent}+{member.offset:<3} "), member.name, ": ", CODE(member.layout.type))
        yield from _render_fields(member.layout, depth + 1)


def _describe_variables(direction: str, variables: Iterable[InterfaceVariable]) -> Iterator[DetailLine]:
    for variable in variables:
        label = direction if variable.location is None else f"{direction} location {variable.location}"
        attributes = map(MUTED, (variable.built_in or "", *variable.decorations))
        yield label, join_fields(_render_declaration(variable.name, variable.type), *attributes)
