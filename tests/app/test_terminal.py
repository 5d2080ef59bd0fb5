"""The installed command in a pseudo-terminal."""

import re
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.app.driver import find_line_number
from tests.support import COMMAND_PATH, TOOLCHAIN, append_text, assert_valid_module, requires_main_release, write_files

if sys.platform != "linux":
    pytest.skip("reads /proc", allow_module_level=True)

from benchmarks.terminal import PseudoTerminal

BLOCKING_BUILD_SCRIPT = """
    fn main() {
        std::fs::write("started", "").unwrap();
        std::thread::sleep(std::time::Duration::from_secs(600));
    }
"""


def list_processes_in(directory):
    command_lines = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink().is_relative_to(directory):
                command_lines.append((process / "cmdline").read_bytes())
        except OSError:
            continue
    return command_lines


@pytest.mark.compiler
@requires_main_release
def test_build_open_editor_and_quit(demo, tools, tmp_path):
    append_text(demo / "shaders/src/lib.rs", "// Edited.\n")
    editor = write_files(tmp_path, {"editor": '#!/bin/sh\necho "editing $*"\n'}) / "editor"
    editor.chmod(0o755)
    with PseudoTerminal([COMMAND_PATH], demo, {"RGPU_TOOLCHAIN": TOOLCHAIN, "VISUAL": str(editor)}) as terminal:
        terminal.wait_for_text("not built")
        terminal.send_keys("b")
        terminal.wait_for_text(" compile ")
        terminal.wait_for_text("✓ valid")
        terminal.send_keys("e")
        source = demo / "common/src/lib.rs"
        terminal.wait_for_text(f"editing +{find_line_number(source, 'seed as u64')} {source}")
        terminal.wait_for_text("Crates")
        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0
        assert terminal.is_restored
        assert "\x1b]2;✓ demo" in terminal.output
    assert_valid_module(tools, (demo / "target/rgpu/out/shaders.spv").read_bytes())


@pytest.mark.compiler
@requires_main_release
@pytest.mark.parametrize("exit_method", ["q", "ctrl+c twice", "SIGTERM", "hangup"])
def test_quitting_during_build_terminates_child_processes(demo, exit_method):
    write_files(demo, {"shaders/build.rs": BLOCKING_BUILD_SCRIPT})
    with PseudoTerminal([COMMAND_PATH], demo, {"RGPU_TOOLCHAIN": TOOLCHAIN}) as terminal:
        terminal.wait_for_text("not built")
        terminal.send_keys("w")
        deadline = time.monotonic() + 300
        while not (demo / "shaders/started").exists():
            assert time.monotonic() < deadline
            terminal.read_for_duration(0.05)
        assert len(list_processes_in(demo)) >= 3
        if exit_method == "SIGTERM":
            terminal.process.terminate()
        elif exit_method == "hangup":
            terminal.close()
        else:
            terminal.send_keys("q" if exit_method == "q" else "\x03")
            terminal.wait_for_text("Quitting cancels the task")
            terminal.send_keys("y" if exit_method == "q" else "\x03")
        status = terminal.wait_for_exit()
        assert list_processes_in(demo) == []
        if exit_method != "hangup":
            assert status == (128 + signal.SIGTERM if exit_method == "SIGTERM" else 0)
            assert terminal.is_restored
            assert "Traceback" not in terminal.output


def test_no_color_disables_color_and_early_signal_restores_terminal(demo):
    with PseudoTerminal([COMMAND_PATH], demo, {"NO_COLOR": "1", "COLORTERM": "truecolor"}) as terminal:
        terminal.wait_for_text("▌")
        terminal.process.terminate()
        terminal.wait_for_exit()
        assert terminal.is_restored
        assert "38;2;" not in terminal.output
        assert "48;2;" not in terminal.output


def test_keys_after_quit_are_dropped(demo):
    with PseudoTerminal([COMMAND_PATH], demo, {}) as terminal:
        terminal.wait_for_text("▌")
        terminal.send_keys("q" + "jk2c/" * 20)
        assert terminal.wait_for_exit() == 0
        assert terminal.is_restored


def test_demo_draws_with_kitty_graphics_and_leaves_no_image_or_worker(tmp_path, tools, lavapipe):
    env = {"TERM": "xterm-kitty", "TMUX": "", "STY": "", "ZELLIJ": ""}
    with PseudoTerminal([COMMAND_PATH, "demo"], tmp_path, env) as terminal:
        terminal.wait_for_text("fps")
        terminal.send_keys("q")
        assert terminal.wait_for_exit() == 0
        assert terminal.is_restored
    (image_id,) = set(re.findall(r"\x1b_Ga=T,U=1,i=(\d+),", terminal.output))
    assert f"\x1b[38;5;{image_id}m\U0010eeee" in terminal.output
    assert terminal.output.rpartition("\x1b_G")[2].startswith(f"a=d,d=I,i={image_id},")
    assert list_processes_in(tmp_path) == []
