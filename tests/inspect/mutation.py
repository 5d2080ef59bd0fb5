"""Structure-aware mutation: most mutants still parse, so they exercise the code behind the parser."""

import contextlib

import msgspec

from rgpu_core.base.errors import InputError
from rgpu_core.devices.built_in import BUILT_IN_DEVICES
from rgpu_core.inspect.call_tree import measure_call_tree
from rgpu_core.inspect.compatibility import evaluate_compatibility
from rgpu_core.inspect.diff import compute_diff
from rgpu_core.inspect.disassembly import Disassembly
from rgpu_core.inspect.sizes import SIZE_VIEWS
from rgpu_core.inspect.source_map import SourceMap
from rgpu_core.spirv.grammar import INSTRUCTIONS
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.module import Module
from tests.inspect.helpers import create_snapshot

OPCODES = sorted(INSTRUCTIONS)


def mutate_module(module, random):
    instructions = list(module.instructions)
    for _ in range(random.choice((1, 1, 2, 5))):
        position = random.randrange(len(instructions))
        words = list(instructions[position])
        word_index = random.randrange(len(words))
        match random.randrange(9):
            case 0:
                instructions.insert(random.randrange(len(instructions)), tuple(words))
                continue
            case 1:
                del instructions[position]
                continue
            case 2:
                words = words[: word_index + 1]
            case 3:
                words.append(random.randrange(module.bound))
            case 4:
                words[0] = random.choice((random.choice(OPCODES), random.choice(instructions)[0]))
            case 5 if word_index:
                words[word_index] = random.choice((0, 1, 2, 64, 65, 1 << 31, 0xFFFFFFFF, random.getrandbits(13)))
            case _ if word_index:
                words[word_index] = random.randrange(module.bound)
        instructions[position] = tuple(words)
    return module.replace_instructions(instructions).to_bytes()


def run_all_inspections(data, original):
    """Only InputError may be raised, and not after a `Disassembly` has been constructed."""
    with contextlib.suppress(InputError):
        snapshot = create_snapshot(Module.from_bytes(data, "mutant.spv"))
        for view in SIZE_VIEWS:
            assert sum(row.bytes for row in getattr(snapshot.sizes, view)) == len(data)
        call_tree = measure_call_tree([SourceMap(ModuleIndex(Module.from_bytes(data, "mutant.spv")))])
        assert sum(node.bytes for node in call_tree) == len(data)
        compatibilities = [evaluate_compatibility(snapshot.modules[0], device) for device in BUILT_IN_DEVICES.values()]
        msgspec.json.encode((snapshot, compatibilities, compute_diff(original, snapshot)))
        msgspec.msgpack.encode(snapshot)
    try:
        disassembly = Disassembly(SourceMap(ModuleIndex(Module.from_bytes(data, "mutant.spv"))))
    except InputError:
        return
    assert all(line.text.isprintable() for line in disassembly)
