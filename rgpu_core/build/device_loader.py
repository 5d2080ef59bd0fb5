"""Loads device profiles for the pipeline, including that of the local GPU."""

from rgpu_core.base.job import Job
lazy from rgpu_core.devices.loading import load_device
lazy from rgpu_core.devices.model import DeviceProfile
lazy from rgpu_core.gpu.local_profile import query_local_profile


class DeviceProfileLoader:
    """Queries the local GPU at most once. The profile is not stored, because a driver update changes it."""

    def __init__(self) -> None:
        self._local_profile: bytes | None = None

    def load_device(self, name: str, job: Job) -> DeviceProfile:
        """`name` is a built-in profile, `local`, or the path of a Vulkan Profiles file."""

        def get_local_profile() -> bytes:
            self._local_profile = self._local_profile or query_local_profile(job)
            return self._local_profile

        return load_device(name, get_local_profile)
