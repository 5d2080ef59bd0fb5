"""Type reflection: display names and memory layouts."""

from collections.abc import Iterable
from functools import cache, cached_property

from msgspec.structs import replace

from rgpu_core.inspect.model import StructMember, TypeLayout
from rgpu_core.spirv.constants import evaluate_size_constants
from rgpu_core.spirv.grammar import Decoration, Op, get_enumerant_name, get_opcode_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.types import MAX_TYPE_DEPTH, create_depth_error, get_constituent_types

# Applies to a fully expanded type. A few nested structs can expand to billions of fields.
MAX_FIELDS = 100_000
# A long name counts as several fields.
CHARACTERS_PER_FIELD = 100

# The generator ids of rust-gpu and of rspirv, which is the id that rust-gpu's modules actually contain.
_RUST_GPU_GENERATORS = (27, 15)


def _align_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment


class TypeReflector:
    def __init__(self, index: ModuleIndex) -> None:
        self._index = index
        self._complexities: dict[int, tuple[int, int]] = {}
        self.get_layout = cache(self._compute_layout)
        self.get_size_and_alignment = cache(self._compute_size_and_alignment)

    @cached_property
    def size_constants(self) -> dict[int, int]:
        return evaluate_size_constants(self._index)

    def get_declaration(self, type_id: int) -> Instruction:
        """Return the declaration after checking the limits, so that a traversal that stops at pointers terminates."""
        self._measure_complexity(type_id, 0)
        return self._index.definitions[type_id]

    def _measure_complexity(self, type_id: int, nesting_level: int) -> tuple[int, int]:
        """Return the depth and the field count of the fully expanded type."""
        if complexity := self._complexities.get(type_id):
            return complexity
        index = self._index
        if nesting_level > MAX_TYPE_DEPTH:
            raise create_depth_error(index, type_id)
        declaration = index.definitions[type_id]
        if not (opcode_name := get_opcode_name(declaration[0])).startswith("OpType"):
            raise index.create_error(f"%{type_id} is used as a type, but {opcode_name} defines it")
        child_ids, named_id = get_constituent_types(declaration), type_id
        match declaration:
            case (Op.TypeImage | Op.TypeSampledImage, _, child_id, *_):
                child_ids = (child_id,)
            case (Op.TypePointer, _, _, pointee_id, *_):
                named_id = pointee_id
        children = [self._measure_complexity(child_id, nesting_level + 1) for child_id in child_ids]
        names = [index.member_names.get((type_id, member), "") for member in range(len(child_ids))]
        name_length = sum(map(len, names)) + len(index.names.get(named_id, ""))
        depth = 1 + max((child_depth for child_depth, _ in children), default=0)
        field_count = 1 + sum(child_count for _, child_count in children) + name_length // CHARACTERS_PER_FIELD
        if depth > MAX_TYPE_DEPTH:
            raise create_depth_error(index, type_id)
        if field_count > MAX_FIELDS:
            raise index.create_error(f"the type %{type_id} expands to more than {MAX_FIELDS} fields")
        return self._complexities.setdefault(type_id, (depth, field_count))

    def count_fields(self, variable: Instruction) -> int:
        """Return the number of fields in the fully expanded type of `variable`."""
        type_id = self.get_variable_type(variable)
        _, field_count = (1, 1) if type_id is None else self._measure_complexity(type_id, 0)
        return field_count

    def get_variable_type(self, variable: Instruction) -> int | None:
        """Return the id of the data type of `variable`, which is optional for an untyped variable."""
        opcode, pointer_type_id, variable_id, _, *optional_operands = variable
        if opcode == Op.UntypedVariableKHR:
            return next(iter(optional_operands), None)
        match self.get_declaration(pointer_type_id):
            case (Op.TypePointer, _, _, pointee_id, *_):
                return pointee_id
        raise self._index.create_error(f"the type of the variable %{variable_id} is not a pointer")

    def get_array_length(self, array: Instruction) -> int | None:
        match array:
            case (Op.TypeArray, _, _, length_id, *_):
                return self.size_constants.get(length_id)
        return None

    def format_name(self, type_id: int) -> str:
        match declaration := self.get_declaration(type_id):
            case (Op.TypeInt, _, width, is_signed, *_):
                return f"{'i' if is_signed else 'u'}{width}"
            case (Op.TypeFloat, _, width):
                return f"f{width}"
            case (Op.TypeFloat, _, _, encoding, *_):
                return get_enumerant_name("FPEncoding", encoding)
            case (Op.TypeBool, *_):
                return "bool"
            case (Op.TypeVector, _, component_id, count, *_):
                return f"vec{count}<{self.format_name(component_id)}>"
            case (Op.TypeMatrix, _, column_id, column_count, *_):
                match self.get_declaration(column_id):
                    case (Op.TypeVector, _, component_id, row_count, *_):
                        return f"mat{column_count}x{row_count}<{self.format_name(component_id)}>"
            case (Op.TypeArray, _, element_id, *_):
                return f"[{self.format_name(element_id)}; {self.get_array_length(declaration) or '_'}]"
            case (Op.TypeRuntimeArray, _, element_id, *_):
                return f"[{self.format_name(element_id)}]"
            case (Op.TypeStruct, *_):
                return self._index.names.get(type_id) or "struct"
            case (Op.TypePointer, _, _, pointee_id, *_):
                return "*" + (self._index.names.get(pointee_id) or "_")
            case (Op.TypeImage, _, sampled_type_id, dimension, depth, is_arrayed, is_multisampled, *_):
                suffix = "Array" * bool(is_arrayed) + "Multisampled" * bool(is_multisampled) + "Depth" * (depth == 1)
                return f"Image{get_enumerant_name('Dim', dimension)}{suffix}<{self.format_name(sampled_type_id)}>"
            case (Op.TypeSampledImage, _, image_id, *_):
                return f"Sampled{self.format_name(image_id)}"
        return get_opcode_name(declaration[0]).removeprefix("OpType")

    def get_block_layout(self, type_id: int) -> TypeLayout:
        """Return the layout of a block, without the wrapper struct that rust-gpu adds around the user's type."""
        layout = self.get_layout(type_id)
        is_from_rust_gpu = self._index.module.generator >> 16 in _RUST_GPU_GENERATORS
        match layout.members:
            case [StructMember(name="", offset=0) as member] if is_from_rust_gpu:
                return member.layout
        return layout

    def _compute_layout(self, type_id: int) -> TypeLayout:
        """Return the explicit layout that the Offset and stride decorations define."""
        name = self.format_name(type_id)
        match declaration := self.get_declaration(type_id):
            case (Op.TypeStruct, _, *member_type_ids):
                members = tuple(self._reflect_member(type_id, *member) for member in enumerate(member_type_ids))
                size = max((member.offset + member.layout.size for member in members), default=0)
                return TypeLayout(type=name, size=size, members=members)
            case (Op.TypeArray | Op.TypeRuntimeArray, _, element_id, *_):
                element, length = self.get_layout(element_id), self.get_array_length(declaration) or 0
                stride = self._index.get_decoration_value(type_id, Decoration.ArrayStride) or element.size
                return TypeLayout(type=name, size=stride * length, stride=stride, element=element)
        size, _ = self.get_size_and_alignment(type_id)
        return TypeLayout(type=name, size=size)

    def _reflect_member(self, struct_id: int, member: int, type_id: int) -> StructMember:
        index, layout = self._index, self.get_layout(type_id)
        if stride := index.get_decoration_value(struct_id, Decoration.MatrixStride, member):
            row_major = Decoration.RowMajor in index.get_decorations(struct_id, member)
            layout = self._apply_matrix_stride(type_id, layout, stride, row_major)
        offset = index.get_decoration_value(struct_id, Decoration.Offset, member) or 0
        return StructMember(name=index.member_names.get((struct_id, member), ""), offset=offset, layout=layout)

    def _apply_matrix_stride(self, type_id: int, layout: TypeLayout, stride: int, row_major: bool) -> TypeLayout:
        """MatrixStride decorates the enclosing struct member, so it applies through any arrays."""
        match self.get_declaration(type_id):
            case (_, _, element_id, *_) if layout.element:
                return replace(layout, element=self._apply_matrix_stride(element_id, layout.element, stride, row_major))
            case (Op.TypeMatrix, _, column_id, column_count, *_):
                *_, row_count = self.get_declaration(column_id)
                size = stride * (row_count if row_major else column_count)
                return replace(layout, size=size, stride=stride, row_major=row_major)
        return layout

    def _compute_size_and_alignment(self, type_id: int) -> tuple[int, int]:
        """Apply the storage buffer layout rules, which Vulkan also uses to count workgroup memory."""
        match declaration := self.get_declaration(type_id):
            case (Op.TypeInt | Op.TypeFloat, _, width, *_):
                return max(width // 8, 1), max(width // 8, 1)
            case (Op.TypeVector, _, component_id, count, *_):
                size, _ = self.get_size_and_alignment(component_id)
                return size * count, max(size, 1) * (2 if count == 2 else 4)
            case (Op.TypeMatrix, _, element_id, count, *_):
                pass
            case (Op.TypeArray | Op.TypeRuntimeArray, _, element_id, *_):
                count = self.get_array_length(declaration) or 0
            case (Op.TypeStruct, _, *member_type_ids):
                size, alignment = self.compute_sequence_layout(member_type_ids)
                return _align_up(size, alignment), alignment
            case _:
                return (8, 8) if declaration[0] in (Op.TypePointer, Op.TypeUntypedPointerKHR) else (4, 4)
        size, alignment = self.get_size_and_alignment(element_id)
        return _align_up(size, alignment) * count, alignment

    def compute_sequence_layout(self, type_ids: Iterable[int]) -> tuple[int, int]:
        """Return the unpadded size and the alignment of consecutive values of the types `type_ids`."""
        end, max_alignment = 0, 1
        for size, alignment in map(self.get_size_and_alignment, type_ids):
            end, max_alignment = _align_up(end, alignment) + size, max(max_alignment, alignment)
        return end, max_alignment
