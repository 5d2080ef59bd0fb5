import re

from rgpu_core.inspect.disassembly import Disassembly
from rgpu_core.inspect.source_map import SourceMap
from rgpu_core.spirv.assembly import InstructionPrinter, assign_friendly_names
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.operands import encode_string
from tests.spirv.helpers import SAMPLE_ASSEMBLY, assemble_spirv, create_module, index_bytes, run_spirv_dis


def test_text_matches_spirv_dis(tools):
    data = assemble_spirv(tools, SAMPLE_ASSEMBLY.replace("\n    hel", "").replace("\n}\nfn helper() {}\n", ""))
    index = index_bytes(data)
    printer = InstructionPrinter(index, {})
    assert list(map(printer.format_instruction, index.module.instructions)) == run_spirv_dis(tools, data).splitlines()


def test_listing_reassembles_to_same_instructions(tools, demo_linked):
    source_map = demo_linked[0]
    listing = "\n".join(line.text for line in Disassembly(source_map))
    reassembled_index = index_bytes(assemble_spirv(tools, listing))
    actual, expected = (
        [(opcode, len(operands)) for opcode, *operands in index.module.instructions]
        for index in (reassembled_index, source_map.index)
    )
    assert actual == expected


def test_instructions_have_rust_source_lines(demo_linked):
    disassembly = Disassembly(demo_linked[0])
    assert len(disassembly) == len(demo_linked[0].index.module.instructions)
    line = disassembly.get_line(disassembly.search_text("Z >> 30"))
    assert re.fullmatch(r"%\d+ = OpShiftRightLogical %u64 %\d+ %\w+_30", line.text)
    assert (line.function, line.starts_source_line) == ("common::Random::next_bits", True)
    assert line.location.file.endswith("lib.rs")
    assert disassembly.search_text("%totals = OpVariable") is not None


def test_search_wraps_in_both_directions(demo_linked):
    disassembly = Disassembly(demo_linked[0])
    starts = [start for _, start in disassembly.list_functions()]
    assert disassembly.search_text("= OpFunction ", starts[0] + 1) == starts[1]
    assert disassembly.search_text("= OpFunction ", starts[-1] + 1) == starts[0]
    assert disassembly.search_text("= OpFunction ", 0, backwards=True) == starts[-1]
    assert disassembly.search_text("absent text") is None
    assert Disassembly(SourceMap(ModuleIndex(create_module()))).search_text("anything") is None


def test_names_are_unique_and_strings_are_escaped():
    index = ModuleIndex(create_module((Op.String, 3, *encode_string("\x1b[31m\n" + "x" * 999))))
    assert len(set(assign_friendly_names(index, {1: "a::b", 2: "a.b", 4: "a_b_2"}).values())) == 3
    text = InstructionPrinter(index, {}).format_instruction(index.module.instructions[0])
    assert text.startswith(r'%3 = OpString "\x1b[31m\nxx')
    assert len(text) < 250
