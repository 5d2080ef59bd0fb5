"""Broken pipes, closed streams and encodings other than UTF-8."""

import os
import shutil
import subprocess
import sys

import pytest

from rgpu_core.demo.prebuilt import PREBUILT_MODULE_PATH
from tests.support import COMMAND_PATH, run_command

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and file names")


def run_with_redirections(redirections, *arguments, **streams):
    argv = ["sh", "-c", f'exec "$@" {redirections}', "sh", COMMAND_PATH, *arguments]
    result = subprocess.run(argv, stderr=subprocess.PIPE, text=True, timeout=60, **streams)
    assert "Traceback" not in result.stderr and "Exception" not in result.stderr, result.stderr
    return result


@pytest.fixture
def broken_pipe():
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    yield write_fd
    os.close(write_fd)


@pytest.mark.parametrize(("arguments", "exit_code"), [([PREBUILT_MODULE_PATH], 0), (["missing.spv", "--json"], 2)])
def test_broken_pipe_does_not_change_the_exit_code(broken_pipe, arguments, exit_code):
    assert run_with_redirections("", "inspect", *arguments, stdout=broken_pipe).returncode == exit_code


def test_watch_exits_after_one_build_on_a_broken_pipe(demo, tools, broken_pipe):
    assert run_with_redirections("2>&1", "-C", demo, "build", "--watch", stdout=broken_pipe).returncode == 0
    assert (demo / "target/rgpu/out/shaders.spv").exists()


def test_stdout_write_error_exits_3():
    result = run_with_redirections(">/dev/full", "inspect", PREBUILT_MODULE_PATH, "--json")
    assert result.returncode == 3
    assert "stdout: No space left" in result.stderr


def test_app_does_not_start_with_closed_streams():
    result = run_with_redirections("<&- >&-")
    assert result.returncode == 2
    assert "requires a terminal" in result.stderr


def test_unencodable_output_does_not_raise():
    argv, env = (
        [COMMAND_PATH, "diff", PREBUILT_MODULE_PATH, PREBUILT_MODULE_PATH],
        os.environ | {"PYTHONIOENCODING": "latin-1"},
    )
    assert b"bytes (=)" in subprocess.run(argv, env=env, capture_output=True, check=True).stdout


def test_non_ascii_path_builds_in_the_c_locale(demo, tools):
    directory = demo.rename(demo.with_name("mön espace"))
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    (module,) = run_command("-C", directory, "build", "--json", env=ascii_locale).document["modules"]
    assert module["path"] == str(directory / "target/rgpu/out/shaders.spv")


def test_non_utf8_workspace_path_is_rejected(demo, tools):
    result = run_command("-C", demo.rename(demo.with_name(os.fsdecode(b"caf\xe9"))), "build", "--json")
    assert result.returncode == 2
    assert "caf" in result.document["error"] and "not UTF-8" in result.document["error"]


def test_non_utf8_file_name_round_trips_through_json(tmp_path):
    path = tmp_path / os.fsdecode(b"caf\xe9.spv")
    assert str(path) in run_command("inspect", path, "--json").document["error"]
    shutil.copy(PREBUILT_MODULE_PATH, path)
    assert run_command("inspect", path, "--json").document["path"] == str(path)
