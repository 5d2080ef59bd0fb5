"""Recovers the values of 128-bit constants, which the backend replaces with OpUndef.

The backend gives equal constants of one crate the same id. The crate is therefore compiled again with probe functions
that return known values, and each probe identifies the id of its value.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator

from rgpu_core.compile.legalize.zombies import encode_zombie, parse_zombie
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from rgpu_core.workspace.tokens import iter_tokens

# Followed by the value. The linker keeps two constants apart only if their errors differ.
KNOWN_CONSTANT_PREFIX = "unsupported `u128` constant "
_PROBE_NAME = re.compile(r"::rgpu_probe_[iu]128_(\d+)$")
_INTEGER_LITERAL = re.compile(r"(0x[0-9a-fA-F_]+|0o[0-7_]+|0b[01_]+|[0-9][0-9_]*)(?:[iu](?:8|16|32|64|128|size))?")
_MODULUS = 1 << 128
MAX_LITERAL_COUNT = 1024


def generate_probe_source(sources: Iterable[str], *, include_signed: bool) -> str:
    """Probe enum tags, shift counts, powers of two, masks, the largest literals in `sources`, and complements."""
    literals = sorted({value for source in sources for value in _iterate_literals(source)})[-MAX_LITERAL_COUNT:]
    values = {*range(128), *literals, *((1 << bit_count) - mask for bit_count in range(129) for mask in (0, 1))} - {
        _MODULUS
    }
    values |= {~value % _MODULUS for value in (*literals, *((1 << bit_count) - 1 for bit_count in range(128)))}
    probes = {f"u128_{value}() -> ::core::primitive::u128": value for value in sorted(values)}
    for value in sorted(values | {-value % _MODULUS for value in values}) if include_signed else ():
        probes[f"i128_{value}() -> ::core::primitive::i128"] = value - (value >> 127) * _MODULUS
    return "".join(f"\npub fn rgpu_probe_{signature} {{ {value} }}" for signature, value in probes.items())


def _iterate_literals(source: str) -> Iterator[int]:
    for token in iter_tokens(source):
        if token.kind == "number" and (literal := _INTEGER_LITERAL.fullmatch(token.text)):
            digits = literal[1].replace("_", "")
            with contextlib.suppress(ValueError):
                if (value := int(digits, 10 if digits.isdecimal() else 0)) < _MODULUS:
                    yield value


def label_wide_constants(data: bytes) -> bytes:
    """Put the value into the error of each constant that a probe returns."""
    index = ModuleIndex(Module.from_bytes(data, "object"))
    builder, values = ModuleBuilder(index), dict[int, str]()
    for function in index.functions.values():
        if name := _PROBE_NAME.search(index.names.get(function.id, "")):
            values |= {operands[0]: name[1] for opcode, *operands in function.instructions if opcode == Op.ReturnValue}
    for position, annotation in enumerate(index.sections.annotations):
        target, _ = parse_zombie(annotation)
        if target in values:
            builder.sections.annotations[position] = encode_zombie(target, KNOWN_CONSTANT_PREFIX + values[target])
    return builder.build_module().to_bytes()
