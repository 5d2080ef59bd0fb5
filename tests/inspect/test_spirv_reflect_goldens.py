"""Compares reflection with SPIRV-Reflect's golden files."""

import math
import re
from unittest.mock import ANY

import pytest
import yaml

from rgpu_core.inspect.reflect import reflect_module
from rgpu_core.spirv.grammar import get_enumerant_name
from rgpu_core.spirv.module import Module

# VkDescriptorType.
DESCRIPTOR_TYPES = dict(
    enumerate(
        [
            *("SAMPLER", "COMBINED_IMAGE_SAMPLER", "SAMPLED_IMAGE", "STORAGE_IMAGE", "UNIFORM_TEXEL_BUFFER"),
            *("STORAGE_TEXEL_BUFFER", "UNIFORM_BUFFER", "STORAGE_BUFFER", "", "", "INPUT_ATTACHMENT"),
        ]
    )
) | {
    1000150000: "ACCELERATION_STRUCTURE_KHR",
    1000440000: "SAMPLE_WEIGHT_IMAGE_QCOM",
}
ARRAYED_BUILT_INS = {"geom_inv_out_vert.spv": (0, 1, 3, 4), "geom_input_builtin_array.spv": (0, 4)}
NO_LOCATION = 0xFFFFFFFF
BUILT_IN_FLAG = 0x10
POINTER_FLAG = 0x40000000


def patch_golden(name, golden):
    """Correct the goldens that contradict the specifications."""
    if name == "weight_texture_qcom.spv":
        # Vulkan's "Shader Resource and Descriptor Type Correspondence" has this type for WeightTextureQCOM.
        golden["descriptor_bindings"][1]["descriptor_type"] = 1000440000
    if name == "buffer_handle_6.spv":
        # The golden has size 0 for six pointers with an ArrayStride of 16.
        golden["push_constants"][0]["size"] = 96
    if built_ins := ARRAYED_BUILT_INS.get(name):
        # The golden misses the BuiltIn decorations on the members of `gl_in`, because it is an array of blocks.
        for member, built_in in zip(golden["input_variables"][0]["members"], built_ins, strict=True):
            member.update(decoration_flags=BUILT_IN_FLAG, built_in=built_in)


@pytest.fixture(scope="module")
def golden_cases(reflect_corpus):
    cases = []
    for path in sorted(reflect_corpus.rglob("*.spv")):
        text = re.sub(r"(_count: \d+),$", r"\1", path.with_suffix(".spv.yaml").read_text(), flags=re.MULTILINE)
        golden = yaml.load(text, yaml.CSafeLoader)["module"]
        patch_golden(path.name, golden)
        cases.append((path.name, reflect_module(Module.from_file(path)), golden))
    assert len(cases) > 70
    return cases


def get_golden_name(variable):
    """A block without an instance name is reported under its type name."""
    return variable["name"] or variable["type_description"]["type_name"] or ""


def list_golden_fields(block):
    """Return each field's name, offset and nested fields. A pointee is not part of the buffer."""
    if block["type_description"]["type_flags"] & POINTER_FLAG:
        return []
    # The goldens omit a pointer to an enclosing struct.
    members = block["members"] or []
    return [
        (member["name"] or "", member["offset"], list_golden_fields(member)) if member != ["recursive"] else ANY
        for member in members
    ]


def list_fields(layout):
    while layout.element:
        layout = layout.element
    return [(member.name, member.offset, list_fields(member.layout)) for member in layout.members]


def test_bindings_match_goldens(golden_cases):
    for name, info, golden in golden_cases:
        expected = sorted(golden["descriptor_bindings"] or [], key=lambda binding: (binding["set"], binding["binding"]))
        assert [(binding.set, binding.binding, binding.descriptor_type, binding.used) for binding in info.bindings] == [
            (
                binding["set"],
                binding["binding"],
                DESCRIPTOR_TYPES[binding["descriptor_type"]],
                bool(binding["accessed"]),
            )
            for binding in expected
        ], name
        for actual, reference in zip(info.bindings, expected, strict=True):
            assert (actual.count or 0) == math.prod(reference["array"]["dims"]), (name, actual.name)
            assert actual.name == get_golden_name(reference), name
            assert (actual.input_attachment_index or 0) == reference["input_attachment_index"], name
            if actual.layout:
                assert list_fields(actual.layout) == list_golden_fields(reference["block"]), (name, actual.name)


def iterate_golden_slots(variables):
    """A block whose members have the built-ins or locations counts as those members."""
    for variable in variables or []:
        if variable["members"] and variable["location"] == NO_LOCATION:
            yield from iterate_golden_slots(variable["members"])
        elif variable["decoration_flags"] & BUILT_IN_FLAG:
            yield get_enumerant_name("BuiltIn", variable["built_in"])
        else:
            yield f"{variable['location']} {variable['name'] or ''}"


@pytest.mark.parametrize("direction", ["input", "output"])
def test_inputs_and_outputs_match_goldens(golden_cases, direction):
    for name, info, golden in golden_cases:
        actual = [
            variable.built_in or f"{variable.location} {variable.name}"
            for variable in getattr(info.entry_points[0], f"{direction}s")
        ]
        assert sorted(actual) == sorted(iterate_golden_slots(golden[f"{direction}_variables"])), name


def test_push_constants_match_goldens(golden_cases):
    for name, info, golden in golden_cases:
        assert sorted(
            (block.name, block.offset, block.offset + block.size, list_fields(block.layout))
            for block in info.push_constants
        ) == sorted(
            (get_golden_name(block), block["offset"], block["size"], list_golden_fields(block))
            for block in golden["push_constants"] or []
        ), name


def test_entry_points_and_spec_constants_match_goldens(golden_cases):
    for name, info, golden in golden_cases:
        entry_point = info.entry_points[0]
        model = get_enumerant_name("ExecutionModel", golden["spirv_execution_model"])
        assert (entry_point.name, entry_point.id, entry_point.execution_model) == (
            golden["entry_point_name"],
            golden["entry_point_id"],
            model,
        ), name
        expected = sorted(
            (constant["constant_id"], constant["name"] or "") for constant in golden["specialization_constants"] or []
        )
        assert [(constant.id, constant.name) for constant in info.spec_constants] == expected, name
