#!/usr/bin/env python3
"""Run the demo, the tests, the linters or the benchmarks from a checkout. Requires only Python 3.15.

usage: python3 scripts/run.py demo|test|lint|benchmark [arguments]
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
LOCK_FILE = ROOT / "requirements.lock"

# Each task's dependency groups and commands. Extra arguments are appended to the last command.
TASKS = {
    "demo": ([], [["rgpu-tui", "demo"]]),
    "test": (["test"], [["pytest"]]),
    "lint": (["lint"], [["ruff", "check"], ["ruff", "format", "--check"], ["lint-imports"], ["mypy"]]),
    "benchmark": (["test"], [["python", "-m", "benchmarks"]]),
}


def install_dependencies(groups: list[str]) -> None:
    inputs = (ROOT / "pyproject.toml").read_bytes() + LOCK_FILE.read_bytes() + f"{ROOT}{groups}".encode()
    marker = VENV / f"installed-{hashlib.sha256(inputs).hexdigest()[:16]}"
    if marker.exists():
        return
    print(f"Installing into {VENV}", file=sys.stderr)
    # Also replaces an environment that an earlier Python version created.
    if not any(BIN.glob(f"pip3.{sys.version_info.minor}*")):
        venv.create(VENV, clear=True, with_pip=True, symlinks=os.name != "nt")
    pip = [BIN / "python", "-m", "pip", "--disable-pip-version-check", "install", "--quiet"]
    options = ["--constraint", LOCK_FILE.name, "--editable", ".", *(f"--group={group}" for group in groups)]
    subprocess.run([*pip, *options], cwd=ROOT, check=True)
    marker.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 15):
        if python := shutil.which("python3.15"):
            return subprocess.run([python, __file__, *arguments], check=False).returncode
        sys.exit("rgpu-tui requires Python 3.15 or newer")
    if not arguments or arguments[0] not in TASKS:
        print(__doc__, file=sys.stderr)
        return 2
    task, *extra_arguments = arguments
    groups, (*commands, last_command) = TASKS[task]
    # Without cached bytecode, every command that a test starts compiles the editable package again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    try:
        install_dependencies(groups)
        for program, *options in [*commands, last_command + extra_arguments]:
            subprocess.run([BIN / program, *options], cwd=None if task == "demo" else ROOT, check=True)
    except subprocess.CalledProcessError as error:
        return error.returncode
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
