"""Symbolic integers whose operators emit SPIR-V. As in SPIR-V, signedness belongs to the operation, not the value."""

import operator
from collections.abc import Callable
from typing import ClassVar, Protocol, Self

from rgpu_core.link.polyfill.emitter import InstructionEmitter
from rgpu_core.spirv.grammar import Glsl, Op

WORD_MASK = 0xFFFFFFFF
_FOLDABLE_OPERATORS: dict[int, Callable[[int, int], int]] = {
    Op.IAdd: operator.add,
    Op.ISub: operator.sub,
    Op.IMul: operator.mul,
    Op.BitwiseAnd: operator.and_,
    Op.BitwiseOr: operator.or_,
    Op.BitwiseXor: operator.xor,
    Op.ShiftLeftLogical: operator.lshift,
    Op.ShiftRightLogical: operator.rshift,
}


class Condition:
    """A symbolic boolean. With OpCopyObject, it wraps an existing id and emits nothing."""

    def __init__(self, emitter: InstructionEmitter, opcode: int, *operands: int) -> None:
        self.emitter = emitter
        self.id = operands[0] if opcode == Op.CopyObject else emitter.emit(opcode, emitter.bool_type, *operands)

    def __and__(self, other: Condition) -> Condition:
        return Condition(self.emitter, Op.LogicalAnd, self.id, other.id)

    def __or__(self, other: Condition) -> Condition:
        return Condition(self.emitter, Op.LogicalOr, self.id, other.id)

    def __xor__(self, other: Condition) -> Condition:
        return Condition(self.emitter, Op.LogicalNotEqual, self.id, other.id)

    def __invert__(self) -> Condition:
        return Condition(self.emitter, Op.LogicalNot, self.id)

    def to_word(self) -> Word:
        return Word.from_constant(self.emitter, 1).select(self, 0)


class Integer(Protocol):
    """The primitive operations and those derived from them at any width."""

    bits: ClassVar[int]
    emitter: InstructionEmitter

    @property
    def words(self) -> tuple[Word, ...]:
        """The 32-bit words, least significant first."""

    def coerce(self, value: Self | int) -> Self: ...
    def select(self, condition: Condition, otherwise: Self | int) -> Self: ...
    def __add__(self, other: Self | int) -> Self: ...
    def __sub__(self, other: Self | int) -> Self: ...
    def __mul__(self, other: Self | int) -> Self: ...
    def __and__(self, other: Self | int) -> Self: ...
    def __or__(self, other: Self | int) -> Self: ...
    def __xor__(self, other: Self | int) -> Self: ...
    def __lshift__(self, count: Word | int) -> Self: ...
    def __rshift__(self, count: Word | int) -> Self: ...
    def shift_right_signed(self, count: Word | int) -> Self: ...
    def compute_divmod(self, divisor: Self) -> tuple[Self, Self]: ...
    def compare_equal(self, other: Self | int) -> Condition: ...
    def compare_less(self, other: Self | int, *, signed: bool = False) -> Condition: ...
    def reverse_bits(self) -> Self: ...
    def count_ones(self) -> Word: ...
    def find_msb(self) -> Word: ...
    def find_lsb(self) -> Word: ...

    def __invert__(self) -> Self:
        return self ^ -1

    def __neg__(self) -> Self:
        return self.coerce(0) - self

    def is_negative(self) -> Condition:
        return self.words[-1].compare_less(0, signed=True)

    def negate_if(self, condition: Condition) -> Self:
        return (-self).select(condition, self)

    def __abs__(self) -> Self:
        return self.negate_if(self.is_negative())

    def select_min(self, other: Self | int, *, signed: bool = False) -> Self:
        return self.select(self.compare_less(other, signed=signed), other)

    def select_max(self, other: Self | int, *, signed: bool = False) -> Self:
        return self.coerce(other).select(self.compare_less(other, signed=signed), self)

    def divide_signed(self, divisor: Self) -> tuple[Self, Self]:
        """Truncate toward zero. Vulkan leaves OpSRem undefined for negative operands, so this divides magnitudes."""
        negative, negative_divisor = self.is_negative(), divisor.is_negative()
        quotient, remainder = self.negate_if(negative).compute_divmod(divisor.negate_if(negative_divisor))
        return quotient.negate_if(negative ^ negative_divisor), remainder.negate_if(negative)


class Word(Integer):
    """A 32-bit integer. A constant is declared only when an instruction uses its id."""

    bits = 32

    def __init__(self, emitter: InstructionEmitter, value_id: int, constant: int | None = None) -> None:
        self.emitter = emitter
        self._id = value_id
        self.constant = constant

    @staticmethod
    def from_constant(emitter: InstructionEmitter, value: int) -> Word:
        return Word(emitter, 0, value & WORD_MASK)

    @staticmethod
    def from_instruction(emitter: InstructionEmitter, opcode: int, *operands: int) -> Word:
        return Word(emitter, emitter.emit(opcode, emitter.uint_type, *operands))

    @property
    def id(self) -> int:
        return self._id if self.constant is None else self.emitter.declare_constant(self.constant)

    def to_signed_id(self) -> int:
        """Return an id of signed type, because wgpu derives signedness from operand types and ignores the opcode."""
        if self.constant is not None:
            return self.emitter.builder.declare_global(Op.Constant, self.emitter.sint_type, self.constant)
        return self.emitter.emit(Op.Bitcast, self.emitter.sint_type, self._id)

    @property
    def words(self) -> tuple[Word, ...]:
        return (self,)

    def coerce(self, value: Word | int) -> Word:
        return Word(self.emitter, 0, value & WORD_MASK) if isinstance(value, int) else value

    def select(self, condition: Condition, otherwise: Word | int) -> Word:
        return Word.from_instruction(self.emitter, Op.Select, condition.id, self.id, self.coerce(otherwise).id)

    def _emit_binary(self, opcode: int, other: Word | int, identity: int | None = None) -> Word:
        other = self.coerce(other)
        if identity is not None and other.constant == identity:
            return self
        if self.constant is not None and other.constant is not None and opcode in _FOLDABLE_OPERATORS:
            return self.coerce(_FOLDABLE_OPERATORS[opcode](self.constant, other.constant))
        return Word.from_instruction(self.emitter, opcode, self.id, other.id)

    def __add__(self, other: Word | int) -> Word:
        return self._emit_binary(Op.IAdd, other, 0)

    def __sub__(self, other: Word | int) -> Word:
        return self._emit_binary(Op.ISub, other, 0)

    def __mul__(self, other: Word | int) -> Word:
        return (
            self.coerce(0)
            if 0 in (self.constant, self.coerce(other).constant)
            else self._emit_binary(Op.IMul, other, 1)
        )

    def __floordiv__(self, other: Word) -> Word:
        return self._emit_binary(Op.UDiv, other, 1)

    def __and__(self, other: Word | int) -> Word:
        return self._emit_binary(Op.BitwiseAnd, other, WORD_MASK)

    def __or__(self, other: Word | int) -> Word:
        return self.coerce(other) if self.constant == 0 else self._emit_binary(Op.BitwiseOr, other, 0)

    def __xor__(self, other: Word | int) -> Word:
        return self._emit_binary(Op.BitwiseXor, other, 0)

    def _mask_shift_count(self, count: Word | int) -> Word:
        """WGSL rejects a constant shift count of 32 or more, even if the result is unused."""
        count = self.coerce(count)
        return count if count.constant is None else self.coerce(count.constant & 31)

    def __lshift__(self, count: Word | int) -> Word:
        return self._emit_binary(Op.ShiftLeftLogical, self._mask_shift_count(count), 0)

    def __rshift__(self, count: Word | int) -> Word:
        return self._emit_binary(Op.ShiftRightLogical, self._mask_shift_count(count), 0)

    def shift_right_signed(self, count: Word | int) -> Word:
        emit, sint_type = self.emitter.emit, self.emitter.sint_type
        shifted_id = emit(Op.ShiftRightArithmetic, sint_type, self.to_signed_id(), self._mask_shift_count(count).id)
        return Word.from_instruction(self.emitter, Op.Bitcast, shifted_id)

    def extend_bits(self, width: int, *, signed: bool) -> Word:
        """Sign-extend or zero-extend the low `width` bits."""
        if self.constant is not None:
            return self.coerce(extend_literal(self.constant, width, signed=signed))
        if signed and width < 32:
            return (self << 32 - width).shift_right_signed(32 - width)
        return self & (1 << width) - 1

    def compute_divmod(self, divisor: Word) -> tuple[Word, Word]:
        quotient = self // divisor
        return quotient, self - quotient * divisor

    def compare_equal(self, other: Word | int) -> Condition:
        return Condition(self.emitter, Op.IEqual, self.id, self.coerce(other).id)

    def compare_less(self, other: Word | int, *, signed: bool = False) -> Condition:
        if signed:
            return Condition(self.emitter, Op.SLessThan, self.to_signed_id(), self.coerce(other).to_signed_id())
        return Condition(self.emitter, Op.ULessThan, self.id, self.coerce(other).id)

    def reverse_bits(self) -> Word:
        return Word.from_instruction(self.emitter, Op.BitReverse, self.id)

    def count_ones(self) -> Word:
        return Word.from_instruction(self.emitter, Op.BitCount, self.id)

    def find_msb(self) -> Word:
        """Return the bit index, or -1 if no bit is set."""
        return Word.from_instruction(self.emitter, Op.ExtInst, self.emitter.glsl_import, Glsl.FindUMsb, self.id)

    def find_lsb(self) -> Word:
        """Return the bit index, or -1 if no bit is set."""
        return Word.from_instruction(self.emitter, Op.ExtInst, self.emitter.glsl_import, Glsl.FindILsb, self.id)


def extend_literal(bits: int, width: int, *, signed: bool) -> int:
    """Apply `Word.extend_bits` to a literal."""
    bits &= (1 << width) - 1
    return (bits - (bits >> width - 1 << width) if signed else bits) & WORD_MASK
