"""Constant expressions that spirv-opt folds incorrectly keep their values through a link."""

from rgpu_core.spirv.grammar import Op
from tests.link.helpers import link_bytes
from tests.link.polyfill.helpers import run_on_vulkan
from tests.link.polyfill.kernel_builder import (
    U64,
    WORKGROUP_SIZE,
    KernelBuilder,
    KernelValue,
    NumericType,
    encode_float,
)
from tests.spirv.helpers import assemble_spirv, index_bytes

U8, U16, U32 = (NumericType("u", width) for width in (8, 16, 32))
I32, F32 = NumericType("i", 32), NumericType("f", 32)
U32X2, I32X2 = NumericType("u", 32, 2), NumericType("i", 32, 2)
I32_MIN = -1 << 31
# The opcode, the result type, the (type, value) operands, and the result that the specification defines.
CASES = [
    (".UMax", I32, [(I32, -1), (I32, 5)], -1),
    (".SMin", U32, [(U32, -1), (U32, 5)], -1),
    (".SClamp", U32X2, [(U32X2, value) for value in (-9, -3, 5)], -3),
    ("ConvertSToF", F32, [(U32, -2)], encode_float(-2, 32)),
    ("ConvertUToF", F32, [(I32, I32_MIN)], encode_float(1 << 31, 32)),
    ("SConvert", I32, [(U8, -2)], -2),
    ("SDiv", U16, [(U16, -6), (U16, 2)], -3),
    ("SMod", I32, [(I32, 4), (I32, -2)], 0),
    ("Bitcast", U32, [(NumericType("u", 8, 4), 7)], 0x07070707),
    ("Bitcast", U32, [(NumericType("f", 16, 2), 1.0)], 0x3C003C00),
]


def add_negated_quotient(kernel, name, result_type, dividend, divisor):
    quotient = kernel.emit_operation("SDiv", result_type, lambda a, b: I32.to_signed(a) // b, dividend, divisor)
    kernel.add_output(name, kernel.emit_operation("SNegate", result_type, lambda a: -a, quotient))


def test_guarded_instructions_produce_specified_values(tools, lavapipe):
    kernel = KernelBuilder([(2, 0, 0)] * WORKGROUP_SIZE)
    for opcode, result_type, operands, expected in CASES:
        result_id = kernel.emit(opcode, result_type, *(kernel.declare_constant(*operand) for operand in operands))
        expected_lanes = [[expected % (1 << result_type.width)] * WORKGROUP_SIZE] * result_type.lane_count
        result = KernelValue(result_id, result_type, expected_lanes)
        if result_type == F32:
            result = kernel.emit_operation("Bitcast", U32, int, result)
        operand_type, _ = operands[0]
        kernel.add_output(f"{opcode} of {operand_type}", result)

    divisor, minimum = kernel.cast_value(kernel.operands[0], I32), kernel.declare_constant(I32, I32_MIN)
    add_negated_quotient(kernel, "-(MIN / 2)", I32, minimum, divisor)
    vector_divisor, addend = kernel.construct_vector([divisor, divisor]), kernel.declare_constant(I32, 1 << 30)
    folded_minimum = kernel.emit_operation("IAdd", I32, int.__add__, addend, addend)
    for origin, component in (("a vector", minimum), ("a sum", folded_minimum)):
        dividend = kernel.construct_vector([component, component])
        add_negated_quotient(kernel, f"-(MIN / 2), with MIN from {origin}", I32X2, dividend, vector_divisor)

    branches = {0: kernel.declare_constant(U32, 10), 1 << 32: kernel.declare_constant(U32, 11)}
    selector, default = kernel.declare_constant(U64, 1 << 32), kernel.declare_constant(U32, 12)
    kernel.add_output("a 64-bit switch", kernel.emit_switch(selector, branches, default))

    module = link_bytes(assemble_spirv(tools, kernel.to_assembly(), "vulkan1.1"), tools)
    assert module.optimized
    assert index_bytes(module.data).opcodes.isdisjoint((Op.Select, Op.SpecConstantTrue, Op.TypeBool))
    (buffers,) = run_on_vulkan(lavapipe, [kernel.create_dispatch(module.data)])
    assert kernel.find_mismatches(buffers) == {}


def test_unaffected_instructions_are_still_folded(glsl_compiler, tools):
    source = "layout(binding = 0) buffer B { float x; }; void main() { int n = -7; x = float(max(n, 9) % 4); }"
    module = link_bytes(glsl_compiler("comp", source), tools)
    assert index_bytes(module.data).opcodes.isdisjoint((Op.ExtInst, Op.SMod))
