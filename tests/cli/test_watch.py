"""`build --watch`, without the Rust compiler."""

import json
import os
import signal
import subprocess

import pytest

from tests.support import COMMAND_PATH


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals")
def test_watch_continues_after_an_initial_failure(demo, tools):
    manifest = demo / "shaders/Cargo.toml"
    original = manifest.read_text()
    manifest.write_text(original.replace('"Int64"', '"Int8"'))
    argv = [COMMAND_PATH, "build", "--watch", "--json"]
    with subprocess.Popen(argv, cwd=demo, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            assert "Int64" in json.loads(process.stdout.readline())["error"]
            manifest.write_text(original)
            assert json.loads(process.stdout.readline())["modules"]
        finally:
            process.send_signal(signal.SIGINT)
