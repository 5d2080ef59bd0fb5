"""The `diff` command."""

import pytest

from tests.support import TOOLCHAIN, requires_main_release


def test_diff_compares_files_and_targets(cli, demo, tools):
    assert cli("build", "-o", "out", cwd=demo).returncode == 0
    assert cli("link", "out/shaders.spv", "-o", "subset.spv", "--entry-point", "draw::*", cwd=demo).returncode == 0
    document = cli("diff", "out/shaders.spv", "subset.spv", "--json", cwd=demo).document
    assert document["delta"] == (demo / "subset.spv").stat().st_size - (demo / "out/shaders.spv").stat().st_size
    assert document["capabilities"]["removed"] == ["Int64"]
    assert {change["entry_point"] for change in document["interface"] if change["breaking"]} >= {"spawn", "advance"}
    assert "Vulkan 1.3" in cli("diff", "default", "default@vulkan1.3", cwd=demo).stdout


def test_diff_without_a_previous_build_exits_2(cli, demo, tools):
    result = cli("diff", cwd=demo)
    assert result.returncode == 2
    assert "no previous build" in result.stderr


@pytest.mark.compiler
@requires_main_release
def test_diff_against_the_previous_build_lists_an_added_function(cli, demo, tools):
    env = {"RGPU_TOOLCHAIN": TOOLCHAIN}
    assert cli("build", "--yes", cwd=demo, env=env).returncode == 0
    source = demo / "common/src/lib.rs"
    function_source = "fn compute_wind(x: f32, y: f32) -> f32 {\n    (x * y + 0.25) * (x - y) / (y * y + 2.0)\n}\n"
    source.write_text(
        source.read_text().replace("self.x += ", "self.x += compute_wind(self.x, self.y) + ") + function_source
    )
    # The result is the same before and after the new output is written.
    for _ in range(2):
        document = cli("diff", "--json", cwd=demo, env=env).document
        largest_row = document["functions"][0]
        assert (largest_row["name"], largest_row["status"]) == ("common::compute_wind", "new")
        assert sum(row["delta"] for row in document["functions"]) == document["delta"] > 0
        assert not document["breaking"]
        assert cli("build", cwd=demo, env=env).returncode == 0
