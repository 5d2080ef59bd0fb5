"""The message and the exit code of each kind of failure."""

import os
import subprocess
import threading
from pathlib import Path

import pytest

from rgpu_core.base.errors import BuildError, Failure
from rgpu_core.demo.prebuilt import PREBUILT_MODULE_PATH
from rgpu_tui.cli.main import run_cli
from tests.support import COMMAND_PATH, TOOLCHAIN, append_text, requires_main_release


def test_directory_without_a_manifest_exits_2(cli, tmp_path):
    for command in ("scan", "build", "install"):
        result = cli("-C", tmp_path, command, "--json")
        assert result.returncode == 2
        assert "Cargo.toml" in result.stderr
        assert str(tmp_path) in result.document["error"]


def create_sparse_file(path):
    with path.open("wb") as file:
        file.truncate(1 << 40)


def create_writer(content):
    return lambda path: path.write_bytes(content)


UNREADABLE_FILES = {
    "missing": (lambda path: None, "No such file"),
    "directory": (Path.mkdir, "not a regular file"),
    "fifo": (getattr(os, "mkfifo", Path.mkdir), "not a regular file"),
    "oversized": (create_sparse_file, "over the limit"),
}
INVALID_MODULES = UNREADABLE_FILES | {
    "empty": (Path.touch, "empty"),
    "text": (create_writer(b"#version 450\nvoid main() {}\n"), "not a SPIR-V module"),
    "truncated header": (create_writer(PREBUILT_MODULE_PATH.read_bytes()[:8]), "truncated"),
    "truncated word": (create_writer(PREBUILT_MODULE_PATH.read_bytes()[:1001]), "truncated"),
    "truncated instruction": (create_writer(PREBUILT_MODULE_PATH.read_bytes()[:24]), "truncated"),
}


@pytest.mark.parametrize(("create_file", "expected_message"), INVALID_MODULES.values(), ids=INVALID_MODULES)
def test_every_command_rejects_an_invalid_module(cli, tmp_path, create_file, expected_message):
    create_file(invalid_path := tmp_path / "bäd name.spv")
    for command in (["inspect"], ["inspect", "-d"], ["link", "-o", "out.spv"], ["diff", invalid_path], ["verify"]):
        result = cli(*command, invalid_path, "--json", cwd=tmp_path)
        assert result.returncode == 2, command
        assert expected_message in result.document["error"].removeprefix(f"{invalid_path}: ")
        assert f"error: {invalid_path}: " in result.stderr
    assert not (tmp_path / "out.spv").exists()


def create_appender(text):
    return lambda path: append_text(path, text)


INVALID_MANIFESTS = {
    "oversized": (create_sparse_file, "over the limit"),
    "invalid syntax": (create_appender("[package"), "not valid TOML"),
    "not UTF-8": (create_writer(b"[package]\nname = 'caf\xe9'"), "not UTF-8"),
    "nested": (create_appender(f"deep = {'[' * 5000}{']' * 5000}"), "nest"),
    "unknown key": (
        create_appender("[package.metadata.rgpu.variants.a]\ncapabilites = []"),
        "did you mean `capabilities`?",
    ),
    "misplaced key": (create_appender("[package.metadata.rust-gpu]\nmultimodule = true"), "rust-gpu.build]"),
    "wrong type": (create_appender("[package.metadata.rgpu.variants.a]\nmax-bytes = 'many'"), "expected a number"),
}


@pytest.mark.parametrize(("corrupt_file", "expected_message"), INVALID_MANIFESTS.values(), ids=INVALID_MANIFESTS)
def test_every_command_rejects_an_invalid_manifest(cli, demo, corrupt_file, expected_message):
    root = demo.rename(demo.with_name("mön espace"))
    corrupt_file(manifest := root / "shaders/Cargo.toml")
    for command in ("build", "check", "clippy", "inspect default", "diff", "verify", "install"):
        result = cli(*command.split(), cwd=root)
        assert result.returncode == 2, command
        assert f"error: {manifest}" in result.stderr
        assert expected_message in result.stderr
    assert len(cli("scan", "--json", cwd=root).document["crates"]) == 3
    assert not (root / "target").exists()


INVALID_PROFILES = UNREADABLE_FILES | {
    "empty": (Path.touch, "Profiles"),
    "wrong schema": (create_writer(b"[1]"), "Profiles"),
}


@pytest.mark.parametrize(("create_file", "expected_message"), INVALID_PROFILES.values(), ids=INVALID_PROFILES)
def test_every_command_rejects_an_invalid_device_profile(cli, demo, create_file, expected_message):
    create_file(invalid_path := demo / "bäd name.json")
    for command in (["build"], ["inspect", PREBUILT_MODULE_PATH], ["link", PREBUILT_MODULE_PATH, "-o", "out.spv"]):
        result = cli(*command, "--device", invalid_path, cwd=demo)
        assert result.returncode == 2, command
        assert expected_message in result.stderr.partition(f"{invalid_path}: ")[2]


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot remove the working directory")
def test_deleted_working_directory_exits_3(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tmp_path.rmdir()
    assert run_cli(["scan"]) == 3
    assert "the current directory has been deleted" in capsys.readouterr().err


def test_thread_creation_failure_exits_3(cli, demo, tools):
    default_stack_size = threading.stack_size(1 << 47)
    try:
        result = cli("build", cwd=demo)
    finally:
        threading.stack_size(default_stack_size)
    assert (result.returncode, "cannot start a thread" in result.stderr) == (3, True)


def test_missing_toolchain_exits_3(cli, demo):
    with (demo / "shaders/src/lib.rs").open("a") as source:
        source.write("// An edit invalidates the prebuilt module.\n")
    result = cli("-C", demo, "build", "--toolchain", "no-such-toolchain")
    assert result.returncode == 3
    assert "no-such-toolchain" in result.stderr


def test_build_does_not_install_spirv_tools_without_consent(cli, demo, tmp_path):
    result = cli("-C", demo, "build", env={"RGPU_CACHE_DIR": str(tmp_path / "empty")})
    assert result.returncode == 3
    assert "spirv-tools" in result.stderr
    assert "--yes" in result.stderr
    assert not list(demo.rglob("*.spv"))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["build", "-p", "shader"], "did you mean `shaders`?"),
        (["build", "--target", "vulcan1.2"], "did you mean `vulkan1.2`?"),
        (["build", "--capability", "Int46"], "did you mean"),
        (["build", "--variant", "mobile"], "no variant is named `mobile`"),
        (["build", "--no-such-flag"], "rgpu-tui build --help"),
        (["build", "--polyfill", "int7"], "error: --polyfill: unknown polyfill"),
        (["check", "--panic-strategy", "x", "-o", "ignored"], "error: --panic-strategy: unknown"),
        (["build", "-m", "../up.json"], "error: --manifest-file: `../up.json` cannot name a file"),
        (["link", "a.spv", "-o", "-"], "expected a path"),
        (["cache", "prune", "--unused-for", "nan"], "expected a number of days"),
        (["with-lavapipe", ""], "the command is empty"),
        (["biuld"], "did you mean `build`?"),
        (["shaders"], "rgpu-tui -C shaders"),
        (["scan", "-C", "."], "-C must precede the command"),
        (["install", "--rust-gpu", "0.11"], "0.11.0"),
        ([], "requires a terminal"),
    ],
)
def test_usage_error_exits_2(cli, demo, arguments, expected):
    result = cli("-C", demo, "--json", *arguments, env={"RGPU_CACHE_DIR": str(demo / "cache")})
    assert result.returncode == 2
    assert expected in result.stderr
    assert result.document["error"]


@pytest.mark.compiler
@requires_main_release
@pytest.mark.parametrize("command", ["build", "check"])
def test_compile_error_reports_its_hint(cli, demo, command):
    source = demo / "shaders/src/lib.rs"
    source.write_text(source.read_text().replace("no_std", "allow(unused)"))
    result = cli("-C", demo, command, "--json", "--yes", "--toolchain", TOOLCHAIN)
    assert result.returncode == 1
    assert "the GPU target has no `std`" in result.stderr
    assert "the GPU target has no `std`" in result.document["hint"]


def test_interrupt_during_imports_exits_130_without_a_traceback(tmp_path):
    (tmp_path / "click.py").write_text("raise KeyboardInterrupt")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = subprocess.run([COMMAND_PATH, "scan"], env=env, capture_output=True)
    assert (result.returncode, result.stderr) == (130, b"")


def test_merged_failure_keeps_every_message_and_hint():
    error = BuildError.from_failures([Failure("a requires Int64", "allow it"), Failure("glslang failed on b.comp")], ())
    assert error.message == "a requires Int64\nhint: allow it\nglslang failed on b.comp"
