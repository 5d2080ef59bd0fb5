import pytest

from rgpu_core.inspect.diff import compute_diff
from tests.inspect.helpers import assemble_shader, create_snapshot, link_with_source_map


def create_kernel_snapshot(
    tools, fields=("gain %f32", "bias %f32"), binding=0, storage="StorageBuffer", **template_fields
):
    names_and_types = [field.split() for field in fields]
    members = "\n".join(f'OpMemberName %block {member} "{name}"' for member, (name, _) in enumerate(names_and_types))
    offsets = "\n".join(f"OpMemberDecorate %block {member} Offset {4 * member}" for member in range(len(fields)))
    module = assemble_shader(
        tools,
        interface="%data",
        annotations=f"{members} {offsets} OpDecorate %block Block OpDecorate %data Binding {binding}",
        declarations=f"""
            %block = OpTypeStruct {" ".join(type_id for _, type_id in names_and_types)}
            %pointer = OpTypePointer {storage} %block
            %data = OpVariable %pointer {storage}""",
        code="%value = OpLoad %block %data",
        **template_fields,
    )
    return create_snapshot(module)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"modes": "OpExecutionMode %main LocalSize 8 8 1"}, "the workgroup size changes from 1×1×1 to 8×8×1"),
        ({"binding": 2}, "set 0 binding 2 is added"),
        ({"storage": "Uniform"}, "changes from STORAGE_BUFFER to UNIFORM_BUFFER"),
        ({"storage": "PushConstant"}, "push constants of 8 bytes are added"),
        ({"fields": ("bias %f32", "gain %f32")}, "`bias` moves from offset 4 to 0"),
        ({"fields": ("gain %f32", "bias %u32")}, "f32 at offset 4 becomes u32 at offset 4"),
        ({"fields": ("gain %f32", "bias %f32", "more %f32")}, "the field count changes from 2 to 3"),
        ({"capabilities": "OpCapability Int64"}, "the device now needs shaderInt64"),
        ({"env": "spv1.6"}, "the device needs Vulkan 1.3, not 1.2"),
    ],
)
def test_breaking_change_is_reported(tools, change, message):
    diff = compute_diff(create_kernel_snapshot(tools), create_kernel_snapshot(tools, **change))
    assert diff.breaking
    assert message in diff.interface[0].message


def test_renamed_field_and_dropped_requirement_are_not_breaking(tools):
    diff = compute_diff(
        create_kernel_snapshot(tools, capabilities="OpCapability Int64"),
        create_kernel_snapshot(tools, fields=("gain %f32", "offset %f32")),
    )
    assert not diff.breaking
    assert diff.capabilities.removed == ("Int64",)
    assert [change.message for change in diff.interface] == ["the device no longer needs shaderInt64"]


def test_removed_entry_point_is_breaking(demo_linked, demo_reflection, tools):
    _, full_snapshot = demo_linked
    _, subset_snapshot = link_with_source_map(
        demo_reflection.base_module, tools, entry_points=("advance", "sum_energy", "draw::*")
    )
    diff = compute_diff(full_snapshot, subset_snapshot)
    assert [(change.entry_point, change.breaking) for change in diff.interface] == [("spawn", True), (None, False)]
    assert {row.name: row.status for row in diff.functions}["common::Random::next_bits"] == "gone"
    assert sum(row.delta for row in diff.functions) == diff.delta < 0
    assert not compute_diff(full_snapshot, full_snapshot).functions
