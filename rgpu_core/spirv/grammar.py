"""The Khronos grammar: opcodes and enumerants, their operands, and the capabilities and extensions that enable them."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from rgpu_core.spirv.generated.enums import *  # noqa: F403
from rgpu_core.spirv.targets import Version


class GrammarEntry(Struct, frozen=True, array_like=True, gc=False):
    """An opcode, named without the `Op` prefix, or an enumerant of an operand kind."""

    name: str
    value: int
    # Space-separated operand kinds. The suffix `?` means optional, and `*` means repeated.
    operands: str = ""
    # The first version that includes it. None if it always requires an extension.
    version: Version | None = (1, 0)
    # Any of these enables it. For a capability, the capabilities that it implies.
    capabilities: tuple[str, ...] = ()
    # Below `version`, any of these enables it.
    extensions: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    last_version: Version | None = None


class _GrammarTables(Struct):
    instructions: list[GrammarEntry]
    glsl: list[GrammarEntry]
    kinds: dict[str, list[GrammarEntry]]
    masks: frozenset[str]
    extensions: tuple[str, ...]


_tables = msgspec.json.decode((Path(__file__).parent / "generated" / "grammar.json").read_bytes(), type=_GrammarTables)

INSTRUCTIONS = {entry.value: entry for entry in _tables.instructions}
GLSL_INSTRUCTIONS = {entry.value: entry for entry in _tables.glsl}
# Maps an operand kind, such as "StorageClass", to its enumerants by value.
OPERAND_KINDS = {kind: {entry.value: entry for entry in entries} for kind, entries in _tables.kinds.items()}
# The operand kinds whose enumerants are bit flags.
MASK_KINDS = _tables.masks
EXTENSIONS = _tables.extensions
# Keyed by name and by alias.
CAPABILITIES = {name: entry for entry in _tables.kinds["Capability"] for name in (entry.name, *entry.aliases)}

OPCODES_WITH_RESULT_TYPE = frozenset(entry.value for entry in _tables.instructions if entry.operands.startswith("Type"))
# The word index of the result id, for each opcode that has a result.
RESULT_POSITION = {
    entry.value: 2 if entry.value in OPCODES_WITH_RESULT_TYPE else 1
    for entry in _tables.instructions
    if "Result" in entry.operands
}
ATOMIC_OPCODES = frozenset(
    entry.value for entry in _tables.instructions if entry.name.startswith("Atomic") and "Flag" not in entry.name
)
ACCESS_CHAIN_OPCODES = (Op.AccessChain, Op.InBoundsAccessChain)  # noqa: F405
EXT_INST_OPCODES = (Op.ExtInst, Op.ExtInstWithForwardRefsKHR)  # noqa: F405


def get_opcode_name(opcode: int) -> str:
    entry = INSTRUCTIONS.get(opcode)
    return f"Op{entry.name}" if entry else f"OpUnknown({opcode})"


def get_enumerant_name(kind: str, value: int) -> str:
    """Return the name of `value`, such as "StorageBuffer" for ("StorageClass", 12), or its number if it is unknown."""
    table = OPERAND_KINDS[kind]
    if kind in MASK_KINDS and value:
        return "|".join(table[bit].name if bit in table else str(bit) for bit in iterate_set_bits(value))
    return table[value].name if value in table else str(value)


def iterate_set_bits(mask: int) -> Iterator[int]:
    """Yield the set bits of `mask`, lowest first, which is the order of their operands."""
    while mask:
        bit = mask & -mask
        yield bit
        mask ^= bit


def get_enumerants(kind: str, value: int) -> list[GrammarEntry]:
    """Return the entry for `value`, or for each set bit if `kind` is a mask. Unknown values are omitted."""
    table = OPERAND_KINDS[kind]
    return [table[key] for key in (iterate_set_bits(value) if kind in MASK_KINDS else (value,)) if key in table]


def expand_implied_capabilities(names: Iterable[str]) -> frozenset[str]:
    """Return `names` and every capability that they imply, transitively."""
    closure: set[str] = set()
    pending_names = set(names)
    while pending_names:
        closure |= pending_names
        pending_names = {*CAPABILITIES[name].capabilities for name in pending_names if name in CAPABILITIES} - closure
    return frozenset(closure)
