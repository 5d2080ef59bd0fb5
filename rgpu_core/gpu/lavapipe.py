"""Installs lavapipe, Mesa's software Vulkan driver, for machines without a GPU."""

import os
import sys

from rgpu_core.base.job import Job
from rgpu_core.toolchain.conda import CondaSpec, ensure_conda_tool, get_native_root

LAVAPIPE = CondaSpec("lavapipe", ("mesa-lavapipe", "libvulkan-loader"), "run shaders on the CPU instead of a GPU")


def get_lavapipe_environment(job: Job) -> dict[str, str]:
    """Return the environment variables that make lavapipe the only Vulkan driver. Installs it after consent."""
    root = get_native_root(ensure_conda_tool(LAVAPIPE, job))
    manifests = os.pathsep.join(map(str, sorted(root.glob("*/vulkan/icd.d/lvp_icd*.json"))))
    # With DYLD_LIBRARY_PATH, conda's libraries would shadow system libraries of the same name, even in cargo.
    variable = {"win32": "PATH", "darwin": "DYLD_FALLBACK_LIBRARY_PATH"}.get(sys.platform, "LD_LIBRARY_PATH")
    directories = (str(root / ("bin" if sys.platform == "win32" else "lib")), job.context.environment.get(variable))
    return {"VK_DRIVER_FILES": manifests, variable: os.pathsep.join(filter(None, directories))}
