"""Repairs widening casts and casts from integers to arrays or `bool`."""

from functools import partial

from rgpu_core.link.analysis.instructions import is_sign_bit_clear
from rgpu_core.link.repair.patch import Patch, RepairContext, RustIntegerType, parse_integer_type
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Instruction


def repair_widening(context: RepairContext, conversion: Instruction) -> Patch | None:
    """The backend extends by the signedness of the destination type; Rust uses that of the source type."""
    opcode, result_type, result, value = conversion
    source, destination = context.get_integer_type(value), context.get_integer_type(result)
    if not (source and destination) or destination.width <= source.width or source.signed == (opcode == Op.SConvert):
        return None
    # The backend never emits OpSConvert for an unsigned result, so such an instruction comes from `asm!`.
    if destination.signed != (opcode == Op.SConvert) or is_sign_bit_clear(context.index, value, source.width):
        return None
    code: list[Instruction] = []
    if source.signed:
        code.append((Op.SConvert, result_type, result, value))
    else:
        # The result type of OpUConvert must be unsigned.
        unsigned_type = context.builder.declare_uint_type(destination.width)
        widened_id = context.append_instruction(code, Op.UConvert, unsigned_type, value)
        code.append((Op.Bitcast, result_type, result, widened_id))
    return Patch(f"{source} as {destination}", {result: code})


def repair_array_cast(context: RepairContext, cast: Instruction) -> Patch | None:
    """Replace the invalid OpBitcast between an integer and an array, as in `to_le_bytes`. Arrays are little-endian."""
    _, result_type, result, value = cast
    code: list[Instruction] = []
    builder, emit = context.builder, partial(context.append_instruction, code)
    if (integer := context.get_integer_type(value)) and (element := _get_element_type(context, result, integer)):
        elements = []
        for bit_offset in range(0, integer.width, element.width):
            shifted_id = emit(Op.ShiftRightLogical, integer.id, value, builder.declare_uint_constant(bit_offset))
            elements.append(emit(Op.SConvert if element.signed else Op.UConvert, element.id, shifted_id))
        code.append((Op.CompositeConstruct, result_type, result, *elements))
        return Patch(f"{integer} to [{element}; {len(elements)}]", {result: code})
    if (integer := context.get_integer_type(result)) and (element := _get_element_type(context, value, integer)):
        unsigned_type, length, joined_id = builder.declare_uint_type(integer.width), integer.width // element.width, 0
        for element_index in range(length):
            widened_id = emit(Op.UConvert, unsigned_type, emit(Op.CompositeExtract, element.id, value, element_index))
            shift = builder.declare_uint_constant(element_index * element.width)
            shifted_id = emit(Op.ShiftLeftLogical, unsigned_type, widened_id, shift)
            joined_id = emit(Op.BitwiseOr, unsigned_type, joined_id, shifted_id) if joined_id else shifted_id
        code.append((Op.Bitcast if integer.signed else Op.CopyObject, result_type, result, joined_id))
        return Patch(f"[{element}; {length}] to {integer}", {result: code})
    return None


def repair_bool_cast(context: RepairContext, cast: Instruction) -> Patch | None:
    """Replace the invalid OpBitcast between `bool` and a byte, as in the payload of `Option<bool>`."""
    _, result_type, result, value = cast
    index, declare_global = context.index, context.builder.declare_global
    if (integer := context.get_integer_type(value)) and index.definitions[result_type][0] == Op.TypeBool:
        zero = declare_global(Op.Constant, integer.id, 0)
        return Patch(f"{integer} to bool", {result: [(Op.INotEqual, result_type, result, value, zero)]})
    if (integer := context.get_integer_type(result)) and index.get_value_type(value)[0] == Op.TypeBool:
        one, zero = (declare_global(Op.Constant, integer.id, bit) for bit in (1, 0))
        return Patch(f"bool to {integer}", {result: [(Op.Select, result_type, result, value, one, zero)]})
    return None


def _get_element_type(context: RepairContext, array: int, integer: RustIntegerType) -> RustIntegerType | None:
    """Return the element type if `array` is an array of narrower integers with the same size as `integer`."""
    index = context.index
    match index.get_value_type(array):
        case (Op.TypeArray, _, type_id, length) if element := parse_integer_type(index.definitions[type_id]):
            if element.width < integer.width == element.width * (index.get_constant_bits(length) or 0):
                return element
    return None
