"""The tests run only on Linux, so `sys.platform` is patched."""

import json
import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from rgpu_core.toolchain.conda import get_native_root
from rgpu_core.toolchain.environment import build_cargo_environment
from rgpu_core.toolchain.platforms import get_executable_name, get_library_name
from rgpu_core.toolchain.provision import provision_compiler
from tests.support import bind_toolchain
from tests.toolchain.helpers import find_test_toolchain, format_package_table, write_shader


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("linux", ("rustc", "libx.so", "p")),
        ("darwin", ("rustc", "libx.dylib", "p")),
        ("win32", ("rustc.exe", "x.dll", "p/Library")),
    ],
)
def test_file_names_follow_the_platform_convention(monkeypatch, platform, expected):
    monkeypatch.setattr("sys.platform", platform)
    assert (get_executable_name("rustc"), get_library_name("x"), get_native_root(Path("p")).as_posix()) == expected


@pytest.mark.compiler
def test_procedural_macros_are_not_stripped_on_macos(tmp_path, context):
    toolchain = find_test_toolchain()
    macro = {"macro/Cargo.toml": format_package_table("macro") + "[lib]\nproc-macro = true\n", "macro/src/lib.rs": ""}
    write_shader(tmp_path, 'macro.path = "macro"', extra_tables="[profile.release]\nstrip = true\n", files=macro)
    command = [toolchain.cargo, "build", "--release", "--unit-graph", "-Zunstable-options"]
    environment = build_cargo_environment(replace(toolchain, host="aarch64-apple-darwin"), context)
    units = json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))["units"]
    (profile,) = (unit["profile"] for unit in units if unit["target"]["name"] == "macro")
    assert profile["strip"] == {"resolved": "None"}


@pytest.mark.compiler
def test_backend_is_built_without_stripping(shader, job, events, monkeypatch):
    monkeypatch.setenv("CARGO_PROFILE_RELEASE_STRIP", "symbols")
    backend = provision_compiler(shader, bind_toolchain(job)).backend
    (command,) = (event for event in events if "--unit-graph" in getattr(event, "argv", ()))
    environment = build_cargo_environment(find_test_toolchain(), job.context)
    units = json.loads(subprocess.check_output(command.argv, cwd=command.cwd, env=environment))["units"]
    assert backend.is_file()
    assert [unit["profile"]["strip"] for unit in units if unit["mode"] == "build"] == [{"resolved": "None"}] * 2
