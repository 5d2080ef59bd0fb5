"""The files in the user's state directory: `app.json` and the toolchain choice."""

import hashlib
import json
import os
import select
import subprocess
import sys
import time

import pytest

from tests.contract.helpers import COMMAND, TOOLCHAIN, assert_compatible, run_json

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="XDG_STATE_HOME applies only on Linux")
TIMEOUT_SECONDS = 120


def run_app_until_scanned(root):
    """Starts the app in a pseudo-terminal, and quits after it has drawn the variant `mobile`."""
    controller, terminal = os.openpty()
    env = os.environ | {"TERM": "xterm-256color", "COLUMNS": "160", "LINES": "50"}
    env.pop("NO_COLOR", None)
    process = subprocess.Popen([COMMAND], cwd=root, env=env, stdin=terminal, stdout=terminal, stderr=terminal)
    output, deadline = b"", time.monotonic() + TIMEOUT_SECONDS
    try:
        while process.poll() is None:
            assert time.monotonic() < deadline, output.decode(errors="replace")
            if select.select([controller], [], [], 0.2)[0]:
                output += os.read(controller, 65536)
            elif b"mobile" in output:
                os.write(controller, b"q")
        assert process.returncode == 0
    finally:
        process.kill()
        process.wait()
        os.close(controller)
        os.close(terminal)


def get_toolchain_choice_path(state_directory, root):
    key = os.fsencode(root)
    digest = hashlib.sha256(len(key).to_bytes(8, "little") + key).hexdigest()[:20]
    return state_directory / "toolchains" / f"{digest}.json"


def test_app_creates_preferences(glsl_workspace, state_directory):
    run_app_until_scanned(glsl_workspace)
    preferences = json.loads((state_directory / "app.json").read_bytes())
    selection = preferences["places"][str(glsl_workspace)]
    assert preferences["format"] == 1
    assert isinstance(preferences["theme"], str)
    assert (type(selection["crate"]), type(selection["variant"]), selection["baselines"]) == (str, str, {})


def test_app_restores_released_preferences(glsl_workspace, state_directory):
    root = str(glsl_workspace)
    selection = {"crate": root, "variant": "mobile", "baselines": {root: "mobile"}}
    other_selection = {"crate": "/other/shaders", "variant": "default", "baselines": {}}
    preferences = {"format": 1, "theme": "nord", "places": {root: selection, "/other": other_selection}}
    state_directory.mkdir(parents=True)
    (state_directory / "app.json").write_text(json.dumps(preferences))
    run_app_until_scanned(glsl_workspace)
    saved = json.loads((state_directory / "app.json").read_bytes())
    assert_compatible(saved, preferences)
    # The most recently used workspace moves to the end, which shows that the app rewrote the file.
    assert list(saved["places"]) == ["/other", root]


@pytest.mark.compiler
def test_released_toolchain_choice_is_used(rust_workspace, state_directory):
    """The choice is a sysroot path, which automatic selection never returns."""
    sysroot = subprocess.check_output(["rustc", f"+{TOOLCHAIN}", "--print", "sysroot"], text=True).strip()
    path = get_toolchain_choice_path(state_directory, rust_workspace)
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"format": 1, "workspace": str(rust_workspace), "toolchain": sysroot}))
    assert run_json("install", cwd=rust_workspace)["compilers"][0]["toolchain"] == sysroot
    path.unlink()
    assert run_json("install", cwd=rust_workspace)["compilers"][0]["toolchain"] != sysroot
