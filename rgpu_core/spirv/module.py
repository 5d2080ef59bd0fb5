"""The SPIR-V binary format. Parsing and serializing a module preserves it byte for byte."""

import codecs
import struct
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from rgpu_core.base.errors import InputError
from rgpu_core.base.files import MIB, read_bytes
from rgpu_core.spirv.grammar import INSTRUCTIONS, get_opcode_name
from rgpu_core.spirv.targets import Version

# The opcode at index 0, then the operand words. Parsing guarantees the required operands but allows extra words,
# so code that unpacks an instruction from a file ends the pattern with `*_`.
type Instruction = tuple[int, ...]

MAGIC = 0x07230203
HEADER_WORDS = 5
MAX_BYTES = 64 * MIB
# The limit in the SPIR-V specification.
MAX_ID_BOUND = 0x3FFFFF
MAX_INSTRUCTION_WORDS = 0xFFFF
# Memory use is proportional to the instruction count. Real code averages over four words, so reaches MAX_BYTES first.
MAX_INSTRUCTIONS = MAX_BYTES // 16


class Module(Struct, frozen=True, kw_only=True):
    # Identifies the module in messages; usually its path.
    name: str
    version: Version
    generator: int
    # Exclusive upper bound of the ids.
    bound: int
    instructions: Sequence[Instruction]
    schema: int = 0
    big_endian: bool = False

    @staticmethod
    def from_file(path: Path) -> Module:
        return Module.from_bytes(read_bytes(path, limit=MAX_BYTES), str(path))

    @staticmethod
    def from_bytes(data: bytes, name: str) -> Module:
        _validate_binary(data, name)
        big_endian = data.startswith(MAGIC.to_bytes(4, "big"))
        words = list(struct.unpack(f"{'>' if big_endian else '<'}{len(data) // 4}I", data))
        _, version, generator, bound, schema = words[:HEADER_WORDS]
        if version & 0xFFFF00FF != 0x00010000:
            raise InputError(f"{name}: the version word {version:#010x} at byte 4 is not SPIR-V 1.x")
        if not 0 < bound <= MAX_ID_BOUND:
            raise InputError(f"{name}: the id bound {bound} at byte 12 is not between 1 and {MAX_ID_BOUND}")
        return Module(
            name=name,
            version=(1, version >> 8 & 0xFF),
            generator=generator,
            bound=bound,
            instructions=_split_instructions(words, name),
            schema=schema,
            big_endian=big_endian,
        )

    def to_bytes(self) -> bytes:
        major, minor = self.version
        words = [MAGIC, major << 16 | minor << 8, self.generator, self.bound, self.schema]
        start = HEADER_WORDS
        for instruction in self.instructions:
            word_count = len(instruction)
            if word_count > MAX_INSTRUCTION_WORDS:
                opcode_name = get_opcode_name(instruction[0])
                raise InputError(f"{self.name}: {opcode_name} would be {word_count} words, over the limit of 65535")
            words += instruction
            words[start] |= word_count << 16
            start += word_count
        try:
            return struct.pack(f"{'>' if self.big_endian else '<'}{len(words)}I", *words)
        except struct.error:
            raise InputError(f"{self.name}: an operand of the result, such as an offset, is over 32 bits") from None

    def replace_instructions(
        self, instructions: Sequence[Instruction], *, bound: int | None = None, version: Version | None = None
    ) -> Module:
        """Return a copy with `instructions`. The copy is little-endian, as Vulkan hosts expect."""
        bound, version = bound or self.bound, version or self.version
        return replace(self, instructions=instructions, bound=bound, version=version, big_endian=False)

    @property
    def byte_size(self) -> int:
        return 4 * HEADER_WORDS + compute_byte_size(self.instructions)


def compute_byte_size(instructions: Iterable[Instruction]) -> int:
    return 4 * sum(map(len, instructions))


def _validate_binary(data: bytes, name: str) -> None:
    """Raise InputError unless `data` has the size and magic number of a module."""
    if not data:
        raise InputError(f"{name}: the file is empty, not a SPIR-V module")
    if len(data) > MAX_BYTES:
        raise InputError(f"{name}: {len(data)} bytes is over the limit of {MAX_BYTES // MIB} MiB")
    if data[:4] not in (MAGIC.to_bytes(4, "little"), MAGIC.to_bytes(4, "big")):
        is_text = data[:64].removeprefix(codecs.BOM_UTF8).isascii() and b"\0" not in data[:64]
        hint = "this is text; compile or assemble it to a binary .spv file first" if is_text else None
        cause = f"it starts with the bytes {data[:4].hex(' ')}, not with 03 02 23 07"
        raise InputError(f"{name}: not a SPIR-V module: {cause}", hint=hint)
    if len(data) % 4 or len(data) < 4 * HEADER_WORDS:
        raise InputError(f"{name}: the module is truncated at byte {len(data)}, inside a word or the header")


@cache
def _get_min_word_count(opcode: int) -> int:
    kinds = INSTRUCTIONS[opcode].operands.split() if opcode in INSTRUCTIONS else []
    return 1 + sum(not kind.endswith(("?", "*")) for kind in kinds)


def _split_instructions(words: list[int], name: str) -> list[Instruction]:
    instructions: list[Instruction] = []
    validated_first_words: set[int] = set()
    start, word_count = HEADER_WORDS, len(words)
    for _ in range(MAX_INSTRUCTIONS):
        if start == word_count:
            break
        first_word = words[start]
        opcode = words[start] = first_word & 0xFFFF
        end = start + (first_word >> 16)
        if first_word not in validated_first_words:
            if end - start < _get_min_word_count(opcode):
                cause = f"has {end - start} words and needs at least {_get_min_word_count(opcode)}"
                raise InputError(f"{name}: {get_opcode_name(opcode)} at byte {4 * start} {cause}")
            validated_first_words.add(first_word)
        if end > word_count:
            raise InputError(f"{name}: the module is truncated inside {get_opcode_name(opcode)} at byte {4 * start}")
        instructions.append(tuple(words[start:end]))
        start = end
    if start < word_count:
        raise InputError(f"{name}: the module has more than {MAX_INSTRUCTIONS} instructions")
    return instructions
