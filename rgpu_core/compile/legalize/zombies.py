"""Zombies: the ids that rust-gpu could not translate. Its linker reports an error for each live one."""

from rgpu_core.spirv.grammar import Decoration, Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Instruction
from rgpu_core.spirv.operands import decode_string, encode_string

_PREFIX = "Z"


def encode_zombie(target: int, reason: str) -> Instruction:
    return (Op.DecorateString, target, Decoration.UserTypeGOOGLE, *encode_string(_PREFIX + reason))


def parse_zombie(annotation: Instruction) -> tuple[int, str]:
    """Return the target and the error message, or a target of 0 for any other annotation."""
    match annotation:
        case (Op.DecorateString, target, Decoration.UserTypeGOOGLE, *words):
            if (text := decode_string(words)).startswith(_PREFIX):
                return target, text.removeprefix(_PREFIX)
    return 0, ""


def find_zombies(index: ModuleIndex) -> dict[int, str]:
    return {target: reason for target, reason in map(parse_zombie, index.sections.annotations) if target}
