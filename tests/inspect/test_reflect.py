from pathlib import Path

import msgspec
import pytest

from rgpu_core.base.errors import InputError
from rgpu_core.inspect.model import ModuleInfo
from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.link.passes.strip_debug_info import strip_debug_info
from rgpu_core.spirv.grammar import Op, StorageClass
from tests.compile.helpers import SPIRV_STD, Project, create_shader_source
from tests.inspect.helpers import assemble_shader, link_with_source_map


@pytest.fixture(scope="module")
def stripped_module(demo_reflection):
    return strip_debug_info(demo_reflection.index, "none")


def index_entry_points(info):
    return {entry.name: entry for entry in info.entry_points}


def test_entry_point_lists_only_used_resources(stripped_module):
    entry_points = index_entry_points(reflect_module(stripped_module))
    assert [name for name, entry in entry_points.items() if "Int64" in entry.capabilities] == ["spawn"]
    kernel, fragment = entry_points["sum_energy"], entry_points["draw::fragment"]
    assert (kernel.execution_model, kernel.workgroup_size, kernel.workgroup_memory) == ("GLCompute", (64, 1, 1), 256)
    assert [
        (binding.set, binding.binding, binding.descriptor_type, binding.access, binding.name)
        for binding in kernel.bindings
    ] == [
        (0, 1, "STORAGE_BUFFER", "read", ""),
        (0, 2, "STORAGE_BUFFER", "read-write", ""),
    ]
    assert (fragment.workgroup_size, fragment.bindings, fragment.source) == (None, (), None)
    assert [(variable.location, variable.type) for variable in fragment.inputs] == [(0, "vec2<f32>"), (1, "f32")]


def test_base_module_restores_rust_names_and_lines(stripped_module, demo_reflection):
    entry_points = index_entry_points(reflect_module(stripped_module, demo_reflection))
    frame, particles = entry_points["advance"].bindings
    assert [(binding.name, binding.type) for binding in (frame, particles)] == [
        ("frame", "common::Frame"),
        ("particles", "[common::Particle]"),
    ]
    assert [(member.name, member.offset) for member in particles.layout.element.members][:3] == [
        ("x", 0),
        ("y", 4),
        ("speed_x", 8),
    ]
    assert (particles.layout.stride, particles.size_multiple) == (16, 1)
    assert [(variable.name, variable.built_in) for variable in entry_points["draw::vertex"].outputs][-1] == (
        "position",
        "Position",
    )
    assert entry_points["sum_energy"].workgroup_variables[0].name == "sums"
    for name, entry in entry_points.items():
        line = Path(entry.source.file).read_text().splitlines()[entry.source.line - 1]
        assert line.startswith(f"pub fn {name.split('::')[-1]}(")


def test_module_info_round_trips_through_json(stripped_module, demo_reflection):
    info = reflect_module(stripped_module, demo_reflection)
    assert msgspec.json.decode(msgspec.json.encode(info), type=ModuleInfo) == info


def test_sizes_use_spec_constant_defaults(tools):
    module = assemble_shader(
        tools,
        env="spv1.6",
        interface="%tile",
        modes="OpExecutionModeId %main LocalSizeId %doubled %three %width",
        annotations="OpDecorate %width SpecId 4 OpDecorate %gain SpecId 1",
        declarations="""
            %width = OpSpecConstant %u32 8
            %gain = OpSpecConstant %f32 -1.5
            %doubled = OpSpecConstantOp %u32 IAdd %width %width
            %vec3 = OpTypeVector %f32 3
            %array = OpTypeArray %vec3 %doubled
            %pointer = OpTypePointer Workgroup %array
            %tile = OpVariable %pointer Workgroup""",
        code="%value = OpLoad %array %tile",
    )
    info = reflect_module(module)
    (entry,) = info.entry_points
    assert entry.workgroup_size == (16, 3, 8)
    # A vec3 is aligned like a vec4.
    assert (entry.workgroup_variables[0].type, entry.workgroup_memory) == ("[vec3<f32>; 16]", 256)
    assert [(constant.id, constant.type, constant.default) for constant in info.spec_constants] == [
        (1, "f32", -1.5),
        (4, "u32", 8),
    ]
    assert [constant.id for constant in entry.spec_constants] == [4]


def test_unknown_instruction_does_not_affect_reflection(tools):
    module = assemble_shader(tools)
    extended_module = module.replace_instructions([*module.instructions[:-2], (60000, 1, 2), *module.instructions[-2:]])
    assert reflect_module(extended_module).entry_points == reflect_module(module).entry_points


def add_push_constants(module, types):
    """Add the declarations `types`, and a push constant variable of the last type."""
    function_start = [opcode for opcode, *_ in module.instructions].index(Op.Function)
    _, last_type_id, *_ = types[-1]
    pointer = (Op.TypePointer, 90, StorageClass.PushConstant, last_type_id)
    new_instructions = [*types, pointer, (Op.Variable, 90, 91, StorageClass.PushConstant)]
    return module.replace_instructions(
        [*module.instructions[:function_start], *new_instructions, *module.instructions[function_start:]], bound=10_000
    )


@pytest.mark.parametrize(
    ("types", "expected_message"),
    [
        ([(Op.TypeStruct, 100, 100)], "contains itself"),
        (
            [(Op.TypeBool, 100), *((Op.TypeStruct, type_id + 1, type_id) for type_id in range(100, 5000))],
            "nested more than 100 deep",
        ),
        (
            [(Op.TypeBool, 100), *((Op.TypeStruct, type_id + 1, type_id, type_id) for type_id in range(100, 160))],
            "more than 100000 fields",
        ),
        ([(Op.TypeStruct, 100, 77)], "%77 is used and never defined"),
    ],
)
def test_unbounded_type_is_rejected(tools, types, expected_message):
    with pytest.raises(InputError, match=f"^test.spv: .*{expected_message}"):
        reflect_module(add_push_constants(assemble_shader(tools), types))


def test_large_type_shared_by_many_variables_is_rejected(tools):
    module = assemble_shader(tools)
    nested_types = [
        (Op.TypeBool, 100),
        *((Op.TypeStruct, type_id + 1, type_id, type_id) for type_id in range(100, 115)),
    ]
    instructions = list(add_push_constants(module, nested_types).instructions)
    position = instructions.index((Op.Variable, 90, 91, StorageClass.PushConstant))
    instructions[position:position] = [
        (Op.Variable, 90, variable_id, StorageClass.PushConstant) for variable_id in range(200, 300)
    ]
    with pytest.raises(InputError, match="more than 2000000 fields and functions"):
        reflect_module(module.replace_instructions(instructions, bound=1000))


def test_module_truncated_between_instructions_is_rejected(tools):
    module = assemble_shader(tools)
    for count in range(len(module.instructions)):
        with pytest.raises(InputError):
            reflect_module(module.replace_instructions(module.instructions[:count]))


@pytest.mark.compiler
def test_polyfilled_buffer_has_size_multiple_of_four(tmp_path, tools):
    project = Project(tmp_path / "workspace")
    project.add_crate(
        "gpu", create_shader_source("out[1]").replace("&mut u32", "&mut [u8]").replace("*out", "out[0]"), SPIRV_STD
    )
    base_module = project.build()
    (native,) = link_with_source_map(base_module, tools)[1].modules[0].bindings
    source_map, snapshot = link_with_source_map(base_module, tools, polyfills=frozenset({"int8"}))
    assert (native.name, native.type, native.size_multiple) == ("out", "[u8]", 1)
    assert snapshot.modules[0].bindings == (msgspec.structs.replace(native, size_multiple=4),)
    assert reflect_module(source_map.index).bindings[0].size_multiple == 4
