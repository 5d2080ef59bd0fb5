"""`run` and `test` on sources in another language, which need no Rust compiler."""

import json
import subprocess
import threading

import pytest

from tests.compile.rules.helpers import write_host_crate
from tests.support import COMMAND_PATH

SOURCE = """#version 460
layout(binding = 0) buffer Data { float values[]; } data;
void main() { data.values[gl_GlobalInvocationID.x] /= 0.5 * gl_GlobalInvocationID.x; }
"""
RUNS = """
[package.metadata.rgpu.runs.divide]
inputs.data = { file = "data.bin" }
passes = [{ compute = "divide.comp" }]
expect.data = { file = "expected.bin" }
"""
# The f32 values 2 and 4.
TWO, FOUR = b"\0\0\0\x40", b"\0\0\x80\x40"


@pytest.fixture
def crate_directory(tmp_path, tools, glsl_compiler, lavapipe):
    (tmp_path / "data.bin").write_bytes(TWO * 2)
    return write_host_crate(tmp_path, ["glsl"], {"divide.comp": SOURCE}, RUNS)


def test_watch_runs_again_when_an_input_file_changes(crate_directory):
    command = [COMMAND_PATH, "run", "--watch", "--json", "--yes", "--gpu", "lavapipe"]
    with subprocess.Popen(command, cwd=crate_directory, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        (timer := threading.Timer(60, process.terminate)).start()
        try:
            assert json.loads(process.stdout.readline())["buffers"] == {"data": {"values": ["inf", 4]}}
            (crate_directory / "data.bin").write_bytes(FOUR * 2)
            assert json.loads(process.stdout.readline())["buffers"] == {"data": {"values": ["inf", 8]}}
        finally:
            timer.cancel()
            process.terminate()


def test_update_writes_the_raw_bytes_of_a_buffer(cli, crate_directory):
    assert cli("test", "--update", "--yes", "--gpu", "lavapipe", cwd=crate_directory).returncode == 0
    assert (crate_directory / "expected.bin").read_bytes() == b"\0\0\x80\x7f" + FOUR
