"""`stats`, `diff`, the budgets, and the sources of the drivers."""

import pytest

from rgpu_core import Job
from rgpu_core.devices.gpu_models import GPU_MODELS
from rgpu_core.gpu.statistics.mesa import find_driver_launch
from rgpu_core.toolchain.mesa import can_unpack_mesa
from tests.statistics.helpers import SMALL_KERNEL, create_pressure_kernel, write_glsl_crate
from tests.support import append_text, skip_or_fail


def test_spilling_kernel_exceeds_its_budget(cli, tmp_path, tools, glsl_compiler, mesa):
    # An RDNA invocation has at most 256 registers.
    settings = 'gpus = ["amd-rdna3"]\nmax-spills = 0\n'
    root = write_glsl_crate(tmp_path, settings, small=SMALL_KERNEL, large=create_pressure_kernel(300))
    result = cli("build", "--yes", "--json", cwd=root)
    assert result.returncode == 1
    (diagnostic,) = result.document["diagnostics"]
    assert diagnostic["message"].startswith("large.comp:main on amd-rdna3 has ")
    assert diagnostic["message"].endswith("spills, over `max-spills` = 0")
    assert not list(root.glob("target/rgpu/out/**/*.spv"))
    large_row, small_row = cli("stats", "--json", cwd=root).document["statistics"]
    assert small_row["spills"] == 0
    assert large_row["spills"] >= 300 - 256
    limits = ("--max-spills", large_row["spills"], "--max-registers")
    assert cli("build", *limits, large_row["registers"] - 1, cwd=root).returncode == 1
    assert cli("build", *limits, large_row["registers"], cwd=root).returncode == 0


def test_budget_that_no_gpu_can_check_fails(cli, tmp_path, tools, glsl_compiler, mesa):
    settings = 'capabilities = ["Float64"]\nmax-registers = 64\n'
    root = write_glsl_crate(tmp_path, settings, doubles=SMALL_KERNEL.replace("float", "double"))
    result = cli("build", "--yes", "--gpu", "apple-m1", cwd=root)
    assert (result.returncode, "cannot be checked on any GPU" in result.stderr) == (1, True)
    result = cli("build", "--gpu", "apple-m1,amd-rdna3", cwd=root)
    assert (result.returncode, "not checked for doubles.comp:main on apple-m1" in result.stderr) == (0, True)


def test_diff_lists_only_the_entry_point_that_a_polyfill_changes(cli, demo, tools, mesa):
    variants = (
        '[package.metadata.rgpu.variants.native]\n[package.metadata.rgpu.variants.emulated]\npolyfills = ["int64"]'
    )
    append_text(demo / "shaders/Cargo.toml", f"\n{variants}\n")
    arguments = ("diff", "native", "emulated", "--gpu", "nvidia-ada")
    (change,) = cli(*arguments, "--json", cwd=demo).document["statistics"]
    before, after = change["before"]["instructions"], change["after"]["instructions"]
    assert (change["entry_point"], before < after) == ("spawn", True)
    assert f"{before} → {after}" in cli(*arguments, cwd=demo).stdout
    assert cli(*arguments, "--no-stats", "--json", cwd=demo).document["statistics"] == []


def test_missing_drivers_stop_stats_and_budgets_but_not_diff(cli, demo, tools, mesa_without_drivers):
    for arguments in (["stats"], ["build", "--max-spills", 0], ["diff", "default", "default", "--gpu", "apple-m1"]):
        result = cli(*arguments, cwd=demo)
        assert (result.returncode, "mesa-drm-shim" in result.stderr) == (3, True)
    assert cli("diff", "default", "default@vulkan1.3", "--json", cwd=demo).document["statistics"] == []
    checks = {check["name"]: check for check in cli("doctor", "--json", cwd=mesa_without_drivers).document["checks"]}
    assert "mesa-vulkan-drivers, mesa-drm-shim" in checks["mesa"]["summary"]


@pytest.mark.parametrize(
    ("arguments", "environment", "expected_text"),
    [
        (["--gpu", "amd-rdna9"], {}, "did you mean `amd-rdna"),
        (["--entry-point", "spwan"], {}, "did you mean `spawn`?"),
        (["Cargo.toml"], {}, "Cargo.toml"),
        (["Cargo.toml", "--polyfill", "int64"], {}, "do not apply to FILE.spv"),
        ([], {"RGPU_MESA": "common"}, "RGPU_MESA"),
    ],
)
def test_invalid_input_exits_2(cli, demo, tools, arguments, environment, expected_text):
    result = cli("stats", *arguments, cwd=demo, env=environment)
    assert (result.returncode, expected_text in result.stderr) == (2, True), result.stderr


def test_prefix_without_glibc_preloads_the_shim_if_it_has_one(mesa_without_drivers):
    (mesa_without_drivers / "lib64").mkdir()
    for driver in ("radeon", "asahi"):
        (mesa_without_drivers / f"lib64/libvulkan_{driver}.so").touch()
        (mesa_without_drivers / f"share/vulkan/icd.d/{driver}_icd.x86_64.json").touch()
    context = Job().context
    assert find_driver_launch(GPU_MODELS["apple-m1"], context) is None
    assert find_driver_launch(GPU_MODELS["amd-rdna3"], context).variables["RADV_FORCE_FAMILY"] == "navi31"
    (mesa_without_drivers / "lib64/libamdgpu_noop_drm_shim.so").touch()
    variables = find_driver_launch(GPU_MODELS["amd-rdna3"], context).variables
    assert (variables["LD_PRELOAD"], variables["AMDGPU_GPU_ID"]) == ("libamdgpu_noop_drm_shim.so", "navi31")


@pytest.mark.compiler
def test_mesa_is_unpacked_into_the_cache_after_consent(cli, tmp_path, write_module, monkeypatch):
    monkeypatch.delenv("RGPU_MESA", raising=False)
    monkeypatch.setattr("rgpu_core.gpu.statistics.mesa._SYSTEM_PREFIXES", ())
    if not can_unpack_mesa(Job()):
        skip_or_fail("requires apt, with a source for mesa-drm-shim")
    arguments = ("stats", write_module("small", "comp", SMALL_KERNEL), "--json")
    env = {"RGPU_CACHE_DIR": str(tmp_path / "cache with spaces")}
    result = cli(*arguments, env=env)
    assert (result.returncode, result.document["hint"]) == (3, "pass --yes to install it")
    assert not list(tmp_path.glob("cache*/tools/mesa*"))
    assert [row["status"] for row in cli(*arguments, "--yes", env=env).document["statistics"]] == ["ok"] * 4
    assert cli("cache", "prune", "tools", "statistics", "--yes", env=env).returncode == 0
    assert not list(tmp_path.glob("cache*/tools/mesa*/usr"))
