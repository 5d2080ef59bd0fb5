"""Converts BufferBlock, which SPIR-V 1.4 removed, to Block in the StorageBuffer storage class."""

from rgpu_core.base.errors import BuildError
from rgpu_core.link.analysis.instructions import filter_by_opcode, get_element_type, get_storage_class
from rgpu_core.link.config import LinkConfig
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import ACCESS_CHAIN_OPCODES, Decoration, Op, StorageClass, get_opcode_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.operands import get_operand_ids, get_result_id

_DERIVING_OPCODES = (*ACCESS_CHAIN_OPCODES, Op.CopyObject)
_ESCAPING_OPCODES = (Op.FunctionCall, Op.Select, Op.Phi, Op.ReturnValue, Op.PtrAccessChain, Op.CompositeConstruct)


def convert_buffer_blocks(index: ModuleIndex, config: LinkConfig) -> Module:
    if not config.version >= (1, 4) > index.module.version:
        return index.module
    builder = ModuleBuilder(index)
    sections = builder.sections
    for position, annotation in enumerate(sections.annotations):
        match annotation:
            case (Op.Decorate, target, Decoration.BufferBlock):
                sections.annotations[position] = (Op.Decorate, target, Decoration.Block)
    if sections.annotations == index.sections.annotations:
        return index.module
    blocks = index.find_decorated_ids(Decoration.BufferBlock)
    uniforms = (variable for variable in index.variables if get_storage_class(index, variable) == StorageClass.Uniform)
    converted_ids = {variable for variable in uniforms if get_result_id(get_element_type(index, variable)) in blocks}
    # Uniform buffers may share a pointer type, so every type gets a counterpart. Pruning removes the unused type.
    storage_pointer_types: dict[int, int] = {}

    def convert_pointer(pointer_type: int, pointer: int) -> int:
        if pointer_type not in storage_pointer_types:
            raise index.create_error(f"%{pointer} points into a buffer, but its type is not a pointer to Uniform")
        converted_ids.add(pointer)
        return storage_pointer_types[pointer_type]

    sections.globals = []
    for declaration in index.sections.globals:
        sections.globals.append(declaration)
        match declaration:
            case (Op.Variable, pointer_type, variable, _, *initializer) if variable in converted_ids:
                pointer_type = convert_pointer(pointer_type, variable)
                sections.globals[-1] = (Op.Variable, pointer_type, variable, StorageClass.StorageBuffer, *initializer)
            case (Op.TypePointer, type_id, StorageClass.Uniform, pointee):
                storage_pointer_types[type_id] = builder.add_global(Op.TypePointer, StorageClass.StorageBuffer, pointee)

    for body in sections.functions:
        for position, instruction in enumerate(body):
            if instruction[0] in _DERIVING_OPCODES:
                opcode, pointer_type, result, base, *indices = instruction
                if base in converted_ids:
                    body[position] = (opcode, convert_pointer(pointer_type, result), result, base, *indices)
        for instruction in filter_by_opcode(body, *_ESCAPING_OPCODES):
            if not converted_ids.isdisjoint(get_operand_ids(instruction, ())):
                raise BuildError(
                    f"cannot convert BufferBlock to StorageBuffer: {get_opcode_name(instruction[0])} takes its pointer",
                    hint="link it for a target below SPIR-V 1.4, such as vulkan1.1",
                )
    return builder.build_module()
