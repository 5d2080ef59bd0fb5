"""Selects the driver that compiles for a GPU, and identifies it for the cache."""

import re
import sys
from collections.abc import Iterable

from msgspec import Struct

from rgpu_core.base.errors import ConsentError, Failure, InputError
from rgpu_core.base.files import compute_digest
from rgpu_core.base.job import Job
from rgpu_core.devices.gpu_models import DEFAULT_GPUS, GPU_MODELS, LOCAL_GPU
from rgpu_core.gpu.model import VulkanDevice
from rgpu_core.gpu.statistics.mesa import DriverLaunch, find_driver_launch
from rgpu_core.gpu.worker.statistics_protocol import EXTENSION
from rgpu_core.toolchain.doctor.model import DoctorCheck
from rgpu_core.toolchain.mesa import MESA_INSTALL_HINT, MESA_PACKAGES, can_unpack_mesa, unpack_mesa
lazy from rgpu_core.gpu.devices import query_devices

# The prefixes of the variables that configure drivers and their compilers, such as RADV_PERFTEST.
_DRIVER_VARIABLE = re.compile(r"(ACO|AGX|AMD|ANV|ASAHI|FD|HK|INTEL|IR3|MESA|NAK|NIR|NVK|RADV|TU|VK|__GL|radv|tu|nvk)_")


class GpuCompiler(Struct, frozen=True):
    gpu: str
    launch: DriverLaunch
    # Changes whenever the compiler's output can change.
    cache_key: str
    # Set for the local GPU. An emulated device is queried only on a cache miss.
    device: VulkanDevice | None = None


def get_default_gpus() -> tuple[str, ...]:
    """Mesa's shims exist only on Linux."""
    return DEFAULT_GPUS if sys.platform == "linux" else (LOCAL_GPU,)


def find_compilers(gpus: Iterable[str], job: Job) -> dict[str, GpuCompiler | Failure]:
    """Return the compiler of each of `gpus`, or why it is unavailable. Installs nothing."""
    return {gpu: _find_local_compiler(job) if gpu == LOCAL_GPU else _find_mesa_compiler(gpu, job) for gpu in gpus}


def list_missing_drivers(gpus: Iterable[str], job: Job) -> list[str]:
    """Return those of `gpus` that require a Mesa driver which is not installed."""
    return [gpu for gpu in gpus if gpu != LOCAL_GPU and not find_driver_launch(GPU_MODELS[gpu], job.context)]


def install_missing_drivers(gpus: Iterable[str], job: Job) -> None:
    """Offer to unpack Mesa if one of `gpus` requires it. Declining raises only if no GPU remains."""
    names = set(gpus)
    missing_gpus = list_missing_drivers(names, job)
    if missing_gpus and not job.context.environment.get("RGPU_MESA") and can_unpack_mesa(job):
        try:
            unpack_mesa(job)
        except ConsentError:
            if len(missing_gpus) == len(names):
                raise


def _find_mesa_compiler(gpu: str, job: Job) -> GpuCompiler | Failure:
    model = GPU_MODELS[gpu]
    if (launch := find_driver_launch(model, job.context)) is None:
        state = "not in RGPU_MESA" if job.context.environment.get("RGPU_MESA") else "not installed"
        return Failure(f"Mesa's {model.driver.name} driver or its DRM shim is {state}", MESA_INSTALL_HINT)
    states = (ascii((path, path.stat().st_size, path.stat().st_mtime_ns)) for path in launch.libraries)
    return GpuCompiler(gpu, launch, _compute_cache_key(job, gpu, model.selector, *states))


def _find_local_compiler(job: Job) -> GpuCompiler | Failure:
    devices, reason = query_devices({}, job)
    for device in devices:
        if f'"{EXTENSION}"'.encode() in device.profile_json:
            # The profile contains the driver's version and its pipeline cache UUID.
            key = _compute_cache_key(job, device.profile_json)
            return GpuCompiler(LOCAL_GPU, DriverLaunch((), {"MESA_SHADER_CACHE_DISABLE": "true"}, ()), key, device)
    if devices:
        return Failure(f"no local device supports {EXTENSION}: {', '.join(device.name for device in devices)}")
    return Failure(f"no local Vulkan device: {reason}")


def _compute_cache_key(job: Job, *parts: str | bytes) -> str:
    variables = sorted(item for item in job.context.environment.items() if _DRIVER_VARIABLE.match(item[0]))
    return compute_digest(*parts, ascii(variables))


def check_mesa_drivers(job: Job) -> DoctorCheck:
    """Mesa is optional, so the status is a warning only for an invalid `RGPU_MESA`."""
    try:
        missing_gpus = list_missing_drivers(GPU_MODELS, job)
    except InputError as error:
        return DoctorCheck("mesa", "warning", "unusable", error.message, advice=MESA_INSTALL_HINT)
    if not missing_gpus:
        return DoctorCheck("mesa", "ok", f"compiles for all {len(GPU_MODELS)} GPUs of `stats`")
    gpus = "any GPU" if len(missing_gpus) == len(GPU_MODELS) else ", ".join(missing_gpus)
    return DoctorCheck("mesa", "ok", f"no driver for {gpus}; `stats` needs the packages {', '.join(MESA_PACKAGES)}")
