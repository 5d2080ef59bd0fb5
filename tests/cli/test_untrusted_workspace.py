"""Opening a workspace executes none of its files and opens no network connection, according to strace."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from rgpu_core.demo.prebuilt import PREBUILT_MODULE_PATH
from tests.support import COMMAND_PATH, TOOLCHAIN, append_text, skip_or_fail, write_files

if sys.platform != "linux":
    pytest.skip("uses strace", allow_module_level=True)

from benchmarks.terminal import PseudoTerminal

pytestmark = pytest.mark.compiler

PROGRAMS = (
    "cargo",
    "rustc",
    "rustup",
    "git",
    "cc",
    "gcc",
    "ld",
    "sh",
    "spirv-val",
    "untrusted",
    "bin/rustc",
    "bin/cargo",
)
LIBRARIES = ("backend.so", "libvulkan.so.1", "sitecustomize.py", "click.py", "textual.py", "tomli.py", "vulkan.py")
CARGO_CONFIG = """
    [build]
    rustc = "./untrusted"
    rustc-wrapper = "./untrusted"
    [target.x86_64-unknown-linux-gnu]
    linker = "./untrusted"
"""
SETTINGS = """
[package.metadata.rust-gpu.build]
watch = true
rustc-codegen-spirv-location = "../backend.so"
[package.metadata.rust-gpu.install]
auto-install-rust-toolchain = true
rebuild-codegen = true
"""
RULES = """
[package.metadata.rgpu]
rules = ["untrusted", "glsl"]
sources = ["gpu/*"]
[package.metadata.rgpu.rule.untrusted]
extensions = [".untrusted"]
command = ["../untrusted", "{source}", "{output}"]
output = "spirv"
"""
# The working directory is first on PATH.
ENV = {"PATH": f".{os.pathsep}{os.environ['PATH']}", "RGPU_TOOLCHAIN": TOOLCHAIN}


@pytest.fixture
def strace_command(demo, tmp_path):
    """Creates a strace command line. Every program or library that the demo can configure is an untrusted file."""
    if not shutil.which("strace"):
        skip_or_fail("requires strace")
    write_files(demo, dict.fromkeys([*PROGRAMS, *LIBRARIES], "#!/bin/true\n"))
    for name in PROGRAMS:
        (demo / name).chmod(0o755)
    sources = {"common/build.rs": "fn main() {}", "host/gpu/a.untrusted": "", "host/gpu/a.comp": "void main() {}"}
    toolchain = f'[toolchain]\npath = "{demo}"'
    write_files(demo, {".cargo/config.toml": CARGO_CONFIG, "rust-toolchain.toml": toolchain, **sources})
    append_text(demo / "shaders/Cargo.toml", SETTINGS)
    append_text(demo / "host/Cargo.toml", RULES)
    trace = tmp_path / "trace"
    return lambda *arguments: (
        ["strace", "-fyz", "--seccomp-bpf", "-e", "execve,socket,mmap,read", "-Ao", trace, COMMAND_PATH, *arguments]
    )


def assert_no_untrusted_access(demo):
    trace = (demo.parent / "trace").read_text()
    executed_paths = re.findall(r'execve\("([^"]*)"', trace)
    assert str(COMMAND_PATH) in executed_paths
    assert [path for path in executed_paths if not path.startswith("/") or path.startswith(str(demo))] == []
    assert [path for path in executed_paths if path.endswith(("/cargo", "/rustup", "/git"))] == []
    assert f"<{demo / 'Cargo.toml'}>" in trace
    assert [name for name in (*PROGRAMS, *LIBRARIES) if f"<{demo / name}>" in trace] == []
    assert "AF_INET" not in trace
    assert not (demo / "target").exists()


def test_read_only_commands_execute_no_workspace_file(demo, strace_command):
    read_only_commands = [
        ["scan", "--why"],
        ["doctor"],
        ["doctor", "--fix"],
        ["cache"],
        ["inspect", PREBUILT_MODULE_PATH],
        ["diff", PREBUILT_MODULE_PATH, PREBUILT_MODULE_PATH],
    ]
    for command in read_only_commands:
        env = os.environ | ENV
        result = subprocess.run(
            strace_command(*command), cwd=demo, env=env, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert result.stdout, result.stderr
    assert_no_untrusted_access(demo)


def test_app_executes_no_workspace_file(demo, strace_command):
    with PseudoTerminal(strace_command(), demo, ENV) as terminal:
        terminal.wait_for_text("not built")
        for key in "1j1j1k1k2345678":
            terminal.send_keys(key)
            terminal.read_for_duration(0.2)
        terminal.wait_for_text("linker")
        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0
    assert_no_untrusted_access(demo)
