"""The Cost tab, the pickers' cost columns, the languages of the Code tab, and the call tree."""

import pytest

from rgpu_core import Job, measure_statistics
from rgpu_core.toolchain.naga import ensure_naga
from tests.app.driver import open_app
from tests.statistics.helpers import SMALL_KERNEL, create_pressure_kernel, mesa, mesa_without_drivers, write_glsl_crate  # noqa: F401
from tests.support import append_text

_VARIANTS = """
[package.metadata.rgpu.variants.native]
gpus = ["nvidia-ada", "apple-m1"]

[package.metadata.rgpu.variants.emulated]
gpus = ["nvidia-ada", "apple-m1"]
polyfills = ["int64"]
"""


@pytest.mark.usefixtures("mesa")
async def test_cost_tab_pickers_and_assembly_show_the_cost_of_a_polyfill(demo, tools):
    append_text(demo / "shaders/Cargo.toml", _VARIANTS)
    async with open_app(demo, (80, 24)) as driver:
        await driver.press_keys("b", "0", "/")
        await driver.type_text("spawn emulated\n")
        builds = [result.build for _, result in driver.state.list_built_rows()]
        native_results, emulated_results = measure_statistics(builds, entry_points=["spawn"])
        deltas = [
            after.instructions - before.instructions
            for before, after in zip(native_results, emulated_results, strict=True)
        ]
        driver.find_line(
            "▌", *(f"{item.instructions} {delta:+}" for item, delta in zip(emulated_results, deltas, strict=True))
        )
        await driver.press_keys("n", "c")
        driver.find_line("▌Int64", f"{deltas[1]:+}", "relink")
        await driver.press_keys("escape", "enter")
        driver.assert_visible("▌// spawn", "Honeykrisp Mesa", "emulated · apple-m1")
        await driver.press_keys("space")
        driver.assert_visible("OpCapability Shader", "emulated · SPIR-V")


@pytest.mark.compiler
@pytest.mark.usefixtures("mesa")
async def test_new_spills_and_lost_occupancy_are_marked(tmp_path, tools, glsl_compiler):
    root = write_glsl_crate(tmp_path / "kernels", 'gpus = ["amd-rdna3"]\n', kernel=SMALL_KERNEL)
    async with open_app(root, consent=True) as driver:
        await driver.press_keys("b", "0")
        assert not {"S", "▼", "("} & set(driver.find_line("▌ default").partition("▌")[2])
        write_glsl_crate(root, 'gpus = ["amd-rdna3"]\n', kernel=create_pressure_kernel(300))
        await driver.press_keys("b")
        driver.find_line("▌ default", "(+", "S▼")
        await driver.press_keys("enter", "space", "space")
        driver.assert_visible("default · WGSL")


@pytest.mark.compiler
async def test_code_tab_translates_a_vulkan_variant_to_wgsl(demo, tools):
    ensure_naga(Job(consent=True))
    append_text(demo / "shaders/Cargo.toml", _VARIANTS)
    async with open_app(demo) as driver:
        await driver.press_keys("b", "2", "j", "5", "space", "/")
        await driver.type_text("@compute\n")
        driver.find_line("▌@compute @workgroup_size(64")


@pytest.mark.usefixtures("mesa_without_drivers")
async def test_missing_drivers_are_reported(demo, tools):
    async with open_app(demo) as driver:
        await driver.press_keys("b", "0")
        driver.assert_visible("no driver", "not in RGPU_MESA", "f get drivers")
        await driver.press_keys("f")
        driver.assert_visible("mesa-drm-shim")


async def test_callers_lead_from_a_function_to_the_call_tree(demo, tools):
    async with open_app(demo) as driver:
        await driver.press_keys("b", "4", "/")
        await driver.type_text("next_bits\n<")
        driver.find_line("▌", "×2", "spawn → common::Particle::launch → Random::next_in_range")
        await driver.press_keys("enter")
        driver.find_line("▌", "▾ Random::next_in_range")
        await driver.press_keys("enter")
        driver.find_line("▌", "▸ Random::next_in_range")
        await driver.press_keys(">")
        driver.assert_visible("in common::Random::next_in_range")
        await driver.press_keys("escape")
        driver.find_line("▌", "▸ Random::next_in_range")
