"""Constants and helper functions for all tests."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from rgpu_core.base.context import read_context
from rgpu_core.base.errors import BuildError, Failure
from rgpu_core.base.job import Job
from rgpu_core.compile.model import BaseModule
lazy from rgpu_core.compile.rust.compiler import compile_requests
lazy from rgpu_core.compile.rust.request import CompileRequest

REPOSITORY = Path(__file__).resolve().parent.parent
COMMAND_PATH = Path(sys.executable).with_name("rgpu-tui")

MAIN_VERSION = "0.11.0"
ALPHA_VERSION = "0.10.0-alpha.1"
# The rust-gpu release under test. The demo always uses MAIN_VERSION.
RUST_GPU_VERSION = os.environ.get("RGPU_TESTS_RUST_GPU", MAIN_VERSION)
IS_ALPHA = RUST_GPU_VERSION == ALPHA_VERSION
TOOLCHAIN = os.environ.get("RGPU_TOOLCHAIN", "rust-1.96-dev" if IS_ALPHA else "rust-1.99-dev")
SPIRV_STD_DEPENDENCY = f'spirv-std = "={RUST_GPU_VERSION}"'

requires_main_release = pytest.mark.skipif(IS_ALPHA, reason=f"specific to rust-gpu {MAIN_VERSION}")
requires_alpha_release = pytest.mark.skipif(not IS_ALPHA, reason=f"specific to rust-gpu {ALPHA_VERSION}")


def skip_or_fail(reason):
    """Skip a test whose compiler, tool or data is missing. With RGPU_TESTS_REQUIRE_TOOLS, as in CI, fail it."""
    if os.environ.get("RGPU_TESTS_REQUIRE_TOOLS"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@functools.cache
def has_toolchain():
    if Path(TOOLCHAIN).is_dir():
        return True
    command = ["rustup", "which", "--toolchain", TOOLCHAIN, "rustc"]
    return bool(shutil.which("rustup")) and subprocess.run(command, capture_output=True).returncode == 0


def bind_toolchain(job=None, toolchain=TOOLCHAIN):
    """Return `job`, or a new job that consents, with `toolchain` selected and the current environment."""
    return (job or Job(consent=True)).bind(read_context(toolchain))


def require_base_module(result):
    if isinstance(result.output, Failure):
        raise BuildError.from_failures([result.output], result.diagnostics)
    assert isinstance(result.output, BaseModule)
    return result.output


def compile_base_module(crate, variant, compiler, job):
    """Compile `crate` with `compiler` instead of the compiler that its lockfile selects."""
    request = CompileRequest(crate, variant, compiler, job.context)
    return require_base_module(compile_requests([request], job)[request])


def write_files(root, files):
    """Write `{relative path: text}` under `root`. Indented text is dedented."""
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        # `dedent` strips the CR of a blank CRLF line, so it is applied to LF text only.
        content = text if "\r\n" in text else textwrap.dedent(text)
        path.write_text(content.lstrip("\n"), encoding="utf-8", newline="")
    return root


def append_text(path, text):
    with path.open("a", encoding="utf-8") as file:
        file.write(text)


def run_command(*arguments, cwd=None, env=None):
    """Run the installed `rgpu-tui`. With `--json`, the result's `document` is the parsed stdout."""
    argv = [str(argument) for argument in (COMMAND_PATH, *arguments)]
    result = subprocess.run(
        argv, cwd=cwd, env=os.environ | (env or {}), stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert "Traceback" not in result.stderr, result.stderr
    result.document = json.loads(result.stdout) if "--json" in argv else None
    return result


def assert_valid_module(tools, module, env="vulkan1.2"):
    """Validate the bytes `module` with spirv-val."""
    result = subprocess.run([tools.val, "--target-env", env, "-"], input=module, capture_output=True)
    assert result.returncode == 0, (result.stderr + result.stdout).decode()


def is_process_running(pid):
    """Return False if the process exits or becomes a zombie within one second."""
    for _ in range(50):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
        if not state or state.startswith("Z"):
            return False
        time.sleep(0.02)
    return True


def snapshot_directory(root):
    """Return the content and mtime of every file outside `target`."""
    files = (path for path in root.rglob("*") if path.is_file() and "target" not in path.relative_to(root).parts)
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def extract_code_blocks(page, language):
    """Return the fenced `language` blocks of the manual page `page`."""
    return re.findall(rf"```{language}\n(.*?)```", (REPOSITORY / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)
