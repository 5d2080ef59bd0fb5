"""Replaces a scalar or vector instruction with a scalar operation, which sees the operands that are constant."""

import math
import operator
import struct
from collections.abc import Callable, Mapping

from rgpu_core.link.repair.emitter import F32, F64, I32, Emitter, Operation, ScalarType, Value
from rgpu_core.link.repair.patch import Patch, RepairContext
from rgpu_core.spirv.constants import decode_scalar
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.operands import get_result_id
from rgpu_core.spirv.types import get_scalar_type

_SCALAR_TYPES = {scalar_type.declaration: scalar_type for scalar_type in (F32, F64, I32)}
# The backend does not fold float expressions such as `1.0 / 2.2`.
_FOLDED_OPERATIONS: Mapping[int, Callable[..., float]] = {
    Op.FAdd: operator.add,
    Op.FSub: operator.sub,
    Op.FMul: operator.mul,
    Op.FDiv: operator.truediv,
    Op.FNegate: operator.neg,
    Op.FConvert: float,
    Op.ConvertSToF: float,
    Op.ConvertUToF: float,
}
_MAX_FOLDING_DEPTH = 6


def substitute_operation(
    context: RepairContext, name_template: str, result: int, operation: Operation, *operands: int
) -> Patch | None:
    """Define `result` as `operation(*operands)`. `name_template` is formatted with the first operand's type."""
    if not (float_name := get_float_name(context, operands[0])):
        return None
    emitter, result_type = Emitter(context.builder, context.generated_functions), context.index.get_value_type(result)
    match result_type:
        case (Op.TypeVector, _, _, component_count):
            opcode, components = Op.CompositeConstruct, list[int | None](range(component_count))
        case _:
            opcode, components = Op.CopyObject, [None]
    results = [
        operation(*(_read_component(context, emitter, operand, component) for operand in operands)).id
        for component in components
    ]
    code = [*emitter.code, (opcode, get_result_id(result_type), result, *results)]
    return Patch(name_template.format(float_name), {result: code})


def get_float_name(context: RepairContext, value: int) -> str | None:
    """Return "f32" or "f64" if that is the type of `value` or of its components."""
    scalar_type = _get_scalar_type(context, value)
    return scalar_type.name if scalar_type in (F32, F64) else None


def _get_scalar_type(context: RepairContext, value: int) -> ScalarType | None:
    opcode, _, *operands = get_scalar_type(context.index, context.index.get_value_type(value))
    return _SCALAR_TYPES.get((opcode, *operands))


def _read_component(context: RepairContext, emitter: Emitter, value: int, component: int | None) -> Value:
    scalar_type = _get_scalar_type(context, value)
    assert scalar_type
    if component is not None:
        if (constituent := _find_constituent(context, value, component)) is None:
            return emitter.emit(Op.CompositeExtract, scalar_type, value, component)
        value = constituent
    return Value(emitter, scalar_type, value, evaluate_constant(context, value))


def _find_constituent(context: RepairContext, vector: int, component: int) -> int | None:
    match context.index.definitions[vector], context.index.get_value_type(vector):
        case (Op.CompositeConstruct | Op.ConstantComposite, _, _, *constituents), (Op.TypeVector, _, _, count):
            return constituents[component] if len(constituents) == count else None
    return None


def evaluate_constant(context: RepairContext, value: int, max_depth: int = _MAX_FOLDING_DEPTH) -> float | None:
    """Return the value of a scalar constant expression, rounded as on the CPU, or None."""
    index = context.index
    if (bits := index.get_constant_bits(value)) is not None:
        return decode_scalar(bits, index.get_value_type(value))
    match index.definitions[value]:
        case (Op.Bitcast, _, _, operand) if (bits := index.get_constant_bits(operand)) is not None:
            return decode_scalar(bits, index.get_value_type(value))
        case (Op.CompositeExtract, _, _, vector, component) if max_depth:
            constituent = _find_constituent(context, vector, component)
            return None if constituent is None else evaluate_constant(context, constituent, max_depth - 1)
        case (opcode, _, _, *operands) if opcode in _FOLDED_OPERATIONS and max_depth:
            arguments = [evaluate_constant(context, operand, max_depth - 1) for operand in operands]
            scalar_type = _get_scalar_type(context, value)
            if scalar_type and None not in arguments and (opcode != Op.FDiv or arguments[-1]):
                number = _FOLDED_OPERATIONS[opcode](*arguments)
                if math.isfinite(number) and abs(number) < 2.0**127:
                    return float(*struct.unpack(scalar_type.format, struct.pack(scalar_type.format, number)))
    return None
