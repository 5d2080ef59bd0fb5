"""The profile of the local GPU, for `--device local`."""

from rgpu_core.base.files import write_atomic
from rgpu_core.base.job import Job
from rgpu_core.cache.store import CacheKind, CacheStore
from rgpu_core.gpu.devices import find_device


def query_local_profile(job: Job) -> bytes:
    """Query the driver, since an update can change the profile. The cached copy is for use on other machines."""
    device = find_device(job)
    job.log(f"the local device is {device.name}, with Vulkan {device.vulkan_version}", notice=device.kind == "cpu")
    write_atomic(CacheStore(job.context).get_named_entry(CacheKind.DEVICES, "local.json").path, device.profile_json)
    return device.profile_json
