"""Errors and hints for a cargo command that failed to install or resolve packages."""

import re
import sys

from rgpu_core.base.errors import NotReadyError
lazy from rgpu_core.base.processes import ProcessResult

LINKER_INSTALL_HINT = {
    "win32": "install Visual Studio's C++ build tools",
    "darwin": "run `xcode-select --install`",
}.get(sys.platform, "install a C compiler, such as the package build-essential or gcc")

_HINT_PATTERNS = (
    (r"linker `.*` not found", f"no linker was found: {LINKER_INSTALL_HINT}"),
    (r"No space left|not enough space", "free some disk space (see `rgpu-tui cache`), then try again"),
    (r"SIGKILL|memory allocation of", "the system may be out of memory: try again with CARGO_BUILD_JOBS=1"),
    (
        r"failed to (download|fetch|clone|get|query)|unable to update|spurious network|offline",
        "check the network and any proxy (HTTPS_PROXY, or http.proxy in cargo's config), then try again",
    ),
)
_MAX_ERROR_LINES = 30


def extract_first_error(result: ProcessResult) -> str:
    lines = result.stderr_text.strip().splitlines()
    start = next((index for index, line in enumerate(lines) if line.startswith("error")), max(len(lines) - 5, 0))
    return "\n".join(lines[start : start + _MAX_ERROR_LINES])


def create_cargo_error(summary: str, result: ProcessResult) -> NotReadyError:
    detail = extract_first_error(result)
    hint = next((hint for pattern, hint in _HINT_PATTERNS if re.search(pattern, detail)), None)
    return NotReadyError(f"{summary}:\n{detail}", hint=hint)
