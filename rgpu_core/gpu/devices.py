"""Enumerates the local Vulkan devices and selects one."""

from typing import get_args

import msgspec

from rgpu_core.base.errors import InputError, NotReadyError
from rgpu_core.base.job import Job
from rgpu_core.gpu.lavapipe import LAVAPIPE, get_lavapipe_environment
from rgpu_core.gpu.model import DEFAULT_TIMEOUT_SECONDS, DeviceKind, VulkanDevice
from rgpu_core.gpu.worker_process import Worker, WorkerError

_LAVAPIPE_DEVICE_NAME = "llvmpipe"


def find_device(job: Job, name_filter: str | None = None) -> VulkanDevice:
    """Return the fastest device whose name contains `name_filter`.

    Falls back to lavapipe, installed after consent, if `name_filter` is `lavapipe`, or is None and no driver works.
    """
    substring = (name_filter or "").strip().casefold()
    if substring != LAVAPIPE.name:
        devices, reason = query_devices({}, job)
        if not devices:
            job.log(f"no Vulkan device: {reason}")
        if named_device := next((device for device in devices if substring in device.name.casefold()), None):
            return named_device
        if substring:
            names = ", ".join([*(device.name for device in devices), LAVAPIPE.name])
            raise InputError(f"no Vulkan device name contains `{name_filter}`", hint=f"available devices: {names}")
    devices, reason = query_devices(get_lavapipe_environment(job), job)
    # The loader ignores VK_DRIVER_FILES in an elevated process, and then lists the system's drivers.
    if selected_device := next((device for device in devices if _LAVAPIPE_DEVICE_NAME in device.name), None):
        return selected_device
    if devices:
        names = ", ".join(device.name for device in devices)
        message = f"lavapipe is not among the Vulkan devices ({names}): the loader ignored VK_DRIVER_FILES"
        raise NotReadyError(message, hint="run rgpu-tui without administrator rights")
    hint = f"delete {LAVAPIPE.get_entry(job.context).path} to reinstall it"
    raise NotReadyError(f"lavapipe failed to start: {reason}", hint=hint)


def query_devices(variables: dict[str, str], job: Job) -> tuple[list[VulkanDevice], str]:
    """Return the devices, fastest kind first, and the reason to report if there are none."""
    try:
        with Worker(variables) as worker:
            descriptions = worker.send_request({"command": "describe"}, DEFAULT_TIMEOUT_SECONDS, job)
    except WorkerError as error:
        return [], error.message
    devices = [msgspec.convert(description | {"env": variables}, VulkanDevice) for description in descriptions]
    devices.sort(key=lambda device: get_args(DeviceKind.__value__).index(device.kind))
    return devices, "the drivers report no device"
