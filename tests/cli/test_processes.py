"""Watch mode and signal handling, with the Rust compiler."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support import COMMAND_PATH, TOOLCHAIN, is_process_running, requires_main_release, run_command

pytestmark = [
    pytest.mark.compiler,
    requires_main_release,
    pytest.mark.skipif(os.name == "nt", reason="uses POSIX signals"),
]


def start_build(demo, *arguments):
    argv = [COMMAND_PATH, "build", "--yes", "--toolchain", TOOLCHAIN, *arguments]
    return subprocess.Popen(argv, cwd=demo, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)


def test_watch_preserves_the_output_after_a_failed_build(demo):
    source = demo / "common/src/lib.rs"
    original = source.read_text()
    with start_build(demo, "--watch", "--json") as process:
        try:
            output = Path(json.loads(process.stdout.readline())["modules"][0]["path"])
            initial_module = output.read_bytes()
            source.write_text(original + "fn unterminated(")
            assert json.loads(process.stdout.readline())["error"]
            assert output.read_bytes() == initial_module
            source.write_text(original.replace("2.8", "2.9"))
            assert json.loads(process.stdout.readline())["modules"]
            assert output.read_bytes() != initial_module
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait() == 130


@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGTERM"])
def test_interrupted_build_terminates_its_children_and_the_next_build_succeeds(demo, signal_name):
    script, pid_file = demo / "common/build.rs", demo / "pid"
    os.mkfifo(pid_file)
    script.write_text(
        'fn main() { std::fs::write("../pid", std::process::id().to_string()).unwrap();'
        " std::thread::sleep(std::time::Duration::from_secs(600)); }"
    )
    with start_build(demo) as process:
        pid = int(pid_file.read_text())
        process.send_signal(getattr(signal, signal_name))
        assert process.wait() == 130
    assert not is_process_running(pid)
    script.unlink()
    assert run_command("build", "--toolchain", TOOLCHAIN, cwd=demo).returncode == 0
