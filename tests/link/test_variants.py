"""Variants of the demo's base module."""

import stat
import struct
import sys

import pytest
from msgspec.structs import replace

from rgpu_core.base.errors import BuildError, CancelledError, InputError
from rgpu_core.base.job import Job
from rgpu_core.events import CommandStarted, PassFinished, Progress
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Module
from rgpu_core.spirv.targets import TARGETS
from tests.link.helpers import create_link_options, create_linker, link_single_module, read_declarations
from tests.spirv.helpers import run_spirv_dis
from tests.support import assert_valid_module

SPIRV_TARGETS = [name for name, target in TARGETS.items() if target.family != "naga"]
STORAGE_CLASS_EXTENSION = "SPV_KHR_storage_buffer_storage_class"


@pytest.mark.parametrize("name", SPIRV_TARGETS)
def test_output_is_valid_and_declares_target_version_and_memory_model(demo_linker, tools, name):
    target = TARGETS[name]
    module = link_single_module(demo_linker, None, target=name, capabilities=["Int64"])
    assert_valid_module(tools, module.data, target.validator_env)
    assert (module.data[6], module.data[5]) == target.spirv_version
    assert f"OpMemoryModel Logical {target.memory_model}\n" in run_spirv_dis(tools, module.data)


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        ("vulkan1.0", {"VulkanMemoryModel", "SPV_KHR_vulkan_memory_model", STORAGE_CLASS_EXTENSION}),
        ("vulkan1.1", {"VulkanMemoryModel", "SPV_KHR_vulkan_memory_model"}),
        ("vulkan1.2", {"VulkanMemoryModel"}),
        ("spv1.2", {STORAGE_CLASS_EXTENSION}),
        ("spv1.3", set()),
    ],
)
def test_module_declares_only_used_capabilities(demo_linker, tools, target, expected):
    capabilities = [
        "Int8",
        "Int64",
        "Float64",
        "VariablePointers",
        "ShaderNonUniform",
        "Geometry",
        "BFloat16DotProductKHR",
    ]
    module = link_single_module(
        demo_linker,
        tools,
        target=target,
        capabilities=capabilities,
        extensions=["SPV_KHR_ray_query"],
        entry_points=["advance"],
    )
    assert read_declarations(tools, module.data) == expected


def test_split_modules_declare_capabilities_independently(demo_linker, tools, job):
    modules = demo_linker.link(create_link_options(auto=True, multimodule=True), tools, job)
    assert len(modules) == 5
    assert all(module.optimized and module.validated for module in modules)
    assert [module.entry_points[0].name for module in modules if "Int64" in read_declarations(tools, module.data)] == [
        "spawn"
    ]
    assert all(run_spirv_dis(tools, module.data).count("OpEntryPoint") == 1 for module in modules)


def test_globs_select_entry_points(demo_linker):
    module = link_single_module(demo_linker, None, entry_points=["draw::*", "advance"])
    assert {(entry.name, entry.execution_model) for entry in module.entry_points} == {
        ("advance", "GLCompute"),
        ("draw::vertex", "Vertex"),
        ("draw::fragment", "Fragment"),
    }
    with pytest.raises(InputError, match="no entry point that matches `advanse`") as error_info:
        link_single_module(demo_linker, None, entry_points=["advanse"])
    assert error_info.value.hint == "did you mean `advance`?"


def test_disallowed_capability_error_has_line_and_both_fixes(demo_linker):
    with pytest.raises(BuildError) as error_info:
        link_single_module(demo_linker, None)
    (diagnostic,) = error_info.value.diagnostics
    with open(diagnostic.location.file) as source:  # noqa: PTH123
        line = source.readlines()[diagnostic.location.line - 1].strip()
    assert "as u64" in line
    assert line in diagnostic.rendered
    assert [(fix.key, fix.value) for fix in diagnostic.fixes] == [("capabilities", "Int64"), ("polyfills", "int64")]


def test_capability_uses_have_call_chain_even_if_disallowed(demo_linker):
    (use,) = [use for use in demo_linker.find_capability_uses(create_link_options()) if use.name == "Int64"]
    assert (use.entry_point, use.cause) == ("spawn", "OpUConvert on a 64-bit integer")
    assert [frame.function.rpartition("::")[2] for frame in use.chain] == ["spawn", "launch", "new"]
    assert use in demo_linker.find_capability_uses(create_link_options(capabilities=["Int64"]))


@pytest.mark.parametrize("is_optimized", [False, True])
def test_debug_info_is_stripped_by_default(demo_linker, tools, is_optimized):
    data = link_single_module(demo_linker, tools, auto=True, optimise=is_optimized).data
    for debug_text in (b"lib.rs", b"SplitMix64", b"particles", b"launch"):
        assert debug_text in demo_linker.module.to_bytes()
        assert debug_text not in data


def test_metadata_level_selects_debug_info(demo_linker, demo_base_module, tools):
    named_text = run_spirv_dis(tools, link_single_module(demo_linker, tools, auto=True, metadata="name-variables").data)
    assert '"particles"' in named_text
    assert not any(debug_text in named_text for debug_text in ("OpLine", "OpString", "OpSource", "launch"))
    full_data = link_single_module(demo_linker, tools, metadata="full", entry_points=["draw::fragment"]).data
    assert b"Draws every particle" in full_data
    assert b"SplitMix64" not in full_data
    debug_module = link_single_module(create_linker(replace(demo_base_module, debuginfo=True)), tools, auto=True)
    assert "OpLine" in run_spirv_dis(tools, debug_module.data)


def test_link_without_tools_is_neither_optimized_nor_validated(demo_linker):
    module = link_single_module(demo_linker, None, auto=True)
    assert (module.optimized, module.validated) == (False, False)


@pytest.mark.parametrize(("level", "flags"), [("3", ["-O"]), ("z", ["-Os"]), ("0", [])])
def test_opt_level_selects_optimizer_flag(demo_base_module, tools, job, events, level, flags):
    (module,) = create_linker(replace(demo_base_module, opt_level=level)).link(
        create_link_options(auto=True), tools, job
    )
    arguments = [argument for event in events if isinstance(event, CommandStarted) for argument in event.argv]
    assert [argument for argument in arguments if argument.startswith("-O")] == flags
    assert (module.optimized, module.validated) == (bool(flags), True)


def test_skipping_running_optimizer_yields_valid_module(demo_linker, tools):
    job = Job(lambda event: isinstance(event, CommandStarted) and job.skip_optimizer())
    (module,) = demo_linker.link(create_link_options(auto=True), tools, job)
    assert (module.optimized, module.validated, module.notes) == (False, True, ())


def test_cancellation_stops_link(demo_linker, tools):
    job = Job(lambda event: isinstance(event, PassFinished) and job.cancel())
    with pytest.raises(CancelledError):
        demo_linker.link(create_link_options(auto=True), tools, job)


@pytest.mark.skipif(sys.platform == "win32", reason="the failing tool is a shell script")
def test_optimizer_failure_yields_unoptimized_module_with_note(demo_linker, tools, tmp_path):
    failing_tool = tmp_path / "spirv-opt"
    failing_tool.write_text("#!/bin/sh\necho 'error: ID overflow' >&2\nexit 1\n")
    failing_tool.chmod(stat.S_IRWXU)
    module = link_single_module(demo_linker, replace(tools, opt=failing_tool), auto=True)
    assert (module.optimized, module.validated) == (False, True)
    assert "ID overflow" in module.notes[0]


@pytest.mark.parametrize("multimodule", [False, True])
def test_every_pass_is_reported_once(demo_linker, tools, job, events, multimodule):
    demo_linker.link(create_link_options(auto=True, multimodule=multimodule), tools, job, "shaders/default")
    names = [event.name for event in events if isinstance(event, PassFinished)]
    assert len(names) == len(set(names))
    assert {"prune", "declare", "optimise", "validate"} <= set(names)
    progress = [event for event in events if isinstance(event, Progress)]
    assert progress[-1].done == progress[-1].total
    assert {event.subject for event in progress} == {"shaders/default"}


def test_memory_model_is_lowered_to_glsl450(demo_linker, tools):
    module = link_single_module(
        demo_linker, tools, target="vulkan1.1", entry_points=["sum_energy"], lower_memory_model=True
    )
    text = run_spirv_dis(tools, module.data)
    assert read_declarations(tools, module.data) == set()
    assert "OpMemoryModel Logical GLSL450" in text
    assert "OpControlBarrier" in text


def create_edited_linker(base_module, tmp_path, old_value, new_value):
    """Return a linker for `base_module` with one constant replaced and every line number incremented."""
    module = Module.from_file(base_module.path)
    instructions = []
    for instruction in module.instructions:
        match instruction:
            case (Op.Line, file_id, line_number, column):
                instruction = (Op.Line, file_id, line_number + 1, column)
            case (Op.Constant, type_id, result, value) if value == old_value:
                instruction = (Op.Constant, type_id, result, new_value)
        instructions.append(instruction)
    assert instructions != module.instructions
    (tmp_path / "edited.spv").write_bytes(module.replace_instructions(instructions).to_bytes())
    return create_linker(replace(base_module, path=tmp_path / "edited.spv"))


def test_only_changed_module_is_optimized_again(demo_base_module, demo_linker, tools, job, events, tmp_path):
    options = create_link_options(auto=True, multimodule=True)
    previous_modules = demo_linker.link(options, tools, Job())
    old_speed, new_speed = struct.unpack("<2I", struct.pack("<2f", 2.8, 3.5))
    linker = create_edited_linker(demo_base_module, tmp_path, old_speed, new_speed)
    modules = linker.link(options, tools, job, previous_modules=previous_modules)
    assert modules == linker.link(options, tools, Job())
    assert [module.entry_points[0].name for module in modules if module not in previous_modules] == ["spawn"]
    assert sum(isinstance(event, CommandStarted) for event in events) == 2


@pytest.mark.parametrize("change", [{"target": "vulkan1.3"}, {"validate": False}, {"optimise": False}])
def test_module_with_different_options_is_not_reused(demo_linker, tools, job, change):
    previous_modules = demo_linker.link(create_link_options(auto=True, **change), tools, job)
    assert (
        demo_linker.link(create_link_options(auto=True), tools, job, previous_modules=previous_modules)
        != previous_modules
    )


def test_module_with_skipped_optimizer_is_not_reused(demo_linker, tools, job):
    skipping_job = Job()
    skipping_job.skip_optimizer()
    previous_modules = demo_linker.link(create_link_options(auto=True), tools, skipping_job)
    assert demo_linker.link(create_link_options(auto=True), tools, job, previous_modules=previous_modules)[0].optimized


@pytest.mark.skipif(sys.platform == "win32", reason="the faulty tool is a shell script")
def test_invalid_optimizer_output_is_attributed_to_spirv_opt(demo_linker, tools, tmp_path):
    valid_module = Module.from_bytes(link_single_module(demo_linker, None, auto=True).data, "")
    (tmp_path / "invalid.spv").write_bytes(
        valid_module.replace_instructions(
            [instruction for instruction in valid_module.instructions if instruction[0] != Op.Return]
        ).to_bytes()
    )
    faulty_tool = tmp_path / "spirv-opt"
    faulty_tool.write_text(f"#!/bin/sh\ncat '{tmp_path}/invalid.spv'\n")
    faulty_tool.chmod(stat.S_IRWXU)
    with pytest.raises(BuildError, match="spirv-opt made a valid module invalid"):
        link_single_module(demo_linker, replace(tools, opt=faulty_tool), auto=True)
