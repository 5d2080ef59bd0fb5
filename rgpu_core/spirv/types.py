"""Accessors for pointer, array and vector types, and the check that guarantees that a type traversal terminates."""

from rgpu_core.base.errors import InputError
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction

ARRAY_TYPE_OPCODES = (Op.TypeArray, Op.TypeRuntimeArray)
MAX_TYPE_DEPTH = 100
# The component count that every device with SPV_EXT_long_vector supports.
MAX_COMPONENTS = 1024

_SEQUENCE_TYPE_OPCODES = frozenset({*ARRAY_TYPE_OPCODES, Op.TypeVector, Op.TypeMatrix})


def get_pointee_type(index: ModuleIndex, pointer_id: int) -> Instruction:
    """Return the declaration of the type that the value `pointer_id` points to."""
    match index.get_value_type(pointer_id):
        case (Op.TypePointer, _, _, pointee_id, *_):
            return index.definitions[pointee_id]
    raise index.create_error(f"%{pointer_id} is used as a pointer, but its type is not a pointer type")


def unwrap_array_type(index: ModuleIndex, type_id: int) -> tuple[Instruction, int]:
    """Return the innermost element type of `type_id` and the number of array dimensions."""
    declaration = index.definitions[type_id]
    for depth in range(MAX_TYPE_DEPTH + 1):
        if declaration[0] not in ARRAY_TYPE_OPCODES:
            return declaration, depth
        _, _, element_id, *_ = declaration
        declaration = index.definitions[element_id]
    raise create_depth_error(index, type_id)


def get_scalar_type(index: ModuleIndex, declaration: Instruction) -> Instruction:
    """Return the component type of a vector type, or `declaration` itself for any other type."""
    match declaration:
        case (Op.TypeVector, _, component_id, *_):
            return index.definitions[component_id]
    return declaration


def get_constituent_types(declaration: Instruction) -> tuple[int, ...]:
    """Return the ids of a struct's member types, or the single element, column or component type."""
    opcode = declaration[0]
    if opcode != Op.TypeStruct and opcode not in _SEQUENCE_TYPE_OPCODES:
        return ()
    _, _, *type_ids = declaration
    return tuple(type_ids if opcode == Op.TypeStruct else type_ids[:1])


def require_finite_types(index: ModuleIndex) -> None:
    """Raise InputError for a type that is recursive (except through a pointer), too deep or of an invalid length."""
    depths: dict[int, int] = {}
    for type_id, declaration in index.globals.items():
        if not (constituent_ids := get_constituent_types(declaration)):
            depths[type_id] = 1
            continue
        inline_ids = [inner_id for inner_id in constituent_ids if index.definitions[inner_id][0] != Op.TypePointer]
        depths[type_id] = 1 + max((depths.get(inner_id, MAX_TYPE_DEPTH) for inner_id in inline_ids), default=0)
        if depths[type_id] > MAX_TYPE_DEPTH:
            raise create_depth_error(index, type_id)
        match declaration:
            case (Op.TypeVector | Op.TypeMatrix, _, _, count, *_) if not 2 <= count <= MAX_COMPONENTS:
                raise index.create_error(f"the type %{type_id} has {count} components; expected 2 to {MAX_COMPONENTS}")
            case (Op.TypeArray, _, _, length_id, *_) if index.get_constant_bits(length_id) == 0:
                raise index.create_error(f"the array type %{type_id} has a length of 0")


def create_depth_error(index: ModuleIndex, type_id: int) -> InputError:
    cause = f"contains itself or a type declared after it, or is nested more than {MAX_TYPE_DEPTH} deep"
    return index.create_error(f"the type %{type_id} {cause}")
