"""Launching the user's editor at a source location."""

import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from textual.app import App, SuspendNotSupported

from rgpu_core import InputError, Location, NotReadyError, resolve_command

# Other editors take `+LINE FILE`.
_EDITOR_ARGUMENTS = {
    **dict.fromkeys(("code", "code-insiders", "codium", "cursor"), ("--goto", "{file}:{line}")),
    **dict.fromkeys(("hx", "helix", "subl", "zed", "zeditor"), ("{file}:{line}",)),
    **dict.fromkeys(("idea", "rustrover", "clion", "kate"), ("--line", "{line}", "{file}")),
    "notepad": ("{file}",),
}


def build_editor_command(location: Location) -> list[str]:
    is_windows = sys.platform == "win32"
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    argv = [argument.strip('"') for argument in shlex.split(editor, posix=not is_windows)]
    argv = argv or ["notepad" if is_windows else "vi"]
    templates = _EDITOR_ARGUMENTS.get(Path(argv[0]).stem.lower(), ("+{line}", "{file}"))
    # An absolute path cannot be parsed as an option.
    file = Path(location.file).absolute()
    return argv + [template.format(file=file, line=location.line or 1) for template in templates]


def open_in_editor(app: App[Any], location: Location) -> None:
    if not Path(location.file).is_file():
        raise InputError(f"{location.file} does not exist on this machine")
    try:
        _run_in_terminal(app, resolve_command(build_editor_command(location)))
    except (NotReadyError, OSError, ValueError, SuspendNotSupported) as error:
        raise NotReadyError(f"failed to start the editor: {error}", hint="set VISUAL or EDITOR") from error


def _run_in_terminal(app: App[Any], command: list[str]) -> None:
    failure = None
    with app.suspend():
        # `suspend` restores the terminal only if the block does not raise.
        try:
            subprocess.run(command, check=False)
        except OSError as error:
            failure = error
    if failure:
        raise failure
