"""Repairs signed remainders, and the signed overflow test of the overflowing, checked and strict methods."""

from collections.abc import Sequence

from rgpu_core.link.repair.patch import Patch, RepairContext
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Instruction

# The method, its opcode, the emitted comparison of the result with the left operand, and the correct comparison.
_OVERFLOW_TESTS = (
    ("overflowing_add", Op.IAdd, Op.SGreaterThan, Op.SGreaterThanEqual),
    ("overflowing_sub", Op.ISub, Op.SLessThan, Op.SLessThanEqual),
)


def repair_remainder(context: RepairContext, remainder: Instruction) -> Patch | None:
    """Replace `a % b` with `a - a / b * b`: without `maintenance8`, OpSRem is undefined for a negative operand."""
    _, result_type, result, dividend, divisor = remainder
    if not (integer := context.get_integer_type(result)):
        return None
    code: list[Instruction] = []
    quotient = context.append_instruction(code, Op.SDiv, result_type, dividend, divisor)
    product = context.append_instruction(code, Op.IMul, result_type, quotient, divisor)
    return Patch(f"{integer} % {integer}", {result: [*code, (Op.ISub, result_type, result, dividend, product)]})


def repair_overflow(context: RepairContext, equality: Instruction) -> Patch | None:
    """Match `(right < 0) == (left + right > left)`, which incorrectly reports an overflow if `right` is 0."""
    _, bool_type, _, sign_test, comparison = equality
    for method, opcode, emitted_opcode, correct_opcode in _OVERFLOW_TESTS:
        if compared_ids := context.get_operands(comparison, emitted_opcode):
            result, compared_operand = compared_ids
            match context.get_operands(result, opcode):
                case [left, right] if left == compared_operand and _is_sign_test(context, sign_test, right):
                    code = [(correct_opcode, bool_type, comparison, result, left)]
                    return Patch(f"{context.get_integer_type(right)}::{method}", {comparison: code})
    return None


def _is_sign_test(context: RepairContext, test: int, value: int) -> bool:
    """The backend folds the test for a literal `value`, and 0 is the only literal that triggers the bug."""
    match context.get_operands(test, Op.SLessThan):
        case [left, right]:
            return left == value and context.index.get_constant_bits(right) == 0
    return context.index.get_constant_bits(test) == 0 and context.index.get_constant_bits(value) == 0


def is_checked_operator_end(body: Sequence[Instruction], position: int) -> bool:
    """With overflow checks, `+` or `-` compiles to the operation and its comparisons, with no OpLine between them."""
    # OpSLessThan is skipped: it is both the sign test, which may be folded, and the comparison for a subtraction.
    window = body[max(position - 3, 0) : position + 1]
    match [instruction[0] for instruction in window if instruction[0] != Op.SLessThan]:
        case [*_, Op.IAdd, Op.SGreaterThan, Op.LogicalEqual] | [*_, Op.ISub, Op.LogicalEqual]:
            return True
    return False
