"""The types of a Vulkan device, a compute dispatch and its result."""

from typing import Literal

from msgspec import Struct

# A descriptor's (set, binding).
type BindingKey = tuple[int, int]
type Extent = tuple[int, int, int]
# Fastest first.
type DeviceKind = Literal["discrete", "integrated", "virtual", "cpu", "other"]
# `unsupported`: not started, because the device or the runner lacks a feature. `failed`: Vulkan returned an error.
type DispatchStatus = Literal["ok", "unsupported", "failed", "crashed", "timed-out"]

DEFAULT_TIMEOUT_SECONDS = 60


class VulkanDevice(Struct, frozen=True, kw_only=True):
    name: str
    kind: DeviceKind
    vulkan_version: str
    driver: str
    max_workgroups: Extent
    max_storage_bytes: int
    max_uniform_bytes: int
    # The maximum image side in pixels, keyed by dimension: `1D`, `2D`, `3D` and `Cube`.
    max_image_sides: dict[str, int]
    # The index in the loader's device list when the variables in `env` are set.
    index: int
    env: dict[str, str] = {}
    # The extensions, features and limits, as a Vulkan Profiles document.
    profile_json: bytes


class Dispatch(Struct, frozen=True, kw_only=True):
    module: bytes
    entry_point: str
    # The initial contents of the storage and uniform buffers. Unused bindings are returned unchanged.
    buffers: dict[BindingKey, bytes]
    workgroups: Extent = (1, 1, 1)
    # Starts at offset 0.
    push_constants: bytes = b""
    # Keyed by SpecId.
    spec_constants: dict[int, bytes] = {}
    # The number of timed runs after one warm-up run. Every run starts from `buffers`.
    timed_run_count: int = 0
    # Validator options such as `scalar-block-layout`, which a module does not declare but a device must enable.
    block_layouts: tuple[str, ...] = ()


class DispatchResult(Struct, frozen=True, kw_only=True):
    status: DispatchStatus = "ok"
    message: str = ""
    buffers: dict[BindingKey, bytes] = {}
    # The GPU time of each timed run. Empty if the device does not support timestamps.
    seconds: tuple[float, ...] = ()

    @property
    def ok(self) -> bool:
        return self.status == "ok"
