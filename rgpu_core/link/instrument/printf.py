"""Formats the arguments of a `DebugPrintf` instruction from the words that a shader recorded."""

import math
import re
import struct
from array import array
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Literal

from msgspec import Struct

# C's syntax with GLSL's additions: `v3` for a vector, and `ul` as a spelling of `lu`.
SPECIFIER_PATTERN = re.compile(r"%(?:%|([-+ #0]*\d{0,3}(?:\.\d{0,2})?)(?:v[234])?l?(ul|[diuoxXaAeEfFgG]))")
_FLOAT_CONVERSIONS = "aAeEfFgG"
_MAX_F32_DIGITS = 9

type Scalar = int | float


class ArgumentType(Struct, frozen=True):
    """A scalar or a vector. A component of up to 32 bits is recorded as one word, and a wider one as two."""

    kind: Literal["unsigned", "signed", "float"]
    is_wide: bool = False
    component_count: int = 1

    @property
    def word_count(self) -> int:
        return self.component_count * (2 if self.is_wide else 1)


def format_message(template: str, types: Sequence[ArgumentType], data: bytes, *, is_rust: bool) -> str:
    """Substitute the arguments in `data` into `template`. With `is_rust`, `%f` stands for Rust's `{}`."""
    arguments = _decode_arguments(types, data)

    def format_specifier(match: re.Match[str]) -> str:
        flags, conversion = match.groups()
        if conversion is None:
            return "%"
        if (components := next(arguments, None)) is None:
            return match[0]
        if is_rust and conversion == "f":
            return ", ".join(map(_format_rust_float, components))
        return ", ".join(_format_scalar(component, flags, conversion[0]) for component in components)

    return SPECIFIER_PATTERN.sub(format_specifier, template)


def _decode_arguments(types: Sequence[ArgumentType], data: bytes) -> Iterator[tuple[Scalar, ...]]:
    offset = 0
    for argument_type in types:
        code = {"unsigned": "IQ", "signed": "iq", "float": "fd"}[argument_type.kind][argument_type.is_wide]
        yield struct.unpack_from(f"<{argument_type.component_count}{code}", data, offset)
        offset += 4 * argument_type.word_count


def _format_scalar(value: Scalar, flags: str, conversion: str) -> str:
    if isinstance(value, float) and conversion not in _FLOAT_CONVERSIONS:
        conversion = "f"
    if conversion in "aA":
        text = re.sub(r"\.?0*p", "p", float(value).hex())
        return text.upper() if conversion == "A" else text
    if conversion in "uoxX" and value < 0:
        value = int(value) % (1 << (32 if value >= -(1 << 31) else 64))
    return f"%{flags}{conversion}" % value


def _format_rust_float(value: Scalar) -> str:
    """Format the `f32` `value` with the fewest digits that identify it, as Rust's `Display` does."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else str(value)
    candidates = (f"{value:.{digit_count}e}" for digit_count in range(_MAX_F32_DIGITS))
    text = next((text for text in candidates if _round_to_f32(float(text)) == value), repr(value))
    return format(Decimal(text), "f")


def _round_to_f32(value: float) -> float:
    return array("f", [value])[0]
