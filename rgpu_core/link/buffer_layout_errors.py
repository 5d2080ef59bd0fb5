"""Restates spirv-val's buffer layout errors with Rust's names."""

import re

from rgpu_core.base.diagnostics import Location
from rgpu_core.compile.explanations.model import Explanation
from rgpu_core.compile.explanations.sources import UserSources, iterate_descendants
from rgpu_core.spirv.grammar import Decoration, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.types import get_constituent_types, unwrap_array_type
from rgpu_core.workspace.items import get_field_text

_VIOLATION = re.compile(r"Structure id (\d+) .* in (\w+) storage class .* rules: member (\d+) (.*)")
_MISALIGNED = re.compile(r"at offset (\d+) is not aligned to (\d+)|improperly straddling vector at offset (\d+)")
_OVERLAP = re.compile(r"at offset (\d+) overlaps previous member ending at offset (\d+)")
_STRIDE = re.compile(r"array with stride (\d+) not satisfying alignment to (\d+)")
_BUFFER_KINDS = frozendict(Uniform="a uniform buffer", StorageBuffer="a storage buffer", PushConstant="a push constant")
_VECTOR_ALIGNMENT = 16


def explain_buffer_layout(
    message: str, index: ModuleIndex, parameter: Location | None, sources: UserSources
) -> Explanation | None:
    """`message` is the validator's for `index`. `parameter` is the location to use unless a field is found."""
    if not (violation := _VIOLATION.search(message)):
        return None
    struct_id, member, reason = int(violation[1]), int(violation[3]), violation[4]
    type_id = get_constituent_types(index.definitions[struct_id])[member]
    subject, location = _describe_member(index, struct_id, member, sources)
    kind, notes = _BUFFER_KINDS.get(violation[2], "a buffer"), []
    if stride := _STRIDE.search(reason):
        cause = f"has elements {stride[1]} bytes apart, and {kind} needs a multiple of {stride[2]}"
        notes.append(_suggest_element_type(index, type_id, int(stride[2])))
    elif position := _MISALIGNED.search(reason) or _OVERLAP.search(reason):
        offset, bound = int(position[1] or position[3]), int(position[2] or _VECTOR_ALIGNMENT)
        required_offset = bound + 1 if position.re is _OVERLAP else offset + -offset % bound
        cause = f"is at byte {offset}, and {kind} needs it at byte {required_offset}"
        padding = f"insert {required_offset - offset} bytes of `u32` fields before it, with `#[repr(C)]` on the struct"
        notes.append("help: make it a `Vec3A`" if _is_vec3(index, type_id) else f"help: {padding}")
        if violation[2] == "Uniform" and (index.get_decoration_value(type_id, Decoration.ArrayStride) or 0) % 16:
            notes.append(_suggest_element_type(index, type_id, _VECTOR_ALIGNMENT))
    else:
        cause = f"violates the layout rules of {kind}: it {reason.removeprefix('at ')}"
    return Explanation(
        key=("layout",), message=f"{subject} {cause}", location=location or parameter, notes=tuple(notes)
    )


def _describe_member(
    index: ModuleIndex, struct_id: int, member: int, sources: UserSources
) -> tuple[str, Location | None]:
    if (field_name := index.member_names.get((struct_id, member))) is None:
        # rust-gpu wraps the type of a parameter in an unnamed struct.
        for variable, (_, pointer_type, *_) in index.variables.items():
            if index.definitions[pointer_type][-1] == struct_id and variable in index.names:
                return f"`{index.names[variable]}`", None
        return "the buffer", None
    struct_name = _get_type_name(index, struct_id)
    subject = f"the field `{field_name}` of `{struct_name}`"
    if item := sources.find_unique_item(struct_name, None, "struct_item"):
        file, definition = item
        fields = iterate_descendants(definition, "field_declaration")
        field = next((field for field in fields if get_field_text(field, "name") == field_name), definition)
        return subject, file.get_location(field)
    return subject, None


def _get_type_name(index: ModuleIndex, type_id: int) -> str:
    return index.names.get(type_id, "").partition("<")[0].rpartition("::")[2]


def _suggest_element_type(index: ModuleIndex, array_type: int, alignment: int) -> str:
    (opcode, element_id, *_), _ = unwrap_array_type(index, array_type)
    if opcode == Op.TypeStruct:
        return f"help: add `#[repr(C, align({alignment}))]` to `{_get_type_name(index, element_id)}`"
    if _is_vec3(index, element_id):
        return "help: use `Vec3A` or `Vec4` elements"
    return "help: use elements with four components, such as `Vec4` or `UVec4`"


def _is_vec3(index: ModuleIndex, type_id: int) -> bool:
    match index.definitions[type_id]:
        case (Op.TypeVector, _, component_type, 3):
            return index.definitions[component_type] == (Op.TypeFloat, component_type, 32)
    return False
