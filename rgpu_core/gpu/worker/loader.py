"""Finds the Vulkan loader library."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Mapping


def list_loader_paths(platform: str, environment: Mapping[str, str]) -> list[str]:
    """Return the paths to try, in order. dyld does not search the directories of the SDK or of Homebrew."""
    if platform != "darwin":
        return ["vulkan-1.dll" if platform == "win32" else "libvulkan.so.1"]
    name, sdk = "libvulkan.1.dylib", environment.get("VULKAN_SDK")
    return [name, *(f"{prefix}/lib/{name}" for prefix in (sdk, "/opt/homebrew", "/usr/local") if prefix)]


def load_vulkan_loader() -> ctypes.CDLL:
    for path in (paths := list_loader_paths(sys.platform, os.environ)):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(path)
    raise OSError(f"cannot load {' or '.join(paths)}")
