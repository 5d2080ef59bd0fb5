"""Platform-specific file names of executables and dynamic libraries."""

import sys


def get_executable_name(name: str) -> str:
    return f"{name}.exe" if sys.platform == "win32" else name


def get_library_name(name: str) -> str:
    return {"win32": f"{name}.dll", "darwin": f"lib{name}.dylib"}.get(sys.platform, f"lib{name}.so")
