"""`build --build-script`, run by cargo."""

import os
import re
import shutil
import subprocess

import pytest

from tests.support import COMMAND_PATH, TOOLCHAIN, extract_code_blocks, requires_main_release, write_files

BUILD_SCRIPT, PROGRAM = extract_code_blocks("shipping.md", "rust")


@pytest.fixture
def cargo(demo):
    def run_cargo(*arguments, cwd=demo, returncode=0, **env):
        env = (
            os.environ
            | {"PATH": f"{COMMAND_PATH.parent}{os.pathsep}{os.environ['PATH']}", "RGPU_TOOLCHAIN": TOOLCHAIN}
            | env
        )
        result = subprocess.run(["cargo", *arguments], cwd=cwd, env=env, capture_output=True, text=True, timeout=900)
        assert result.returncode == returncode, result.stderr
        return result

    return run_cargo


@pytest.mark.compiler
@requires_main_release
def test_host_rebuilds_only_when_a_shader_input_changes(demo, cargo):
    write_files(demo, {"host/build.rs": BUILD_SCRIPT, "host/src/main.rs": PROGRAM})
    # The toolchain does not exist, so these commands succeed only if they build no shader.
    cargo("clippy", "-p", "host", "--", "-Dwarnings", RGPU_TOOLCHAIN="none")
    cargo("check", "-p", "host", RGPU_TOOLCHAIN="none", RA_RUSTC_WRAPPER="1")
    assert "empty_shaders_because_DOCS_RS_is_set" in cargo("run", "-p", "host", returncode=101, DOCS_RS="1").stderr

    assert cargo("run", "-p", "host", DOCS_RS="", CLIPPY_ARGS="").stdout == "64 1 0x7230203\n"
    cargo("build", "-p", "host")
    assert "Compiling" not in cargo("build", "-p", "host").stderr

    source = demo / "shaders/src/lib.rs"
    source.write_text(source.read_text().replace("threads(64)", "threads(32)", 1) + "fn unused() {}\n")
    result = cargo("run", "-p", "host")
    assert result.stdout == "32 1 0x7230203\n"
    assert "function `unused` is never used" in result.stderr

    new_files = {"shaders/build.rs": "fn main() {}", ".cargo/config.toml": "[net]\nretry = 3"}
    for name, text in new_files.items():
        assert "Compiling" not in cargo("build", "-p", "host").stderr
        write_files(demo, {name: text})
        assert "Compiling host" in cargo("build", "-p", "host").stderr


@pytest.mark.compiler
@requires_main_release
def test_crate_can_be_both_shader_and_host(demo, cargo):
    program = PROGRAM.replace("include!", "mod gpu { include!").replace('.rs"));', '.rs")); }\nuse gpu::*;')
    write_files(demo, {"shaders/build.rs": BUILD_SCRIPT, "shaders/src/main.rs": program})
    assert cargo("run", "-p", "shaders").stdout == "64 1 0x7230203\n"
    assert "Compiling" not in cargo("build", "-p", "shaders").stderr


@pytest.mark.compiler
@requires_main_release
def test_checkouts_that_share_a_target_directory_embed_their_own_shaders(demo, cargo, tmp_path):
    """The second checkout is older than the first build, so no mtime triggers the script."""
    write_files(demo, {"host/build.rs": BUILD_SCRIPT, "host/src/main.rs": PROGRAM})
    checkout = shutil.copytree(demo, tmp_path / "checkout")
    source = checkout / "shaders/src/lib.rs"
    source.write_text(
        source.read_text().replace("threads(64)", "threads(32)", 1) + '#[cfg(target_feature = "Int8")] mod a {}'
    )
    for root, workgroup_size in ((demo, 64), (checkout, 32), (demo, 64)):
        result = cargo("run", "-p", "host", cwd=root, CARGO_TARGET_DIR=str(tmp_path / "shared"))
        assert result.stdout == f"{workgroup_size} 1 0x7230203\n"
        # The notice is a warning of the build script.
        assert bool(re.search(r"warning: host@.* compiled separately", result.stderr)) == (root == checkout)
