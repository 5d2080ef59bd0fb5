"""Platform-independent lookup of executables."""

import os
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from rgpu_core.base.errors import InputError, NotReadyError

# The suffixes that Windows executes without a file association, in PATHEXT's default order.
_WINDOWS_SUFFIXES = (".com", ".exe", ".bat", ".cmd")
_CMD_METACHARACTERS = re.compile(r'["%&|<>^\r\n]')


def is_executable(path: Path) -> bool:
    """An empty file, which a full disk or a power failure can leave, is not executable."""
    return os.access(path, os.X_OK) and path.is_file() and path.stat().st_size > 0


def find_program(name: str, env: Mapping[str, str] | None = None) -> Path | None:
    """Resolve `name`, searching the `PATH` of `env` (default: this process's) if it has no directory part.

    The current directory is never searched, because it can be an untrusted project. Windows, `shutil.which` on
    Windows, and relative `PATH` entries would all search it.
    """
    if Path(name).name == name:
        candidates = [Path(directory, name) for directory in os.get_exec_path(env) if Path(directory).is_absolute()]
    else:
        candidates = [Path(name).absolute()]
    if sys.platform == "win32" and not name.lower().endswith(_WINDOWS_SUFFIXES):
        candidates = [Path(f"{candidate}{suffix}") for candidate in candidates for suffix in _WINDOWS_SUFFIXES]
    return next(filter(is_executable, candidates), None)


def resolve_command(argv: Sequence[str], env: Mapping[str, str] | None = None) -> list[str]:
    """Return `argv` with an absolute program path, so that the operating system performs no search."""
    name, *arguments = argv
    program = find_program(name, env) or (None if Path(name).name == name else Path(name).absolute())
    if program is None:
        raise NotReadyError(f"cannot run {name}: it is not on the PATH")
    # Windows passes a batch file's arguments to cmd.exe, and Python does not escape them for it.
    if sys.platform == "win32" and program.suffix.lower() in (".bat", ".cmd"):
        for argument in filter(_CMD_METACHARACTERS.search, (str(program), *arguments)):
            raise InputError(f"{program} is a batch file, which would execute part of `{argument}` as a command")
    return [str(program), *arguments]
