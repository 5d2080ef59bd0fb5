import re

import pytest

from rgpu_core.base.diagnostics import Location
from rgpu_core.base.errors import InputError
from rgpu_core.spirv.builder import ModuleBuilder
from rgpu_core.spirv.constants import evaluate_size_constants
from rgpu_core.spirv.grammar import Decoration, Op, expand_implied_capabilities
from rgpu_core.spirv.index import ModuleIndex
from rgpu_core.spirv.lines import EmbeddedSources, pair_with_lines
from rgpu_core.spirv.operands import encode_string, get_operand_ids, get_result_id, replace_ids
from tests.spirv.helpers import create_module, index_bytes, run_spirv_dis
from tests.support import assert_valid_module


def assert_ids_match_spirv_dis(tools, data):
    index = index_bytes(data)
    lines = re.sub(r'"(\\.|[^"\\])*"', "", run_spirv_dis(tools, data), flags=re.DOTALL).splitlines()
    for instruction, line in zip(index.module.instructions, lines, strict=True):
        actual_ids = [*filter(None, [get_result_id(instruction)]), *get_operand_ids(instruction, index.wide_selectors)]
        assert actual_ids == [int(digits) for digits in re.findall(r"%(\d+)", line)], line


def test_id_operands_match_spirv_dis(tools, sample_bytes):
    assert_ids_match_spirv_dis(tools, sample_bytes)


def test_corpus_id_operands_match_spirv_dis(tools, reflect_corpus):
    # The pinned disassembler is older than descriptor heaps.
    for path in set(reflect_corpus.rglob("*.spv")) - set(reflect_corpus.glob("descriptor_heap/*/*.spv")):
        assert_ids_match_spirv_dis(tools, path.read_bytes())


def test_replacing_every_id_preserves_validity(tools, sample_bytes):
    index = index_bytes(sample_bytes)
    new_ids = {old_id: old_id + 1000 for old_id in index.definitions}
    instructions = [
        replace_ids(instruction, new_ids, index.wide_selectors) for instruction in index.module.instructions
    ]
    assert_valid_module(tools, index.module.replace_instructions(instructions, bound=2000).to_bytes())


def test_call_tree_and_variables_are_per_entry_point(sample_bytes):
    index = index_bytes(sample_bytes)
    main_entry, idle_entry = index.entry_points
    assert (main_entry.name, idle_entry.name) == ("main", "größe")
    assert [index.names.get(function) for function in index.build_call_tree(main_entry.function)] == [
        None,
        "sample::helper",
    ]
    (buffer,) = index.get_used_variables(main_entry)
    assert (index.names[buffer], index.get_decoration_value(buffer, Decoration.Binding)) == ("numbers", 2)
    assert index.get_used_variables(idle_entry) == []
    assert index.inferred_target.name == "vulkan1.2"


def test_line_scope_ends_with_block_and_resolves_to_source_text(sample_bytes):
    index = index_bytes(sample_bytes)
    sources = EmbeddedSources(index)
    locations = {
        instruction[0]: line and sources.get_location(line)
        for instruction, line in pair_with_lines(index.module.instructions)
    }
    assert locations[Op.FunctionCall] == Location("src/lib.rs", 2, 5)
    assert locations[Op.Store] is None
    assert sources.get_line_text(locations[Op.FunctionCall]) == "helper();"


def test_spec_constant_operation_uses_default_values(sample_bytes):
    index = index_bytes(sample_bytes)
    (sum_id,) = (result_id for result_id, (opcode, *_) in index.globals.items() if opcode == Op.SpecConstantOp)
    assert evaluate_size_constants(index)[sum_id] == 12


def test_decoration_groups_are_resolved():
    group = ((Op.Decorate, 1, Decoration.Offset, 8), (Op.DecorationGroup, 1), (Op.GroupMemberDecorate, 1, 2, 3))
    assert ModuleIndex(create_module(*group)).get_decoration_value(2, Decoration.Offset, member=3) == 8


def test_implied_capabilities_are_transitive():
    assert expand_implied_capabilities(["Int64Atomics", "Geometry"]) == {
        "Int64Atomics",
        "Int64",
        "Geometry",
        "Shader",
        "Matrix",
    }


def test_builder_reuses_only_undecorated_declarations(tools, sample_bytes):
    builder = ModuleBuilder(index_bytes(sample_bytes))
    assert builder.build_module().to_bytes() == sample_bytes
    bound = builder.bound
    assert builder.declare_uint_constant(5) < bound
    assert builder.declare_uint_constant(9) == builder.declare_uint_constant(9) == bound
    # The module's struct of one u64 is a Block.
    assert builder.declare_global(Op.TypeStruct, builder.declare_uint_type(64)) > bound
    assert builder.import_instruction_set() < bound
    assert_valid_module(tools, builder.build_module().to_bytes())


@pytest.mark.parametrize(
    ("instruction", "expected_message"),
    [
        ((60000, 1, 2), r"OpUnknown\(60000\) at byte 20"),
        ((Op.Load, 1, 2, 3, 1 << 30, 4), "OpLoad at byte 20"),
        ((Op.ExtInstImport, 1, *encode_string("OpenCL.std")), "`OpenCL.std`"),
    ],
)
def test_module_with_undecodable_ids_is_not_rewritable(instruction, expected_message):
    with pytest.raises(InputError, match=f"cannot rewrite.*{expected_message}"):
        ModuleIndex(create_module(instruction)).require_rewritable()


@pytest.mark.parametrize(
    ("instructions", "expected_message"),
    [
        ([(Op.Function, 1, 2, 0, 3)], "truncated inside the function at byte 20"),
        ([(Op.Function, 1, 2, 0, 3), (Op.FunctionEnd,)] * 2, "%2 is defined twice"),
        ([(Op.FunctionEnd,)], "are unbalanced"),
        ([(Op.Function, 1, 2, 0, 3), (Op.Function, 1, 4, 0, 3), (Op.FunctionEnd,)], "are unbalanced"),
    ],
)
def test_malformed_functions_are_rejected(instructions, expected_message):
    with pytest.raises(InputError, match=expected_message):
        ModuleIndex(create_module(*instructions)).build_call_tree(2)
