"""Statistics from Mesa's real compilers."""

import re

import pytest
from msgspec.structs import replace

from rgpu_core import Job, measure_statistics, read_context
from rgpu_core.base.processes import PipedProcess
from rgpu_core.devices.gpu_models import DEFAULT_GPUS, GPU_MODELS
from rgpu_core.events import CommandStarted
from rgpu_core.gpu.statistics.mesa import find_driver_launch
from rgpu_core.gpu.statistics.metrics import extract_metrics
from rgpu_core.gpu.statistics.model import METRICS
from rgpu_core.spirv.grammar import Op
from rgpu_core.spirv.module import Module
from tests.statistics.helpers import SMALL_KERNEL, create_pressure_kernel


@pytest.fixture
def uncached_job(tmp_path, events, mesa):
    return Job(events.append, context=replace(read_context(), cache_directory=tmp_path / "cache"))


def count_started_processes(events):
    return sum(isinstance(event, CommandStarted) for event in events)


def test_four_vendors_report_compute_and_graphics_entry_points(cli, demo, tools, mesa):
    rows = cli("stats", "--assembly", "--json", cwd=demo).document["statistics"]
    names = ("spawn", "advance", "sum_energy", "draw::vertex", "draw::fragment")
    assert {(row["entry_point"], row["gpu"]) for row in rows} == {(name, gpu) for name in names for gpu in DEFAULT_GPUS}
    keywords = dict(zip(DEFAULT_GPUS, ("s_endpgm", "exit", "end", "agx"), strict=True))
    for row in rows:
        assert (row["crate"], row["variant"], row["status"], row["spills"]) == ("shaders", "default", "ok", 0)
        assert all(row[metric] > 0 for metric in METRICS if metric != "spills"), row
        assert re.search(r"Mesa \d+\.\d+", row["driver"])
        assert re.search(rf"\b{keywords[row['gpu']]}\b", row["assembly"])
        # NVIDIA's instructions have 16 bytes since Volta. Adreno's have 8, and one can count up to 4 times.
        if row["gpu"] == "nvidia-ada":
            assert row["code_bytes"] == 16 * row["instructions"]
        elif row["gpu"] == "adreno-740":
            assert row["code_bytes"] >= 8 * (row["instructions"] - row["raw"]["NOPs Count"])


@pytest.mark.compiler
def test_every_gpu_row_selects_a_different_target(write_module, uncached_job):
    path = write_module("pressure", "comp", create_pressure_kernel(40))
    (results,) = measure_statistics([path], list(GPU_MODELS), job=uncached_job)
    assert [(result.gpu, result.status) for result in results] == [(gpu, "ok") for gpu in GPU_MODELS]
    # Ampere and Ada have the same instruction set and occupancy limits.
    outputs = [(result.device, str(result.raw)) for result in results if result.gpu != "nvidia-ampere"]
    assert len(set(outputs)) == len(outputs)


@pytest.mark.compiler
def test_more_live_values_than_registers_spill_on_every_vendor(write_module, uncached_job):
    paths = [write_module(f"live{count}", "comp", create_pressure_kernel(count)) for count in (4, 300)]
    for small_result, large_result in zip(*measure_statistics(paths, job=uncached_job), strict=True):
        assert small_result.spills == 0 < large_result.spills, large_result
        assert small_result.registers < large_result.registers
        assert small_result.occupancy > large_result.occupancy


def test_cache_is_keyed_by_module_and_driver_variables(write_module, uncached_job, events):
    path = write_module("small", "comp", SMALL_KERNEL)
    [[first_result]] = measure_statistics([path], ["amd-rdna3"], job=uncached_job)
    assert measure_statistics([path], ["AMD_RDNA3"], job=uncached_job) == [(first_result,)]
    assert count_started_processes(events) == 1
    context = uncached_job.context
    job = uncached_job.bind(replace(context, environment=context.environment | {"RADV_PERFTEST": "cswave32"}))
    [[wave32_result]] = measure_statistics([path], ["amd-rdna3"], job=job)
    assert (first_result.subgroup_size, wave32_result.subgroup_size) == (64, 32)
    write_module("small", "comp", create_pressure_kernel(40))
    [[edited_result]] = measure_statistics([path], ["amd-rdna3"], job=uncached_job)
    assert edited_result.registers >= 40 > first_result.registers


def test_driver_crash_fails_one_entry_point(cli, demo, tools, mesa):
    assert cli("build", "-o", "out", cwd=demo).returncode == 0
    module = Module.from_file(demo / "out/shaders.spv")
    # An undefined GLSL.std.450 opcode makes the translation fail, which RADV does not check.
    instructions = list(module.instructions)
    position = next(index for index, instruction in enumerate(instructions) if instruction[0] == Op.ExtInst)
    opcode, type_id, result_id, set_id, _, *operands = instructions[position]
    instructions[position] = (opcode, type_id, result_id, set_id, 9999, *operands)
    (demo / "invalid.spv").write_bytes(module.replace_instructions(instructions).to_bytes())
    result = cli("stats", "invalid.spv", "--gpu", "amd-rdna3", "--json", cwd=demo)
    rows = sorted(result.document["statistics"], key=lambda row: row["status"])
    assert (result.returncode, [row["status"] for row in rows]) == (1, ["failed", "ok", "ok", "ok", "ok"])
    assert "the driver crashed" in rows[0]["message"]
    assert rows[0]["instructions"] is None


def test_missing_capability_and_other_stages_are_reported(write_module, uncached_job):
    doubles = write_module("doubles", "comp", SMALL_KERNEL.replace("float", "double"))
    geometry = write_module(
        "geometry", "geom", "layout(points) in; layout(points, max_vertices = 1) out; void main() {}"
    )
    (amd, apple), skipped_results = measure_statistics([doubles, geometry], ["amd-rdna3", "apple-m1"], job=uncached_job)
    assert (amd.status, apple.status, apple.instructions) == ("ok", "unsupported", None)
    assert "shaderFloat64" in apple.message
    assert [(result.status, "Geometry" in result.message) for result in skipped_results] == [("skipped", True)] * 2


def test_code_for_stage_interfaces_is_not_optimized_away(write_module, uncached_job):
    step_count = 40
    steps = "value = sin(value) * value.yzwx;" * step_count
    vertex = f"""layout(location = 0) in vec4 position; layout(location = 0) out vec4 result;
        void main() {{ gl_Position = position; vec4 value = position; {steps} result = value; }}"""
    fragment = f"""layout(location = 0) flat in ivec4 seed; layout(location = 0) out vec4 result;
        void main() {{ vec4 value = vec4(seed); {steps} result = value; }}"""
    paths = [write_module("vertex", "vert", vertex), write_module("fragment", "frag", fragment)]
    for results in measure_statistics(paths, ["amd-rdna3", "apple-m1"], job=uncached_job):
        assert all(result.instructions >= step_count * 8 for result in results), results


def test_local_gpu_uses_the_installed_driver(write_module, uncached_job, monkeypatch):
    """Every worker is started with the shim, so that the emulated Adreno is this machine's GPU."""
    path = write_module("small", "comp", SMALL_KERNEL)
    launch = find_driver_launch(GPU_MODELS["adreno-740"], uncached_job.context)
    [[expected]] = measure_statistics([path], ["adreno-740"], job=uncached_job)
    monkeypatch.setattr(
        "rgpu_core.gpu.worker_process.PipedProcess",
        lambda command, env: PipedProcess([*launch.launcher, *command], {**env, **launch.variables}),
    )
    assert measure_statistics([path], ["local"], job=uncached_job) == [(replace(expected, gpu="local"),)]


def test_local_gpu_without_the_extension_exits_3(cli, write_module, lavapipe):
    result = cli("stats", write_module("small", "comp", SMALL_KERNEL), "--gpu", "local", env=lavapipe.env)
    assert result.returncode == 3
    assert "no local device supports VK_KHR_pipeline_executable_properties: llvmpipe" in result.stderr


def test_metrics_that_a_driver_lacks_are_omitted():
    raw = {"Register Count": 24, "Binary Size": 1280, "Local Memory Size": 1 << 36}
    assert extract_metrics("NVIDIA 580.178.04", raw) == {"registers": 24, "code_bytes": 1280}


@pytest.mark.compiler
def test_no_pipeline_of_the_reflection_corpus_fails(reflect_corpus, uncached_job):
    paths = sorted(reflect_corpus.rglob("*.spv"))
    measurements = dict(zip(paths, measure_statistics(paths, ["amd-rdna3"], job=uncached_job), strict=True))
    assert [
        path.name for path, results in measurements.items() if any(item.status == "failed" for item in results)
    ] == []
    assert sum(item.status == "ok" for results in measurements.values() for item in results) >= 40
