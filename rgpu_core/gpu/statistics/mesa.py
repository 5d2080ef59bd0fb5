"""Finds Mesa's drivers and shims: in `RGPU_MESA`, in the cache, or in the system's directories."""

import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from rgpu_core.base.context import Context
from rgpu_core.base.errors import InputError
from rgpu_core.devices.gpu_models import GpuModel
from rgpu_core.toolchain.mesa import find_unpacked_mesa

_SYSTEM_PREFIXES = (Path("/usr/local"), Path("/usr"))
_COMMON_VARIABLES = {
    # A cached pipeline has no statistics or assembly in some drivers.
    "MESA_SHADER_CACHE_DISABLE": "true",
    "VK_LOADER_LAYERS_DISABLE": "~all~",
}


class DriverLaunch(Struct, frozen=True):
    """How to start a worker that sees only the emulated GPU."""

    # The command that precedes the interpreter.
    launcher: tuple[str, ...]
    variables: dict[str, str]
    # The files that determine the compiler's output.
    libraries: tuple[Path, ...]
    # A case-insensitive substring of the device name. Without a shim, a driver can list the real GPU instead.
    device_name: str = ""


def find_driver_launch(model: GpuModel, context: Context) -> DriverLaunch | None:
    """Prefer any installation that has the shim. Return None if none has the driver of `model`."""
    launches = [launch for prefix in _list_prefixes(context) if (launch := _create_launch(model, prefix, context))]
    return min(launches, key=lambda launch: bool(launch.device_name), default=None)


def _list_prefixes(context: Context) -> Iterator[Path]:
    if configured_path := context.environment.get("RGPU_MESA"):
        root = Path(configured_path).expanduser().absolute()
        if not any((prefix / "share/vulkan/icd.d").is_dir() for prefix in (root / "usr", root)):
            raise InputError(f"RGPU_MESA: {root} has no directory share/vulkan/icd.d or usr/share/vulkan/icd.d")
        yield from (root / "usr", root)
    elif sys.platform == "linux":
        if unpacked_root := find_unpacked_mesa(context):
            yield unpacked_root / "usr"
        yield from _SYSTEM_PREFIXES


def _create_launch(model: GpuModel, prefix: Path, context: Context) -> DriverLaunch | None:
    driver = model.driver
    manifests = sorted(prefix.glob(f"share/vulkan/icd.d/{driver.name}_icd*.json"))
    directories = (prefix / name for name in (f"lib/{platform.machine()}-linux-gnu", "lib64", "lib"))
    library = next((path for item in directories if (path := item / f"libvulkan_{driver.name}.so").is_file()), None)
    if not manifests or library is None:
        return None
    directory, variables = (
        library.parent,
        {**_COMMON_VARIABLES, "VK_DRIVER_FILES": os.pathsep.join(map(str, manifests))},
    )
    # Loaders before 1.3.207 read only this name.
    variables["VK_ICD_FILENAMES"] = variables["VK_DRIVER_FILES"]
    shim = directory / f"lib{driver.shim}_noop_drm_shim.so"
    has_shim = shim.is_file()
    if not has_shim and not driver.shimless_variable:
        return None
    if variable := driver.variable if has_shim else driver.shimless_variable:
        variables[variable] = model.selector
    launcher: tuple[str, ...] = ()
    # The shim is preloaded by name, because a preload list is split at spaces.
    if prefix not in _SYSTEM_PREFIXES and (dynamic_loader := next(directory.glob("ld-linux*.so.*"), None)):
        # The prefix has its own glibc, which only its own dynamic loader can load.
        launcher = (str(dynamic_loader), "--library-path", str(directory), *("--preload", shim.name) * has_shim)
    else:
        search_path = (str(directory), context.environment.get("LD_LIBRARY_PATH"))
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, search_path))
        variables |= {"LD_PRELOAD": shim.name} if has_shim else {}
    return DriverLaunch(launcher, variables, (library, *[shim] * has_shim), "" if has_shim else model.selector)
