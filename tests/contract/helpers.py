"""Runs the installed command and compares its output with golden files recorded from release 0.2.0.

The tests in this directory define backward compatibility. They use only documented interfaces, and a change that
requires editing them or their golden files breaks users.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

COMMAND = Path(sys.executable).with_name("rgpu-tui")
TOOLCHAIN = "rust-1.99-dev"
GOLDEN_DIRECTORY = Path(__file__).with_name("golden")
# The wording of these fields may change, so only their types are compared.
MESSAGE_KEYS = {"description", "detail", "error", "message", "notes", "reasons", "rendered", "summary", "title"}
MESSAGE_KEYS |= {"wgpu_obstacles"}
OPTIONAL_MESSAGE_KEYS = {"advice", "cause", "hint"}


def copy_fixture(name, directory):
    return shutil.copytree(Path(__file__).with_name("fixtures") / name, directory / name).resolve()


def replace_text(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")


def run_command(*arguments, cwd, env=None, exit_code=0):
    """Asserts `exit_code` and returns stdout."""
    argv = [str(argument) for argument in (COMMAND, *arguments)]
    result = subprocess.run(
        argv, cwd=cwd, env=os.environ | (env or {}), stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == exit_code, result.stderr
    return result.stdout


def run_json(*arguments, **options):
    return json.loads(run_command("--json", *arguments, **options))


def normalize_document(value, root, masked_keys, *, is_masked=False):
    """Replaces `root` in strings with `<root>`, and scalars under `masked_keys` with their type names."""
    match value:
        case dict():
            return {
                key: "<optional str>"
                if key in OPTIONAL_MESSAGE_KEYS and isinstance(item, str | None)
                else normalize_document(item, root, masked_keys, is_masked=key in masked_keys)
                for key, item in value.items()
            }
        case list():
            return [normalize_document(item, root, masked_keys, is_masked=is_masked) for item in value]
        case _ if is_masked and value is not None:
            return f"<{type(value).__name__}>"
        case str():
            return value.replace(str(root), "<root>")
    return value


def assert_compatible(actual, expected, path="$"):
    """Asserts equal types and values, except that an object in `actual` may have additional keys."""
    assert type(actual) is type(expected), f"{path}: expected {expected!r}, got {actual!r}"
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert key in actual, f"{path}: missing key {key!r}"
            assert_compatible(actual[key], item, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{path}: expected {expected!r}, got {actual!r}"
        for index, item in enumerate(expected):
            assert_compatible(actual[index], item, f"{path}[{index}]")
    else:
        assert actual == expected, f"{path}: expected {expected!r}, got {actual!r}"


def compare_golden_file(name, actual):
    expected = (GOLDEN_DIRECTORY / name).read_text(encoding="utf-8")
    if isinstance(actual, str):
        assert actual == expected
    else:
        assert_compatible(actual, json.loads(expected))


def assert_golden_json(name, document, root, masked_keys=()):
    compare_golden_file(f"{name}.json", normalize_document(document, root, MESSAGE_KEYS | set(masked_keys)))


def assert_golden_rust(name, source):
    """Compares Rust source without its comment lines and blank lines."""
    lines = [line for line in source.splitlines() if line.strip() and not line.lstrip().startswith("//")]
    compare_golden_file(f"{name}.rs", "\n".join(lines) + "\n")
