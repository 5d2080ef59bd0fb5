"""Generates the vertex shader for a fragment entry point that has none."""

import re
import struct
from collections.abc import Sequence

from rgpu_core.inspect.model import InterfaceVariable
from rgpu_core.spirv.builder import ModuleBuilder, encode_capability, encode_entry_point
from rgpu_core.spirv.grammar import BuiltIn, Decoration, ExecutionModel, MemoryModel, Op, StorageClass
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module

_LOGICAL_ADDRESSING = 0


def create_fullscreen_vertex_module(fragment_inputs: Sequence[InterfaceVariable]) -> bytes:
    """Return a module whose `main` covers the viewport with 3 vertices. It assumes that +y is up.

    A float input receives the leading components of (u, v, 1, 1), where u and v are 0 at the top left and 1 at the
    bottom right. An integer input receives 0. An input of another type is not written.
    """
    header = [encode_capability("Shader"), (Op.MemoryModel, _LOGICAL_ADDRESSING, MemoryModel.GLSL450)]
    empty_module = Module(name="the full-screen triangle", version=(1, 0), generator=0, bound=1, instructions=header)
    builder = ModuleBuilder(ModuleIndex(empty_module))
    uint_type, float_type = builder.declare_uint_type(), builder.declare_global(Op.TypeFloat, 32)
    body: list[Instruction] = []
    interface: list[int] = []

    def emit_value(opcode: int, type_id: int, *operands: int) -> int:
        body.append((opcode, type_id, result_id := builder.allocate_id(), *operands))
        return result_id

    def declare_float(value: float) -> int:
        return builder.declare_global(Op.Constant, float_type, *struct.unpack("<I", struct.pack("<f", value)))

    def declare_variable(storage_class: int, type_id: int, decoration: int, operand: int) -> int:
        pointer_type = builder.declare_global(Op.TypePointer, storage_class, type_id)
        interface.append(variable_id := builder.add_global(Op.Variable, pointer_type, storage_class))
        builder.add_decoration(variable_id, decoration, operand)
        return variable_id

    def store_output(scalar_type: int, components: Sequence[int], decoration: int, operand: int) -> int:
        type_id, value = scalar_type, components[0]
        if len(components) > 1:
            type_id = builder.declare_global(Op.TypeVector, scalar_type, len(components))
            value = emit_value(Op.CompositeConstruct, type_id, *components)
        body.append(
            (Op.Store, variable_id := declare_variable(StorageClass.Output, type_id, decoration, operand), value)
        )
        return variable_id

    index_variable = declare_variable(StorageClass.Input, uint_type, Decoration.BuiltIn, BuiltIn.VertexIndex)
    index, two = emit_value(Op.Load, uint_type, index_variable), builder.declare_uint_constant(2)
    # The vertices 0, 1 and 2 have the coordinates (0, 0), (2, 0) and (0, 2).
    u, v = (
        emit_value(Op.ConvertUToF, float_type, emit_value(Op.BitwiseAnd, uint_type, bits, two))
        for bits in (emit_value(Op.IAdd, uint_type, index, index), index)
    )
    one = declare_float(1)
    x = emit_value(Op.FSub, float_type, emit_value(Op.FAdd, float_type, u, u), one)
    y = emit_value(Op.FSub, float_type, one, emit_value(Op.FAdd, float_type, v, v))
    store_output(float_type, (x, y, declare_float(0), one), Decoration.BuiltIn, BuiltIn.Position)
    for variable in fragment_inputs:
        if match := re.fullmatch(r"(?:vec([2-4])<)?([fui])32>?", variable.type):
            scalar_type, components = float_type, (u, v, one, one)
            if match[2] != "f":
                scalar_type = builder.declare_global(Op.TypeInt, 32, int(match[2] == "i"))
                components = (zero := builder.declare_global(Op.Constant, scalar_type, 0), zero, zero, zero)
            location, component = variable.slot
            variable_id = store_output(scalar_type, components[: int(match[1] or 1)], Decoration.Location, location)
            if component:
                builder.add_decoration(variable_id, Decoration.Component, component)

    void_type, function_id = builder.declare_global(Op.TypeVoid), builder.allocate_id()
    declaration = (Op.Function, void_type, function_id, 0, builder.declare_global(Op.TypeFunction, void_type))
    function = [declaration, (Op.Label, builder.allocate_id()), *body, (Op.Return,), (Op.FunctionEnd,)]
    builder.sections.entry_points.append(encode_entry_point(ExecutionModel.Vertex, function_id, "main", interface))
    module = builder.build_module()
    return module.replace_instructions([*module.instructions, *function]).to_bytes()
