import sys

import pytest

from tests.support import TOOLCHAIN, run_command, write_files
from tests.toolchain.helpers import write_locked_shader


def test_doctor_exits_3_and_modifies_the_lockfile_only_with_fix_and_yes(tmp_path, rustup_home, tools):
    root = write_locked_shader(tmp_path / "work", "0.9.0").path
    env = {"RGPU_SPIRV_TOOLS": str(tools.val.parent)}
    original = (root / "Cargo.lock").read_text()
    result = run_command("doctor", "--fix", "--json", cwd=root, env=env)
    lock_check = next(check for check in result.document["checks"] if check["name"] == "lock")
    assert (result.returncode, lock_check["status"], lock_check["remedy"]["title"]) == (3, "error", "Use format 3")
    assert (root / "Cargo.lock").read_text() == original
    result = run_command("doctor", "--fix", "--yes", cwd=root, env=env)
    assert "Sets `version = 3`" in result.stderr
    assert "✓ lock" in result.stdout


def test_cache_command_lists_and_prunes(cache):
    write_files(cache, {"seeds/0123456789/core": "x" * 10, "tools/spirv-tools-0123abcd/opt": "x" * 5})
    assert run_command("cache", "--json").document["bytes"] == 15
    assert [row["kind"] for row in run_command("cache", "prune", "--json").document["removed"]] == ["seeds"]
    assert "5 B in" in run_command("cache", "list").stdout


@pytest.mark.compiler
def test_new_workspace_builds_and_passes_doctor(tmp_path, tools):
    env = {"RGPU_TOOLCHAIN": TOOLCHAIN}
    assert "cargo run -p host" in run_command("new", "first", cwd=tmp_path, env=env).stdout
    result = run_command("build", "--yes", "--json", cwd=tmp_path / "first", env=env)
    assert [entry["name"] for entry in result.document["modules"][0]["entry_points"]] == ["factorize"]
    assert run_command("doctor", cwd=tmp_path / "first", env=env).returncode == 0
    assert run_command("new", "first", cwd=tmp_path).returncode == 2


@pytest.mark.compiler
def test_with_lavapipe_forwards_arguments_and_exit_code():
    script = "import os, sys; print(os.environ['VK_DRIVER_FILES']); sys.exit(7)"
    result = run_command("with-lavapipe", "--yes", sys.executable, "-c", script)
    assert (result.returncode, "lvp_icd" in result.stdout) == (7, True)
