"""Lowers 128-bit integers to pairs of `u64`, or to `u32` if they are only the tags of 16-byte-aligned enums."""

import re
from collections.abc import Sequence
from functools import partial

from rgpu_core.compile.legalize.wide_constants import KNOWN_CONSTANT_PREFIX
from rgpu_core.compile.legalize.zombies import encode_zombie, find_zombies, parse_zombie
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Decoration, Op, get_opcode_name
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction, Module
from rgpu_core.spirv.operands import get_bit_width, get_operand_ids, get_result_id, get_result_type

# The low half and the high half.
type Pair = tuple[int, int]

# These instructions are valid for any type.
_MOVE_OPCODES = frozenset({
    Op.Load, Op.Store, Op.Phi, Op.Undef, Op.CopyObject, Op.CompositeConstruct, Op.CompositeExtract, Op.CompositeInsert,
    Op.Function, Op.FunctionParameter, Op.FunctionCall, Op.ReturnValue,
})  # fmt: skip
_CONVERSION_OPCODES = (Op.UConvert, Op.SConvert)
_SHIFT_OPCODES = (Op.ShiftLeftLogical, Op.ShiftRightLogical, Op.ShiftRightArithmetic)
# Signed comparisons are missing, because the backend's signed overflow test, which is wrong, consists of them.
_STRICT_COMPARISONS = {
    **dict.fromkeys((Op.ULessThan, Op.ULessThanEqual), Op.ULessThan),
    **dict.fromkeys((Op.UGreaterThan, Op.UGreaterThanEqual), Op.UGreaterThan),
}
# The backend miscompiles these, and the repair would not recognize the lowered code.
_ROTATE_NAME = re.compile(r"[iu]128>?::rotate_|rotate_(left|right)::<[iu]128>")


def lower_wide_integers(index: ModuleIndex) -> Module:
    wide_types = {
        type_id for type_id, item in index.globals.items() if item[0] == Op.TypeInt and get_bit_width(item) == 128
    }
    if not wide_types or any(map(_ROTATE_NAME.search, (*index.strings.values(), *index.names.values()))):
        return index.module
    return _WideIntegerLowering(index, wide_types).lower_module()


class _WideIntegerLowering:
    def __init__(self, index: ModuleIndex, wide_types: set[int]) -> None:
        self._index, self._builder, self._wide_types = index, ModuleBuilder(index), wide_types
        self._wide_values = {value for value, item in index.definitions.items() if get_result_type(item) in wide_types}
        self._constants = {
            target: int(reason.removeprefix(KNOWN_CONSTANT_PREFIX))
            for target, reason in find_zombies(index).items()
            if reason.startswith(KNOWN_CONSTANT_PREFIX)
        }
        self._code: list[Instruction] = []

    def lower_module(self) -> Module:
        sections, has_only_tags = self._builder.sections, self._has_only_tags()
        for body in sections.functions:
            self._code = []
            for instruction in body:
                if not self._is_wide_operation(instruction):
                    self._code.append(instruction)
                elif has_only_tags:
                    opcode, type_id, *operands = instruction
                    is_identity = opcode in _CONVERSION_OPCODES and get_bit_width(self._index.globals[type_id]) == 32
                    self._code.append((Op.Bitcast if is_identity else opcode, type_id, *operands))
                else:
                    self._lower_instruction(instruction)
            body[:] = self._code
        sections.annotations = [item for item in sections.annotations if parse_zombie(item)[0] not in self._constants]
        for position, declaration in enumerate(self._index.sections.globals):
            sections.globals[position] = self._lower_declaration(declaration, has_only_tags=has_only_tags)
        # A half may have been declared after the type or the constant that contains it.
        integer_types = {get_result_id(item) for item in sections.globals if item[0] == Op.TypeInt}
        sections.globals.sort(
            key=lambda item: (
                item[0] != Op.TypeInt,
                item[0] != Op.Constant or get_result_type(item) not in integer_types,
            )
        )
        return self._builder.build_module()

    def _is_wide_operation(self, instruction: Instruction) -> bool:
        if instruction[0] in _MOVE_OPCODES:
            return False
        operands = get_operand_ids(instruction, self._index.wide_selectors)
        return get_result_id(instruction) in self._wide_values or not self._wide_values.isdisjoint(operands)

    def _has_only_tags(self) -> bool:
        """Return whether every 128-bit value is a small constant that is only moved, compared or truncated."""
        index = self._index
        for instruction in index.module.instructions:
            match instruction:
                case (Op.TypeStruct, type_id, *members):
                    names = {
                        index.member_names.get((type_id, member))
                        for member, item in enumerate(members)
                        if item in self._wide_types
                    }
                    if names - {"discriminant"}:
                        return False
                case (Op.TypeArray | Op.TypeRuntimeArray, _, element, *_) if element in self._wide_types:
                    return False
                case (Op.Bitcast, type_id, _, _) if self._wide_types.intersection(
                    get_operand_ids(index.globals[type_id], ())
                ):
                    return False
                case (Op.UConvert | Op.SConvert, type_id, *_) if type_id not in self._wide_types:
                    pass
                case (opcode, *_) if opcode not in (Op.IEqual, Op.INotEqual, Op.Select, Op.ConstantComposite):
                    if opcode not in (Op.Name, Op.Decorate, Op.DecorateString) and self._is_wide_operation(instruction):
                        return False
        return all(value < 1 << 31 for value in self._constants.values())

    def _lower_declaration(self, declaration: Instruction, *, has_only_tags: bool) -> Instruction:
        result = get_result_id(declaration)
        if result in self._wide_types:
            if has_only_tags:
                return (Op.TypeInt, result, 32, 0)
            self._builder.sections.annotations += [
                (Op.MemberDecorate, result, half, Decoration.Offset, 8 * half) for half in (0, 1)
            ]
            return (Op.TypeStruct, result, self._half_type, self._half_type)
        if result not in self._constants:
            return declaration
        value, type_id = self._constants[result], get_result_type(declaration)
        if has_only_tags:
            return (Op.Constant, type_id, result, value)
        return (Op.ConstantComposite, type_id, result, self._get_constant(value), self._get_constant(value >> 64))

    @property
    def _half_type(self) -> int:
        return self._builder.declare_uint_type(64)

    def _get_constant(self, value: int) -> int:
        return self._builder.declare_global(Op.Constant, self._half_type, value & 0xFFFFFFFF, value >> 32 & 0xFFFFFFFF)

    def _emit(self, opcode: int, *operands: int, type_id: int = 0) -> int:
        result = self._builder.allocate_id()
        self._code.append((opcode, type_id or self._half_type, result, *operands))
        return result

    def _emit_test(self, opcode: int, left: int, right: int) -> int:
        return self._emit(opcode, left, right, type_id=self._builder.declare_global(Op.TypeBool))

    def _split(self, value: int) -> Pair:
        return self._emit(Op.CompositeExtract, value, 0), self._emit(Op.CompositeExtract, value, 1)

    def _lower_instruction(self, instruction: Instruction) -> None:
        opcode, type_id, result, *operands = instruction
        if type_id in self._wide_types and (pair := self._compute_pair(opcode, operands)):
            self._code.append((Op.CompositeConstruct, type_id, result, *pair))
        elif type_id not in self._wide_types and opcode in _CONVERSION_OPCODES:
            low, _ = self._split(*operands)
            self._code.append(
                (Op.Bitcast if get_bit_width(self._index.globals[type_id]) == 64 else opcode, type_id, result, low)
            )
        elif opcode in (Op.IEqual, Op.INotEqual):
            tests = map(partial(self._emit_test, opcode), *map(self._split, operands), strict=True)
            self._code.append((Op.LogicalAnd if opcode == Op.IEqual else Op.LogicalOr, type_id, result, *tests))
        elif opcode in _STRICT_COMPARISONS:
            lows, highs = zip(*map(self._split, operands), strict=True)
            tests_by_half = (self._emit_test(opcode, *lows), self._emit_test(_STRICT_COMPARISONS[opcode], *highs))
            self._code.append((Op.Select, type_id, result, self._emit_test(Op.IEqual, *highs), *tests_by_half))
        else:
            self._code.append(instruction)
            # A cast from or to an array is now one between aggregates, which a later pass translates.
            if opcode != Op.Bitcast:
                reason = f"unsupported operation on `u128` or `i128`: {get_opcode_name(opcode)}"
                self._builder.sections.annotations.append(encode_zombie(result, reason))

    def _compute_pair(self, opcode: int, operands: Sequence[int]) -> Pair | None:
        emit, zero = self._emit, self._get_constant(0)
        match opcode, operands:
            case Op.UConvert | Op.SConvert, [value]:
                # The backend selects the opcode by the destination's signedness, and Rust by the source's.
                _, _, width, is_signed = self._index.get_value_type(value)
                low = emit(Op.Bitcast if width == 64 else Op.SConvert if is_signed else Op.UConvert, value)
                return low, emit(Op.ShiftRightArithmetic, low, self._get_constant(63)) if is_signed else zero
            case Op.Bitcast, [value] if value in self._wide_values:
                return self._split(value)
            case Op.Select, [condition, left, right]:
                low, high = map(partial(emit, Op.Select, condition), self._split(left), self._split(right), strict=True)
                return low, high
            case Op.Not | Op.BitwiseAnd | Op.BitwiseOr | Op.BitwiseXor, _:
                low, high = map(partial(emit, opcode), *map(self._split, operands), strict=True)
                return low, high
            case Op.IAdd | Op.ISub, [left, right]:
                return self._add(opcode, self._split(left), self._split(right))
            case Op.SNegate, [value]:
                return self._add(Op.ISub, (zero, zero), self._split(value))
            case Op.IMul, [left, right]:
                return self._multiply(self._split(left), self._split(right))
            case _, [value, count] if opcode in _SHIFT_OPCODES and count in self._wide_values:
                return self._shift(opcode, self._split(value), self._split(count)[0])
        return None

    def _add(self, opcode: int, left: Pair, right: Pair) -> Pair:
        (left_low, left_high), (right_low, right_high), emit = left, right, self._emit
        low = emit(opcode, left_low, right_low)
        has_carry = self._emit_test(Op.ULessThan if opcode == Op.IAdd else Op.UGreaterThan, low, left_low)
        carry = emit(Op.Select, has_carry, self._get_constant(1), self._get_constant(0))
        return low, emit(opcode, emit(opcode, left_high, right_high), carry)

    def _multiply(self, left: Pair, right: Pair) -> Pair:
        (left_low, left_high), (right_low, right_high) = left, right
        add, multiply = partial(self._emit, Op.IAdd), partial(self._emit, Op.IMul)

        def split_words(value: int) -> Pair:
            low = self._emit(Op.BitwiseAnd, value, self._get_constant(0xFFFFFFFF))
            return low, self._emit(Op.ShiftRightLogical, value, self._get_constant(32))

        (a0, a1), (b0, b1) = split_words(left_low), split_words(right_low)
        _, low_carry = split_words(multiply(a0, b0))
        middle, first_carry = split_words(add(multiply(a1, b0), low_carry))
        _, second_carry = split_words(add(multiply(a0, b1), middle))
        high = add(add(multiply(a1, b1), first_carry), second_carry)
        return multiply(left_low, right_low), add(
            high, add(multiply(left_low, right_high), multiply(left_high, right_low))
        )

    def _shift(self, opcode: int, value: Pair, count: int) -> Pair:
        """`count` is below 128. `source` is the half whose bits move into the other."""
        emit, constant, is_left = self._emit, self._get_constant, opcode == Op.ShiftLeftLogical
        source, destination = value if is_left else value[::-1]
        forward, backward = (opcode, Op.ShiftRightLogical) if is_left else (Op.ShiftRightLogical, Op.ShiftLeftLogical)
        amount = emit(Op.BitwiseAnd, count, constant(63))
        # Two shifts, because one by 64 is undefined.
        carried = emit(backward, emit(backward, source, constant(1)), emit(Op.BitwiseXor, amount, constant(63)))
        shifted, merged = emit(opcode, source, amount), emit(Op.BitwiseOr, emit(forward, destination, amount), carried)
        fill = emit(opcode, source, constant(63)) if opcode == Op.ShiftRightArithmetic else constant(0)
        is_short = self._emit_test(Op.ULessThan, count, constant(64))
        source, destination = emit(Op.Select, is_short, shifted, fill), emit(Op.Select, is_short, merged, shifted)
        return (source, destination) if is_left else (destination, source)
