"""The worker as a standalone Python 3.12 program, its protocol, and its generated Vulkan binding."""

import ast
import ctypes
import json
import os
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from rgpu_core.base.errors import NotReadyError
from rgpu_core.devices.rules import REGISTRY_RULES
from rgpu_core.gpu.devices import find_device
from rgpu_core.gpu.model import Dispatch
from rgpu_core.gpu.tasks import TaskPlanner
from rgpu_core.gpu.worker.binding import VulkanBinding, vk
from rgpu_core.gpu.worker.loader import list_loader_paths
from rgpu_core.gpu.worker.protocol import decode_frames, encode_frame
from rgpu_core.gpu.worker_process import WORKER_DIRECTORY
from scripts import generate_vulkan_binding

DOUBLE_SOURCE = "layout(binding = 0) buffer B { uint v[]; }; void main() { v[gl_GlobalInvocationID.x] *= 2; }"
requires_64_bit = pytest.mark.skipif(sys.maxsize < 1 << 32, reason="the expected sizes assume 64-bit pointers")


@pytest.fixture(scope="module")
def python_3_12():
    pyenv_root = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for path in filter(None, [*pyenv_root.glob("versions/3.12*/bin/python"), shutil.which("python3.12")]):
        # A pyenv shim exists on PATH but fails unless its version is selected.
        if subprocess.run([path, "--version"], capture_output=True).returncode == 0:
            return path
    pytest.skip("requires Python 3.12")


@pytest.mark.parametrize("path", sorted(WORKER_DIRECTORY.glob("*.py")), ids=lambda path: path.name)
def test_worker_uses_only_python_3_12_syntax_and_the_standard_library(path):
    for node in ast.walk(ast.parse(path.read_bytes(), feature_version=(3, 12))):
        if isinstance(node, ast.Import):
            assert {alias.name.partition(".")[0] for alias in node.names} <= sys.stdlib_module_names
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 1 or (node.level == 0 and node.module.partition(".")[0] in sys.stdlib_module_names)


def test_copied_worker_runs_request_files_on_python_3_12(python_3_12, lavapipe, glsl_compiler, tmp_path):
    shutil.copytree(WORKER_DIRECTORY, tmp_path / "copy")

    def run_requests(*requests):
        (tmp_path / "request.bin").write_bytes(b"".join(map(encode_frame, requests)))
        command = [python_3_12, "-I", "-S", "copy", "request.bin"]
        process = subprocess.run(command, cwd=tmp_path, env=os.environ | lavapipe.env, capture_output=True)
        assert process.returncode == 0, process.stderr.decode()
        return [response["result"] for response in decode_frames(process.stdout)]

    buffers = {(0, 0): struct.pack("<2I", 3, 5)}
    dispatch = Dispatch(
        module=glsl_compiler("comp", DOUBLE_SOURCE), entry_point="main", buffers=buffers, workgroups=(2, 1, 1)
    )
    task = TaskPlanner(lavapipe).plan_task(dispatch)
    devices, _, response = run_requests({"command": "describe"}, task.load_request, task.frame_request)
    assert [device["name"] for device in devices] == [lavapipe.name]
    assert response["downloads"] == {"0.0": struct.pack("<2I", 6, 10)}


def test_loader_is_searched_in_the_sdk_and_in_homebrew_on_macos():
    directories = [str(Path(path).parent) for path in list_loader_paths("darwin", {"VULKAN_SDK": "/sdk/macOS"})]
    assert directories == [".", "/sdk/macOS/lib", "/opt/homebrew/lib", "/usr/local/lib"]
    assert len(list_loader_paths("darwin", {"VULKAN_SDK": ""})) == 3


def test_another_driver_is_not_selected_as_lavapipe(lavapipe, job, monkeypatch):
    """An elevated process on Windows ignores VK_DRIVER_FILES."""
    system_device = replace(lavapipe, name="Radeon", kind="discrete")
    monkeypatch.setattr("rgpu_core.gpu.devices.query_devices", lambda *_: ([system_device, lavapipe], ""))
    assert find_device(job, "lavapipe") == lavapipe
    monkeypatch.setattr("rgpu_core.gpu.devices.query_devices", lambda *_: ([system_device], ""))
    with pytest.raises(NotReadyError, match=r"lavapipe is not among the Vulkan devices \(Radeon\)"):
        find_device(job, "lavapipe")


@pytest.mark.parametrize("content", [None, b"", b"not a request", (4).to_bytes(8, "little") + b"text"])
def test_unreadable_request_file_is_reported_without_traceback(tmp_path, content):
    if content is not None:
        (tmp_path / "request.bin").write_bytes(content)
    process = subprocess.run([sys.executable, WORKER_DIRECTORY, "request.bin"], cwd=tmp_path, capture_output=True)
    assert process.returncode == 1
    assert process.stderr.startswith(b"cannot read a request from request.bin")


def test_truncated_frame_is_ignored():
    frame = encode_frame({"data": b"module"})
    for length in range(2 * len(frame) + 1):
        assert list(decode_frames((frame * 2)[:length])) == [{"data": b"module"}] * (length // len(frame))


def test_binding_table_is_up_to_date():
    is_stale = (
        generate_vulkan_binding.OUTPUT_PATH.read_text(encoding="utf-8") != generate_vulkan_binding.generate_table()
    )
    assert not is_stale, "run python -m scripts.generate_vulkan_binding"


def test_binding_declares_every_feature_that_a_module_can_require():
    for condition in REGISTRY_RULES.list_conditions():
        if condition.struct and condition.feature:
            assert condition.feature in getattr(vk, condition.struct).declarations


@requires_64_bit
def test_struct_sizes_match_the_c_abi():
    expected = {
        "VkPhysicalDeviceProperties": 824,
        "VkPhysicalDeviceFeatures2": 240,
        "VkPhysicalDeviceMemoryProperties": 520,
        "VkComputePipelineCreateInfo": 96,
        "VkWriteDescriptorSet": 64,
    }
    assert {name: ctypes.sizeof(getattr(vk, name)) for name in expected} == expected


@requires_64_bit
def test_generator_supports_graphics_images_and_pipeline_statistics():
    commands = "vkCreateGraphicsPipelines vkCreateImage vkCmdBeginRendering vkGetPipelineExecutableStatisticsKHR"
    binding = VulkanBinding(json.loads(generate_vulkan_binding.generate_table(commands, "")))
    expected = {
        "VkGraphicsPipelineCreateInfo": 144,
        "VkImageCreateInfo": 88,
        "VkClearValue": 16,
        "VkPipelineExecutableStatisticKHR": 544,
    }
    assert {name: ctypes.sizeof(getattr(binding, name)) for name in expected} == expected
    assert binding.VK_FORMAT_R8G8B8A8_SRGB == 43
