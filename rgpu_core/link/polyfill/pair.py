"""A 64-bit integer as two words. No operation branches, so control flow and uniformity are preserved."""

from rgpu_core.link.polyfill.emitter import InstructionEmitter
from rgpu_core.link.polyfill.number import Condition, Integer, Word
from rgpu_core.spirv.grammar import Op

_DIGIT_MASK = 0xFFFF


class WordPair(Integer):
    bits = 64

    def __init__(self, low: Word, high: Word) -> None:
        self.emitter = low.emitter
        self.low = low
        self.high = high

    @staticmethod
    def from_constant(emitter: InstructionEmitter, value: int) -> WordPair:
        return WordPair(Word.from_constant(emitter, value), Word.from_constant(emitter, value >> 32))

    @staticmethod
    def from_vector(emitter: InstructionEmitter, vector: int, first_lane: int = 0) -> WordPair:
        lanes = (first_lane, first_lane + 1)
        return WordPair(*(Word.from_instruction(emitter, Op.CompositeExtract, vector, lane) for lane in lanes))

    @staticmethod
    def from_word(word: Word, *, signed: bool = False) -> WordPair:
        return WordPair(word, word.shift_right_signed(31) if signed else word.coerce(0))

    def to_vector(self) -> int:
        return self.emitter.emit(Op.CompositeConstruct, self.emitter.uvec2_type, self.low.id, self.high.id)

    @property
    def words(self) -> tuple[Word, ...]:
        return self.low, self.high

    def coerce(self, value: WordPair | int) -> WordPair:
        return WordPair.from_constant(self.emitter, value) if isinstance(value, int) else value

    def select(self, condition: Condition, otherwise: WordPair | int) -> WordPair:
        otherwise = self.coerce(otherwise)
        return WordPair(self.low.select(condition, otherwise.low), self.high.select(condition, otherwise.high))

    def __add__(self, other: WordPair | int) -> WordPair:
        other = self.coerce(other)
        if self.emitter.wide_instructions:
            low, carry = _emit_two_word_operation(Op.IAddCarry, self.low, other.low)
        else:
            low = self.low + other.low
            carry = low.compare_less(other.low).to_word()
        return WordPair(low, self.high + other.high + carry)

    def __sub__(self, other: WordPair | int) -> WordPair:
        other = self.coerce(other)
        if self.emitter.wide_instructions:
            low, borrow = _emit_two_word_operation(Op.ISubBorrow, self.low, other.low)
        else:
            low, borrow = self.low - other.low, self.low.compare_less(other.low).to_word()
        return WordPair(low, self.high - other.high - borrow)

    def __mul__(self, other: WordPair | int) -> WordPair:
        other = self.coerce(other)
        low, high = _multiply_words_wide(self.low, other.low)
        return WordPair(low, high + self.low * other.high + self.high * other.low)

    def multiply_high(self, other: WordPair) -> WordPair:
        """Return the upper 64 bits of the unsigned product."""

        def multiply_words(left: Word, right: Word) -> WordPair:
            return WordPair(*_multiply_words_wide(left, right))

        first_sum = multiply_words(self.high, other.low) + WordPair.from_word(multiply_words(self.low, other.low).high)
        second_sum = multiply_words(self.low, other.high) + WordPair.from_word(first_sum.low)
        high_product = multiply_words(self.high, other.high)
        return high_product + WordPair.from_word(first_sum.high) + WordPair.from_word(second_sum.high)

    def __and__(self, other: WordPair | int) -> WordPair:
        other = self.coerce(other)
        return WordPair(self.low & other.low, self.high & other.high)

    def __or__(self, other: WordPair | int) -> WordPair:
        other = self.coerce(other)
        return WordPair(self.low | other.low, self.high | other.high)

    def __xor__(self, other: WordPair | int) -> WordPair:
        other = self.coerce(other)
        return WordPair(self.low ^ other.low, self.high ^ other.high)

    def __lshift__(self, count: Word | int) -> WordPair:
        count, zero = self.low.coerce(count), self.low.coerce(0)
        if count.constant is not None:
            shift = count.constant & 31
            if count.constant & 32:
                return WordPair(zero, self.low << shift)
            return WordPair(self.low << shift, self.high << shift | self.low >> 32 - shift) if shift else self
        word_shift = count & 31
        low = self.low << word_shift
        # Two shifts, because shifting a word by 32 is undefined.
        high = self.high << word_shift | self.low >> 1 >> (word_shift ^ 31)
        return WordPair(low, high).select((count & 32).compare_equal(0), WordPair(zero, low))

    def __rshift__(self, count: Word | int) -> WordPair:
        return self._shift_right(self.low.coerce(count), signed=False)

    def shift_right_signed(self, count: Word | int) -> WordPair:
        return self._shift_right(self.low.coerce(count), signed=True)

    def _shift_right(self, count: Word, *, signed: bool) -> WordPair:
        shift_high = self.high.shift_right_signed if signed else self.high.__rshift__
        if count.constant is not None:
            shift = count.constant & 31
            if count.constant & 32:
                return WordPair.from_word(shift_high(shift), signed=signed)
            return WordPair(self.low >> shift | self.high << 32 - shift, shift_high(shift)) if shift else self
        word_shift = count & 31
        high = shift_high(word_shift)
        low = self.low >> word_shift | self.high << 1 << (word_shift ^ 31)
        return WordPair(low, high).select((count & 32).compare_equal(0), WordPair.from_word(high, signed=signed))

    def compute_divmod(self, divisor: WordPair) -> tuple[WordPair, WordPair]:
        emitter = self.emitter
        uvec4 = emitter.declare_vector_type(emitter.uint_type, 4)

        def emit_body(left: int, right: int) -> int:
            results = _divide_pairs(WordPair.from_vector(emitter, left), WordPair.from_vector(emitter, right))
            return emitter.emit(Op.CompositeConstruct, uvec4, *(word.id for pair in results for word in pair.words))

        result = emitter.call_helper("divide", uvec4, emit_body, self.to_vector(), divisor.to_vector())
        return WordPair.from_vector(emitter, result), WordPair.from_vector(emitter, result, 2)

    def compare_equal(self, other: WordPair | int) -> Condition:
        other = self.coerce(other)
        return self.low.compare_equal(other.low) & self.high.compare_equal(other.high)

    def compare_less(self, other: WordPair | int, *, signed: bool = False) -> Condition:
        other = self.coerce(other)
        is_high_less = self.high.compare_less(other.high, signed=signed)
        return is_high_less | self.high.compare_equal(other.high) & self.low.compare_less(other.low)

    def reverse_bits(self) -> WordPair:
        return WordPair(self.high.reverse_bits(), self.low.reverse_bits())

    def count_ones(self) -> Word:
        return self.low.count_ones() + self.high.count_ones()

    def find_msb(self) -> Word:
        return self.low.find_msb().select(self.high.compare_equal(0), self.high.find_msb() + 32)

    def find_lsb(self) -> Word:
        # If the high word is zero, its index is -1, which the `|` preserves.
        return (self.high.find_lsb() | 32).select(self.low.compare_equal(0), self.low.find_lsb())


def _divide_pairs(dividend: WordPair, divisor: WordPair) -> tuple[WordPair, WordPair]:
    """Return the quotient and the remainder, with a single long division for both divisor sizes.

    For a 32-bit divisor, a word division gives the quotient's high word and the long division its low word. For a wider
    divisor the quotient fits in a word, and dividing by the divisor's top 32 bits overestimates it by at most 1.
    """
    is_short = divisor.high.compare_equal(0)
    # Division by zero is undefined behavior even if the result is discarded.
    short_divisor = divisor.low.select_max(1)
    high, high_remainder = dividend.high.compute_divmod(short_divisor)
    shift = (divisor.high | 1).find_msb()
    divisor_top = (divisor >> shift + 1).low
    # The dividend is halved so that the long division cannot overflow.
    numerator = WordPair(dividend.low, high_remainder).select(is_short, dividend >> 1)
    low = _divide_double_word(numerator.high, numerator.low, short_divisor.select(is_short, divisor_top))
    estimate = (low >> shift).select_max(1) - 1
    quotient = WordPair(low, high).select(is_short, WordPair.from_word(estimate))
    remainder = dividend - quotient * divisor
    is_exact = remainder.compare_less(divisor)
    corrected_quotient = WordPair(quotient.low + (~is_exact).to_word(), quotient.high)
    return corrected_quotient, remainder.select(is_exact, remainder - divisor)


def _emit_two_word_operation(opcode: int, left: Word, right: Word) -> tuple[Word, Word]:
    emitter = left.emitter
    result = emitter.emit(opcode, emitter.word_pair_type, left.id, right.id)
    pair = WordPair.from_vector(emitter, result)
    return pair.low, pair.high


def _multiply_words_wide(a: Word, b: Word) -> tuple[Word, Word]:
    """Return the low and the high word of the product.

    With 16-bit digits, `a * b = (a1*b1 << 32) + (middle << 16) + a0*b0`, where `middle = a1*b0 + a0*b1`. The low word
    comes from a plain multiplication and determines the carry, so `a0*b0` is never needed:
    `high = a1*b1 + (middle + 0xFFFF - (low >> 16) >> 16)`.
    """
    if a.emitter.wide_instructions:
        return _emit_two_word_operation(Op.UMulExtended, a, b)
    if a.constant is not None:
        a, b = b, a
    low, a1 = a * b, a >> 16
    if b.constant is not None:
        return low, _multiply_high_by_constant(a, a1, b.constant, low)
    b1 = b >> 16
    # `middle` has 33 bits, so its terms are added separately.
    first_partial_sum = a1 * (b & _DIGIT_MASK) + (~low >> 16)
    second_partial_sum = (a & _DIGIT_MASK) * b1 + (first_partial_sum & _DIGIT_MASK)
    return low, a1 * b1 + (first_partial_sum >> 16) + (second_partial_sum >> 16)


def _multiply_high_by_constant(a: Word, a1: Word, b: int, low: Word) -> Word:
    """Fast path for hashes: either `b` or `2**32 - b` has digits small enough that `middle` fits in a word."""

    def compute_middle_term(factor: int) -> Word:
        """`a0` is `a - (a1 << 16)`, so it needs no mask."""
        return a * (factor >> 16) + a1 * ((factor & _DIGIT_MASK) - (factor >> 16 << 16)) + _DIGIT_MASK

    if (b >> 16) + (b & _DIGIT_MASK) <= 1 << 16:
        return a1 * (b >> 16) + (compute_middle_term(b) - (low >> 16) >> 16)
    complement = (1 << 32) - b
    return a + a1 * -(complement >> 16) - (compute_middle_term(complement) + (low >> 16) >> 16)


def _divide_double_word(high: Word, low: Word, divisor: Word) -> Word:
    """Return `(high << 32 | low) // divisor`, where `high < divisor`: Knuth's algorithm D with 16-bit digits."""
    msb_index = divisor.find_msb()
    shift = msb_index ^ 31
    divisor = divisor << shift
    remainder, low = high << shift | low >> 1 >> msb_index, low << shift
    divisor1, divisor0 = divisor >> 16, divisor & _DIGIT_MASK

    def compute_digit(remainder: Word, next_digit: Word) -> Word:
        """The estimate from the divisor's top digit exceeds the true digit by at most 2."""
        estimate, partial_remainder = remainder.compute_divmod(divisor1)
        product, partial_dividend = estimate * divisor0, partial_remainder << 16 | next_digit
        excess = divisor.compare_less(product - partial_dividend).to_word() + 1
        return estimate - excess.select(partial_dividend.compare_less(product), 0)

    high_digit = compute_digit(remainder, low >> 16)
    remainder = (remainder << 16 | low >> 16) - high_digit * divisor
    return high_digit << 16 | compute_digit(remainder, low & _DIGIT_MASK)
