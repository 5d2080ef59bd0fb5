"""File system failures and concurrent builds, without the Rust compiler."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import COMMAND_PATH, assert_valid_module, run_command, snapshot_directory

pytestmark = pytest.mark.skipif(os.name == "nt", reason="uses a POSIX shell")

VULKAN_1_1_BUILD = ("build", "--target", "vulkan1.1")


@pytest.fixture
def output_directory(cli, demo, tools):
    assert cli("build", cwd=demo).returncode == 0
    return demo / "target/rgpu/out"


def assert_next_build_succeeds(cli, demo, output_directory, tools):
    (module,) = cli(*VULKAN_1_1_BUILD, "--json", cwd=demo).document["modules"]
    assert module["optimised"]
    assert_valid_module(tools, (output_directory / "shaders.spv").read_bytes(), "vulkan1.1")
    assert {path.name for path in output_directory.iterdir()} == {"shaders.spv", "manifest.json", "rgpu.json"}


def test_write_failure_preserves_the_output(cli, demo, output_directory, tools):
    original_files = snapshot_directory(output_directory)
    argv = ["sh", "-c", 'ulimit -f 4 && exec "$@"', "sh", COMMAND_PATH, *VULKAN_1_1_BUILD]
    result = subprocess.run(argv, cwd=demo, capture_output=True, text=True)
    assert result.returncode == 3
    assert f"{output_directory / 'shaders.spv'}: File too large" in result.stderr
    assert snapshot_directory(output_directory) == original_files
    assert_next_build_succeeds(cli, demo, output_directory, tools)


def test_unwritable_cache_preserves_the_output(cli, demo, output_directory, tools, tmp_path):
    original_files = snapshot_directory(output_directory)
    # A regular file is used because permissions do not apply to root.
    (tmp_path / "cache").touch()
    env = {"RGPU_CACHE_DIR": str(tmp_path / "cache"), "RGPU_SPIRV_TOOLS": str(tools.opt.parent)}
    result = cli(*VULKAN_1_1_BUILD, cwd=demo, env=env)
    assert result.returncode == 3
    assert str(tmp_path / "cache") in result.stderr
    assert snapshot_directory(output_directory) == original_files
    assert_next_build_succeeds(cli, demo, output_directory, tools)


def test_concurrent_builds_leave_a_consistent_output(demo, tools):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda flags: run_command("build", *flags, cwd=demo), [(), ("--multimodule",)]))
    assert [result.returncode for result in results] == [0, 0]
    output_directory = demo / "target/rgpu/out"
    manifest_paths = {
        (demo / "shaders" / row["source_path"]).resolve()
        for row in json.loads((output_directory / "manifest.json").read_text())
    }
    assert manifest_paths == set(output_directory.glob("*.spv"))


def test_fifo_is_not_overwritten(cli, demo, output_directory):
    os.mkfifo(demo / "pipe.rs")
    for command in (
        ("link", output_directory / "shaders.spv", "-o"),
        ("build", "--bindings"),
        ("build", "-o", ".", "-m"),
    ):
        result = cli(*command, "pipe.rs", cwd=demo)
        assert (result.returncode, f"{demo / 'pipe.rs'}: not" in result.stderr) == (2, True), result.stderr
        assert (demo / "pipe.rs").is_fifo()


def test_output_path_below_a_regular_file_exits_2(cli, demo, output_directory):
    for command in (("link", output_directory / "shaders.spv", "-o"), ("build", "--bindings"), ("build", "-o")):
        result = cli(*command, "Cargo.toml/a/b.rs", cwd=demo)
        assert (result.returncode, "Cargo.toml: not a directory" in result.stderr) == (2, True), result.stderr
